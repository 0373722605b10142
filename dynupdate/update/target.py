"""From a cohort to the rows that a fit or a metric sees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dynupdate.data.cohort import Cohort
from dynupdate.data.contract import RowFlow
from dynupdate.periods import Days, Span
from dynupdate.scoring.encoding import Encoding
from dynupdate.scoring.model import Model
from dynupdate.stats.logistic import Floats, expit


@dataclass(frozen=True, repr=False, eq=False)
class Rows:
    """It holds no id, and has no repr, so that no traceback or log can print a patient."""

    x: Floats  # patients by terms; the first column is all ones
    y: Floats  # 1 for an event, else 0
    arrival: Days

    @classmethod
    def none(cls, terms: int) -> "Rows":
        return cls(np.ones((0, terms)), np.ones(0), np.empty(0, "datetime64[D]"))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        x = np.concatenate([part.x.T for part in parts], axis=1).T
        return cls(x, np.concatenate([part.y for part in parts]), np.concatenate([part.arrival for part in parts]))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def events(self) -> int:
        return int(self.y.sum())

    def risks(self, model: Model) -> Floats:
        return expit(self.x @ model.vector)


@dataclass(frozen=True, repr=False, eq=False)
class Admitted:
    rows: Rows
    flow: RowFlow
    kept: NDArray[np.bool_]  # which of the cohort's patients are among the rows


@dataclass(frozen=True)
class Target:
    """What is predicted."""

    horizon: Span

    def admit(self, cohort: Cohort, encoding: Encoding) -> Admitted:
        x, problems = encoding.encode(cohort.columns)
        y, arrival = cohort.follow_up.outcomes(self.horizon), cohort.follow_up.arrival
        known = ~np.isnan(y)
        kept = known & (problems.codes == 0)
        problems.codes[~known] = 0
        flow = RowFlow(len(cohort), int((~known).sum()), {cause: n for cause, n in problems.counts().items() if n})
        rows = Rows(x, y, arrival) if kept.all() else Rows(x.T.compress(kept, axis=1).T, y[kept], arrival[kept])
        return Admitted(rows, flow, kept)
