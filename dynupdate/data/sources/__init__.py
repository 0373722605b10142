"""Opens a source, whatever its kind, and yields the named columns in batches of plain Arrow types."""

import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, timedelta
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dynupdate.config.data import DataSettings, FileSettings
from dynupdate.data.sources import excel, parquet, statistical, text
from dynupdate.data.sources.table import Cutoff, Table, check_size
from dynupdate.errors import InputError
from dynupdate.periods import MONTHS, Calendar
from dynupdate.scoring.columns import find_column, key_of

_OPENERS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], parquet.open_parquet),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], excel.open_workbook),
    **dict.fromkeys(statistical.READERS, statistical.open_statistical),
}
_PERIOD = "{period}"


@dataclass(frozen=True, repr=False, eq=False)
class Batch:
    table: str
    rows: NDArray[np.int32]  # their numbers in the table
    columns: dict[str, pa.Array]  # text, numbers, flags, dates or timestamps


def open_file(path: Path, settings: FileSettings, names: Sequence[str]) -> Table:
    """`names` are the columns expected, by which the header is told from title rows."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    with _readable(path.name):
        return _OPENERS.get(path.suffix.lower(), text.open_text)(path, settings, names)


def open_source(data: DataSettings, folder: Path, names: Sequence[str], since: date | None = None) -> Iterator[Table]:
    if data.query:
        from dynupdate.data.sources.sql import open_query

        yield open_query(data.source, data.query, folder)
        return
    for path in files_of(data.source, folder):
        if not (since and _named_before(path, data.source, since)):
            yield open_file(path, data, names)


def files_of(source: str, folder: Path) -> list[Path]:
    """In natural order, drop 9 before drop 10, which is the order that `duplicates` goes by."""
    if (path := folder / Path(source).expanduser()).is_file():
        return [path]
    if path.is_dir():
        raise InputError(f'`source` is a folder; name its files with a pattern, such as "{source.rstrip("/")}/*.csv".')
    pattern = str(Path(source).expanduser()).replace(_PERIOD, "*")
    found = [folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True)]  # noqa: PTH207
    if not (files := [file for file in found if file.is_file() and not file.name.startswith("~$")]):
        raise InputError(f"There is no file {path}; correct the path. A `source` is relative to the config.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _named_before(path: Path, source: str, day: date) -> bool:
    pattern = re.escape(Path(source).as_posix()).replace(re.escape(_PERIOD), "([^/]+)", 1).replace(r"\*", "[^/]*")
    if _PERIOD in source and (named := re.search(f"(?:^|/){pattern}$", path.as_posix())):
        for calendar in map(Calendar, MONTHS):
            with suppress(InputError):
                return calendar.end(calendar.parse(named[1])) < day
    return False


def read_batches(
    tables: Iterable[Table],
    names: Sequence[str],
    problems: list[str],
    since: tuple[str, date] | None = None,
    *,
    keep_blank: bool = False,
) -> Iterator[Batch]:
    """Rows that are blank in all these columns are dropped. A table's fault goes to `problems`; the rest are read."""
    total = 0
    for table in tables:
        try:
            positions = _positions(table, names)
            distinct, row = sorted(set(positions.values())), table.first_row
            # A day early, since a source may compare in another time zone.
            cutoff = since and Cutoff(positions[since[0]], since[1] - timedelta(1))
            with _readable(table.name):
                for arrays in table.batches(distinct, cutoff):
                    columns = {name: _plain(arrays[distinct.index(i)], name) for name, i in positions.items()}
                    rows = np.arange(row, row := row + len(arrays[0]), dtype=np.int32)
                    check_size(total := total + len(rows), table.name)
                    if not keep_blank and (blank := _blank_rows(columns.values())).any():
                        rows, columns = rows[~blank], {name: cells.filter(~blank) for name, cells in columns.items()}
                    if len(rows):
                        yield Batch(table.name, rows, columns)
        except InputError as error:
            problems += error.problems


def _is_blank(cells: pa.Array) -> NDArray[np.bool_]:
    blank = (
        pc.equal(pc.utf8_trim_whitespace(cells), "") if cells.type == pa.string() else cells.is_null(nan_is_null=True)
    )
    return np.asarray(blank.fill_null(True))


def _blank_rows(columns: Iterable[pa.Array]) -> NDArray[np.bool_]:
    first, *others = columns
    blank = _is_blank(first)
    for cells in others:
        if blank.any():
            blank = blank & _is_blank(cells)
    return blank


def _positions(table: Table, names: Sequence[str]) -> dict[str, int]:
    positions, problems = {}, []
    for name in dict.fromkeys(names):
        try:
            header = find_column(name, table.headers)
        except ValueError as error:
            problems.append(f"{table.name}: {error}.")
            continue
        if header is None:
            # Only a near miss is quoted: in a file without a header, the first row is a patient.
            similar = get_close_matches(key_of(name), [key_of(header) for header in table.headers], 1, 0.7)
            remedy = f"is it `{similar[0]}`? Correct the name" if similar else "add it, or correct its name"
            problems.append(f"{table.name} has no column `{name}`; {remedy} in the config.")
        else:
            positions[name] = table.headers.index(header)
    if problems:
        raise InputError(*problems)
    return positions


def _plain(cells: pa.Array, name: str) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_duration(cells.type):
        return pa.array(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D"))
    if pa.types.is_primitive(cells.type) and not pa.types.is_null(cells.type):
        return cells
    if pa.types.is_decimal(cells.type) and cells.type.scale:
        return cells.cast(pa.string()).cast(pa.float64())  # by way of text, which rounds as a CSV file would
    if cells.type == pa.uuid():
        return pa.array([cell and str(cell) for cell in cells.to_pylist()], pa.string())
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:
        raise InputError(f"`{name}` holds neither numbers, dates nor text; export it as one of those.") from None


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise InputError(f"{name} cannot be opened: permission is denied, or another program has it open.") from None
    except (pa.ArrowInvalid, OSError):
        raise InputError(f"{name} is damaged, cut short, or not what its extension says; export it again.") from None
