"""The body of a request in MLflow's scoring protocol, as patients.

MLflow's own parsers guess each column's type, which turns the label "None" into a gap and the code "01" into 1, and
their errors quote the request. Here each cell reaches the model's contract as it was sent.
"""

import csv
import io
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dynupdate.errors import InputError

MAX_BYTES = 10_000_000
MAX_ROWS = 100_000
_MAX_COLUMNS, _MAX_CELLS, _MAX_UNPACKED = 5000, 5_000_000, 10 * MAX_BYTES
_LAYOUTS = ("dataframe_records", "dataframe_split", "inputs", "instances")


class Invocation(NamedTuple):
    patients: pd.DataFrame
    params: Any = None


def from_json(body: bytes) -> Invocation:
    try:
        document = json.loads(body, parse_int=_whole_number)
    except json.JSONDecodeError as error:
        raise InputError(f"The request is not valid JSON, at line {error.lineno}, column {error.colno}.") from None
    except (ValueError, RecursionError):
        raise InputError("The request is not JSON in UTF-8, or it nests too deeply.") from None
    layouts = [key for key in _LAYOUTS if key in document] if isinstance(document, dict) else []
    if len(layouts) != 1:
        raise InputError(f"Send a JSON object with exactly one of the keys {', '.join(_LAYOUTS)}.")
    content = document[layouts[0]]
    if layouts == ["dataframe_split"]:
        names, rows = _split(content)
    elif isinstance(content, dict):
        names, rows = _by_column(content)
    else:
        names, rows = _by_row(content)
    return Invocation(_frame(names, rows), document.get("params"))


def from_csv(body: bytes) -> Invocation:
    try:
        reader = csv.reader(io.StringIO(body.decode("utf-8-sig").strip("\r\n"), newline=""), strict=True)
        names, rows = next(reader, []), []
        for row in reader:
            if row or len(names) == 1:  # with one column, a blank line is a patient whose value is missing
                rows.append(row or [""])
            if len(rows) > MAX_ROWS:
                break
    except UnicodeError:
        raise InputError("The request is not UTF-8 text; send it as UTF-8.") from None
    except csv.Error:
        raise InputError(f"The CSV cannot be read at line {reader.line_num}; look for an unclosed quote.") from None
    return Invocation(_frame(names, rows))


def from_parquet(body: bytes) -> Invocation:
    try:
        about = pq.read_metadata(pa.BufferReader(body))
        _check_size(about.num_rows, about.num_columns)
        if sum(about.row_group(each).total_byte_size for each in range(about.num_row_groups)) > _MAX_UNPACKED:
            raise InputError(f"The request unpacks to over the limit of {_MAX_UNPACKED:,} bytes; send it in parts.")
        if any(pa.types.is_nested(field.type) for field in about.schema.to_arrow_schema()):
            raise InputError("A column holds lists or objects; send one value in each cell.")
        table = pq.ParquetFile(pa.BufferReader(body), read_dictionary=about.schema.names).read()
    except (pa.ArrowException, OSError):
        raise InputError("The request is not a whole Parquet file.") from None
    # As text, single precision keeps its decimal value, as it does in `predict`.
    columns = [cells.cast(pa.string()) if cells.type == pa.float32() else cells for cells in table.columns]
    return Invocation(pa.table(columns, names=table.column_names).to_pandas())


READERS: dict[str, Callable[[bytes], Invocation]] = {
    "application/json": from_json,
    "text/csv": from_csv,
    "application/vnd.apache.parquet": from_parquet,
}


def _whole_number(digits: str) -> float | str:
    """The contract reads a float fastest, and 2.0 is the label "2". A code too long for one keeps its digits."""
    return float(digits) if len(digits) <= 15 else digits


def _split(content: Any) -> tuple[list[str], list[Any]]:
    match content:
        case {"columns": list(names), "data": list(rows)} if all(isinstance(name, str) for name in names):
            return names, rows
    raise InputError('dataframe_split needs "columns", a list of names, and "data", a list of rows.')


def _by_column(content: dict[str, Any]) -> tuple[list[str], list[Any]]:
    """A list for each column, or one patient's values."""
    columns = [cells if isinstance(cells, list) else [cells] for cells in content.values()]
    if len(set(map(len, columns))) > 1:
        raise InputError("The columns differ in length; give each a value, or null, for every patient.")
    _check_size(max(map(len, columns), default=0), len(columns))
    return list(content), list(map(list, zip(*columns, strict=True)))


def _by_row(content: Any) -> tuple[list[str], list[Any]]:
    if not (isinstance(content, list) and all(isinstance(row, dict) for row in content)):
        raise InputError('Send each patient as an object that names its columns, like {"age": 61, "sex": "male"}.')
    names = list(dict.fromkeys(name for row in content for name in row))
    _check_size(len(content), len(names))
    return names, [[row.get(name) for name in names] for row in content]


def _frame(names: list[str], rows: Sequence[Any]) -> pd.DataFrame:
    _check_size(len(rows), len(names))
    cells = np.empty((len(rows), len(names)), dtype=object)
    for position, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(names):
            raise InputError(f"The row at position {position} must have {len(names)} cells, one for each column.")
        cells[position] = np.fromiter(row, object, len(row))
    return pd.DataFrame(cells, columns=pd.Index(names, dtype=object), dtype=object, copy=False)


def _check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > _MAX_COLUMNS or rows * columns > _MAX_CELLS:
        raise InputError(
            f"A request takes up to {MAX_ROWS:,} rows, {_MAX_COLUMNS:,} columns and {_MAX_CELLS:,} cells; send it in "
            "parts, or use `dynupdate predict`."
        )
