"""A period's patients as the source gives them. Nothing here has a repr, so that no traceback can print a patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from dynupdate.periods import Days, Span
from dynupdate.stats.logistic import Floats

UNKNOWN, EVENT_FREE, EVENT, COMPETING = -1, 0, 1, 2  # how follow-up ended


@dataclass(frozen=True, repr=False, eq=False)
class Seen:
    """Whoever has neither had the event nor been lost is a known non-event, as after a competing event."""

    event: NDArray[np.bool_]
    lost: NDArray[np.bool_]
    days_at_risk: NDArray[np.intp]  # of being lost; on one day, events come before losses
    elapsed: Floats  # the share of the horizon that had passed


@dataclass(frozen=True, repr=False, eq=False)
class FollowUp:
    """A bare flag has no times: its events stand at day 0, and its other patients are followed for ever."""

    arrival: Days
    days: NDArray[np.float32]  # from arrival to the end of follow-up; NaN if that is not known
    cause: NDArray[np.int8]

    def __getitem__(self, rows: Any) -> "FollowUp":
        return FollowUp(self.arrival[rows], self.days[rows], self.cause[rows])

    def outcomes(self, horizon: Span) -> Floats:
        """1 for an event within the horizon, 0 if followed to it without one, else NaN. Fingerprints rest on this."""
        last_day = horizon.days_from(self.arrival)
        y = np.full(len(self.days), np.nan)
        y[(self.days > last_day) | ((self.days == last_day) & np.isin(self.cause, (EVENT_FREE, COMPETING)))] = 0
        y[(self.days <= last_day) & (self.cause == EVENT)] = 1
        return y

    def seen_until(self, horizon: Span, cut_off: date = date.max) -> "Seen":
        """What was known of each patient at their horizon, or on the day `cut_off` if that came first."""
        length = horizon.days_from(self.arrival)
        until = np.minimum(length, (np.datetime64(cut_off) - self.arrival).astype(np.int32))
        event, competing = ((self.cause == cause) & (self.days <= until) for cause in (EVENT, COMPETING))
        enough = np.minimum(until, horizon.nominal_days)
        lost = ~event & ~competing & (self.days < enough)
        return Seen(
            event,
            lost,
            np.where(lost, self.days + 1, np.fmin(self.days, enough)).astype(np.intp),
            until / np.maximum(length, 1),
        )


@dataclass(frozen=True, repr=False, eq=False)
class Cohort:
    ids: pa.Array
    follow_up: FollowUp
    columns: pd.DataFrame  # predictors, subgroups and the site, before any model's contract

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def joined(cls, parts: Sequence["Cohort"]) -> "Cohort":
        if len(parts) == 1:
            return parts[0]
        fields = zip(
            *((each.arrival, each.days, each.cause) for each in (part.follow_up for part in parts)), strict=True
        )
        columns = pd.concat([part.columns for part in parts], ignore_index=True)
        return cls(pa.concat_arrays([part.ids for part in parts]), FollowUp(*map(np.concatenate, fields)), columns)
