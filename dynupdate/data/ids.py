"""Patient ids. Text stays text, so 007 and 7 are two patients."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dynupdate.config.data import DataSettings
from dynupdate.data.findings import Findings
from dynupdate.data.sources import is_blank
from dynupdate.scoring.columns import key_of

_ROUNDED = r"^\d([.,]\d+)?[eE]\+\d+$|^\d{15}0+$"  # a spreadsheet shows 6 digits, and keeps 15


def has_ids(data: DataSettings, headers: Sequence[object]) -> bool:
    return not set(map(key_of, data.id_columns)).isdisjoint(map(key_of, headers))


def with_index_as_ids(frame: pd.DataFrame, data: DataSettings) -> pd.DataFrame:
    absent = set(map(key_of, data.id_columns)) - set(map(key_of, frame.columns))
    levels = [name for name in frame.index.names if name is not None and key_of(name) in absent]
    return frame.reset_index(levels) if levels else frame


def read_ids(columns: Sequence[pa.Array]) -> pa.Array:
    """Several columns are joined with bars. The id is empty if any of them is."""
    parts = list(map(_one_column, columns))
    if len(parts) == 1:
        return parts[0]
    texts = [pc.replace_substring_regex(part.cast(pa.string()), r"[|\\]", r"\\\0") for part in parts]
    return pc.binary_join_element_wise(*(pc.if_else(is_blank(text), None, text) for text in texts), "|")


def _one_column(cells: pa.Array) -> pa.Array:
    if pa.types.is_temporal(cells.type):  # as a text file has it
        return pc.replace_substring_regex(cells.cast(pa.string()), r"( 00:00:00)?(\.0+)?$", "")
    if cells.type != pa.string():
        try:  # Excel, SAS and SPSS hold whole numbers as decimals
            return pc.if_else(cells.is_null(nan_is_null=True), None, cells).cast(pa.int64())
        except pa.ArrowException:
            cells = cells.cast(pa.string())
    return pc.utf8_trim_whitespace(cells)


def joined_ids(parts: Sequence[pa.Array]) -> pa.Array:
    whole = all(part.type == pa.int64() for part in parts)
    return pa.concat_arrays([part if whole else part.cast(pa.large_string()) for part in parts])


def rows_set_aside(
    ids: pa.Array, days: NDArray[np.int32], bare: NDArray[np.bool_], data: DataSettings, findings: Findings
) -> dict[str, NDArray[np.bool_]]:
    """By cause, the rows that lose to another with the same id. The `bare` ones hold nothing but an id."""
    name = " with ".join(f"`{column}`" for column in data.id_columns)
    findings.add(blank := is_blank(ids), f"{name} is empty; give every patient an id.")
    with suppress(pa.ArrowInvalid):  # ids that differ as numbers differ as text, and sorting needs less than hashing
        ids[:100].cast(pa.int64())
        if np.diff(np.sort(np.asarray(ids.cast(pa.int64()).fill_null(0)), kind="stable")).all():
            return {}
    encoded = ids.dictionary_encode(null_encoding="encode")
    if len(encoded.dictionary) == len(ids):
        return {}
    codes = np.asarray(encoded.indices)
    # REDCap gives a repeated form a row of its own. But where the last row wins, a bare one may withdraw a patient.
    repeating = bare & np.isin(codes, codes[~bare]) & ~blank & (data.duplicates != "last")
    rivals = pd.Index(np.where(repeating | blank, -1 - np.arange(len(codes)), codes))
    shared, losing = rivals.duplicated(keep=False), rivals.duplicated("first" if data.duplicates == "first" else "last")
    if (pc.mean(pc.match_substring_regex(ids.filter(shared).cast(pa.string()), _ROUNDED)).as_py() or 0) > 0.5:
        findings.add(
            shared,
            f"{name} has been rounded, as a spreadsheet does to long numbers, so {losing.sum():,} rows would be lost "
            "as duplicates. Export the extract again with the ids as text.",
        )
    elif data.duplicates == "refuse":
        remedy = 'Remove the repeats, or say which row wins with `duplicates = "last"` or `"first"` in [data].'
        if pd.MultiIndex.from_arrays([rivals[shared], days[shared]]).duplicated().sum() < losing.sum() / 2:
            columns = ", ".join(f'"{column}"' for column in dict.fromkeys([*data.id_columns, data.date]))
            remedy = (
                f"Their dates differ: if they are separate admissions, set `id = [{columns}]` in [data]. Only if one "
                "row corrects the other, say which wins with `duplicates`."
            )
        findings.add(shared, f"{name} is a duplicate, shared with another row. {remedy}")
    return {"with nothing but a patient's id": repeating, "dropped as `duplicates`": losing}
