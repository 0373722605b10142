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


def read_ids(cells: pa.Array) -> pa.Array:
    if cells.type != pa.string():
        try:  # Excel, SAS and SPSS hold whole numbers as decimals
            return pc.if_else(cells.is_null(nan_is_null=True), None, cells).cast(pa.int64())
        except pa.ArrowException:
            cells = cells.cast(pa.string())
    return pc.utf8_trim_whitespace(cells)


def joined_ids(parts: Sequence[pa.Array]) -> pa.Array:
    whole = all(part.type == pa.int64() for part in parts)
    return pa.concat_arrays([part if whole else part.cast(pa.large_string()) for part in parts])


def superseded(ids: pa.Array, data: DataSettings, findings: Findings) -> NDArray[np.bool_]:
    """The rows that lose to another with the same id."""
    findings.add(blank := _blank(ids), f"`{data.id}` is empty; give every patient an id.")
    none = np.zeros(len(ids), bool)
    with suppress(pa.ArrowInvalid):  # ids that differ as numbers differ as text, and sorting needs less than hashing
        ids[:100].cast(pa.int64())
        if np.diff(np.sort(np.asarray(ids.cast(pa.int64()).fill_null(0)), kind="stable")).all():
            return none
    encoded = ids.dictionary_encode(null_encoding="encode")
    if len(encoded.dictionary) == len(ids):
        return none
    codes = np.asarray(encoded.indices)
    if data.duplicates == "refuse":
        findings.add(
            pd.Index(codes).duplicated(keep=False) & ~blank,
            f"`{data.id}` is a duplicate, shared with another row. Remove the repeats, or say which row wins with "
            '`duplicates = "last"` or `"first"` in [data].',
        )
    return np.asarray(pd.Index(codes).duplicated(keep="first" if data.duplicates == "first" else "last"))


def _blank(ids: pa.Array) -> NDArray[np.bool_]:
    blank = pc.equal(ids, "") if ids.type == pa.large_string() else ids.is_null()
    return np.asarray(blank.fill_null(True))
