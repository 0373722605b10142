"""Reads a source into rows by period, with a tally of every period."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from dynupdate.data.settings import DataSettings
from dynupdate.errors import InputError
from dynupdate.periods import Calendar

# The checked id, date and outcome. No column of a user's can have these names.
ID, DAY, OUTCOME = " id", " day", " outcome"


@dataclass(frozen=True)
class Tally:
    """A period as it stands in the source, before any row is left out."""

    rows: int = 0
    events: int = 0
    unknown: int = 0  # outcome empty, or lost before the horizon
    fingerprint: str = ""  # of dates, outcomes and predictors; the same for any row order and file format


@dataclass(frozen=True)
class Wanted:
    """What to read besides the id, the date and the outcome."""

    predictors: Sequence[str]
    labels: Collection[str] = ()  # columns that are text whatever they look like
    groups: Sequence[str] = ()  # further columns of labels, outside the fingerprint
    since: int | None = None  # rows of earlier periods are not kept


@dataclass(frozen=True, repr=False, eq=False)
class Extract:
    rows: dict[int, pd.DataFrame]  # by period: ID, DAY, OUTCOME (NaN if unknown) and the wanted columns
    tallies: dict[int, Tally]  # of every period that was read, kept or not
    newest: date  # arrival
    followed: date  # the newest date of any kind


def read_extract(
    data: DataSettings, folder: Path, calendar: Calendar, wanted: Wanted, frame: pd.DataFrame | None = None
) -> Extract:
    if frame is None:
        path = folder / data.source
        frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, float_precision="round_trip")
    names = list(dict.fromkeys([*wanted.predictors, *wanted.groups]))
    if absent := [name for name in [data.id, data.date, data.outcome, *names] if name not in frame]:
        raise InputError(f"The source has no column `{absent[0]}`.")
    table = frame[names].assign(
        **{ID: frame[data.id], DAY: pd.to_datetime(frame[data.date]), OUTCOME: frame[data.outcome].astype(float)}
    )
    rows, tallies = {}, {}
    for key, part in table.groupby(calendar.periods_of(table[DAY].to_numpy())):
        hashes = pd.util.hash_pandas_object(part[[DAY, OUTCOME, *wanted.predictors]], index=False)
        digest = hashlib.sha256(np.sort(hashes.to_numpy()).tobytes()).hexdigest()[:16]
        period = int(str(key))
        tallies[period] = Tally(len(part), int(part[OUTCOME].sum()), int(part[OUTCOME].isna().sum()), digest)
        if wanted.since is None or period >= wanted.since:
            rows[period] = part
    return Extract(rows, tallies, table[DAY].max().date(), table[DAY].max().date())
