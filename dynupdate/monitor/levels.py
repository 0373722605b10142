"""The levels of a subgroup or site column."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynupdate.errors import InputError
from dynupdate.scoring.columns import Rules, key_of, whole

MOST_LEVELS = 5000
NOT_RECORDED = "(not recorded)"


@dataclass(frozen=True, repr=False, eq=False)
class Levels:
    codes: NDArray[np.intp]  # each patient's position among the keys
    spellings: dict[str, str]  # by key


def level_key(label: str) -> str:
    """Case, padding and a code's ".0" make no new level."""
    return whole(key_of(label))


def read_levels(cells: "pd.Series[Any]", rules: Rules) -> Levels:
    codes, labels = rules.labels(cells)
    labels = [label[:100] or NOT_RECORDED for label in labels]
    counts = np.bincount(codes % len(labels), minlength=len(labels)).tolist()
    spellings = {level_key(label): label for _, label in sorted(zip(counts, labels, strict=True))}  # the commonest wins
    index = {key: code for code, key in enumerate(spellings)}
    return Levels(np.array([index[level_key(label)] for label in labels], np.intp)[codes], spellings)


def check_levels(column: str, frames: Collection[pd.DataFrame]) -> None:
    """Refuses a column that would single patients out. It names no label, since they may be ids."""
    seen: set[object] = set()
    for frame in frames:
        seen.update(frame[column].dropna().unique()[: MOST_LEVELS + 1])
        if len(seen) > MOST_LEVELS:
            break
    rows = sum(map(len, frames))
    if len(seen) > MOST_LEVELS or (rows >= 100 and len(seen) > 0.9 * rows):
        count = f"over {MOST_LEVELS:,}" if len(seen) > MOST_LEVELS else f"{len(seen):,}"
        raise InputError(
            f"[review] groups patients by `{column}`, which has {count} different values in {rows:,} rows, like an id "
            "or a measurement. Name a column of categories instead, or band this one in the extract."
        )


def check_leading_zeros(column: str, frames: Collection[pd.DataFrame]) -> None:
    """A spreadsheet drops them, which would split each site in two. Codes that are in use side by side differ."""
    periods: dict[str, set[int]] = {}
    for period, frame in enumerate(frames):
        for label in frame[column].dropna().unique():
            periods.setdefault(str(label), set()).add(period)
    padded = [label for label in periods if label.startswith("0") and label.isdigit() and label.lstrip("0") in periods]
    if sum(len(periods[label] & periods[label.lstrip("0")]) <= 1 for label in padded) > 1:
        raise InputError(
            f"The codes in `{column}` have leading zeros in some periods and not in others, so each site would count "
            "twice. Export the column as text."
        )
