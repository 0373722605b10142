"""A period's patients as the source gives them. Nothing here has a repr, so that no traceback can print a patient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from dynupdate.periods import Days, Span
from dynupdate.stats.logistic import Floats

UNKNOWN, EVENT_FREE, EVENT = -1, 0, 1  # how follow-up ended


@dataclass(frozen=True, repr=False, eq=False)
class FollowUp:
    """A bare flag has no times: its events stand at day 0, and its other patients are followed for ever."""

    arrival: Days
    days: NDArray[np.float32]  # from arrival to the end of follow-up; NaN if that is not known
    cause: NDArray[np.int8]

    def __getitem__(self, rows: Any) -> "FollowUp":
        return FollowUp(self.arrival[rows], self.days[rows], self.cause[rows])

    def outcomes(self, horizon: Span) -> Floats:
        """1 for an event within the horizon, 0 for none, and NaN where that is not known."""
        last_day = horizon.days_from(self.arrival)
        y = np.full(len(self.days), np.nan)
        y[(self.days > last_day) | ((self.days == last_day) & (self.cause == EVENT_FREE))] = 0
        y[(self.days <= last_day) & (self.cause == EVENT)] = 1
        return y


@dataclass(frozen=True, repr=False, eq=False)
class Cohort:
    ids: pa.Array
    follow_up: FollowUp
    columns: pd.DataFrame  # predictors, subgroups and the site, before any model's contract

    def __len__(self) -> int:
        return len(self.ids)
