"""Delimited text, plain or compressed."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.csv as arrow_csv

from dynupdate.config.data import FileSettings
from dynupdate.data.findings import listed
from dynupdate.data.sources.table import HEAD_ROWS, Cutoff, Table, find_header, read_ahead
from dynupdate.errors import InputError

SEPARATORS = ",;\t|"
_BLOCK = 8 << 20  # bytes parsed at a time, and so the longest row
_HEAD = 2 << 20
_MOST_RAGGED = 1000
csv.field_size_limit(max(csv.field_size_limit(), _BLOCK))


def open_text(path: Path, settings: FileSettings, names: Sequence[str]) -> Table:
    encoding = settings.encoding or "utf-8"
    with _decoded(path, encoding) as file:
        lines = list(islice(io.StringIO(file.read(_HEAD), newline=""), 4 * HEAD_ROWS))
    if not "".join(lines).strip():
        raise InputError(f"{path.name} is empty; export it again.")
    if lines[0].count("\0") > len(lines[0]) / 4:
        raise _not_text(path, encoding)
    heads = {separator: _head(lines, separator) for separator in settings.separator or SEPARATORS}
    found = {separator: find_header([row for row, _ in head], names) for separator, head in heads.items()}
    separator = max(found, key=lambda separator: found[separator][0])
    (headers, skipped), *below = heads[separator][found[separator][1] :]
    # A separator may end the header alone, or the rows alone.
    first = next((row for row, _ in below if "".join(row).strip()), headers)
    width = len(headers) if "".join([*first[len(headers) :], *headers[len(first) :]]).strip() else len(first)

    def batches(positions: Sequence[int], cutoff: Cutoff | None) -> Iterator[list[pa.Array]]:
        short: list[int] = []
        ragged: list[int] = []
        rows = skipped

        def on_ragged(row: Any) -> str:
            short.append(row.number)
            if row.text.replace(separator, "").strip(' \t\r\n"\x1a'):
                ragged.append(row.number)
            return "skip" if len(ragged) < _MOST_RAGGED else "error"

        chosen = [str(position) for position in positions]
        # Without quotes below the header no cell spans lines, which makes for quicker parsing.
        quoted = any(b'"' in block for block in _blocks(path, after=len("".join(lines[:skipped]))))
        reading = arrow_csv.ReadOptions(
            use_threads=False,
            block_size=_BLOCK,
            skip_rows=skipped,
            column_names=list(map(str, range(width))),
            encoding=encoding,
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False, invalid_row_handler=on_ragged
        )
        as_text = arrow_csv.ConvertOptions(include_columns=chosen, column_types=dict.fromkeys(chosen, pa.string()))
        try:
            for batch in read_ahead(
                arrow_csv.open_csv(pa.input_stream(path), reading, parsing, as_text) if below else ()
            ):
                rows += batch.num_rows
                yield batch.columns
        except (pa.ArrowInvalid, UnicodeError) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise _not_text(path, encoding) from None
            if not ragged:
                raise InputError(f"{path.name} cannot be read past row {rows:,}; look for an unclosed quote.") from None
        if ragged:
            raise InputError(
                f"{path.name}, {listed(ragged)}: the number of cells is not the header's {width}. If the file was cut "
                f"short, export it again; otherwise remove notes and totals, and quote cells that hold {separator!r}."
            )
        if quoted and _lines(path) > rows + len(short):
            _check_quotes(path, encoding, separator, width)

    return Table(path.name, headers[:width], batches, skipped + 1)


def _head(lines: Sequence[str], separator: str) -> list[tuple[list[str], int]]:
    """The first rows, each with the line on which it ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [(row, reader.line_num) for row in islice(reader, HEAD_ROWS)]


@contextmanager
def _decoded(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig" if encoding == "utf-8" else encoding, newline="") as f:
            yield f
    except UnicodeError:
        raise _not_text(path, encoding) from None


def _not_text(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path.name} is not {encoding.upper()} text. Save it as UTF-8, or set `encoding` in [data] (for init, "
        '--encoding). Excel on Windows writes "cp1252", and "utf-16" for Unicode text.'
    )


def _blocks(path: Path, after: int = 0) -> Iterator[bytes]:
    with pa.input_stream(path) as file:
        file.read(after)
        yield from iter(lambda: file.read(1 << 20), b"")


def _lines(path: Path) -> int:
    count, last = 0, b"\n"
    for block in _blocks(path):
        count, last = count + (block.count(b"\n") or block.count(b"\r")), block[-1:]
    return count + (last not in b"\r\n\0")


def _check_quotes(path: Path, encoding: str, separator: str, width: int) -> None:
    """Some cell spans lines. That is fine for a note, but a stray quote swallows the patients below it."""
    with _decoded(path, encoding) as file:
        for number, row in enumerate(csv.reader(file, delimiter=separator), 1):
            spanning = [cell for cell in row if "\n" in cell or "\r" in cell]
            if any(cell.count(separator) >= max(1, len(cell.splitlines()) - 1) * (width - 1) for cell in spanning):
                raise InputError(
                    f"{path.name}, row {number:,}: a quote is not closed, and takes in the rows below it; remove it."
                )
