"""CSV whose text stays text in a spreadsheet, which would run a cell that starts like a formula."""

import re
from collections.abc import Mapping
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from dynupdate.data.sources.table import BATCH_ROWS
from dynupdate.scoring.columns import NUMBER

_FORMULA = r"'*\s*[-+=@]|[\t\r]"


def write_csv(columns: Mapping[str, pa.Array], file: TextIO) -> None:
    file.write(",".join(columns) + "\n")
    for batch in pa.table(dict(columns)).to_batches(BATCH_ROWS):
        lines = pc.binary_join_element_wise(*map(_cells, batch.columns), ",")
        file.write("\n".join([*lines.to_pylist(), ""]))


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _cells(column.dictionary).take(column.indices)
    texts = column.cast(pa.string()).fill_null("")
    if pa.types.is_primitive(column.type):
        return texts
    if pc.any(risky := pc.match_substring_regex(texts, f"^({_FORMULA})")).as_py():
        risky = pc.and_not(risky, pc.match_substring_regex(texts, f"^{NUMBER}$"))
        texts = pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)
    if pc.any(special := pc.match_substring_regex(texts, r'[",;\t\r\n]')).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        texts = pc.if_else(special, quoted, texts)
    return texts


def as_meant(cell: str) -> str:
    """A cell without the apostrophe that `write_csv` put before it."""
    return cell[1:] if re.match(f"'({_FORMULA})", cell) else cell
