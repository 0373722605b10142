"""A period's patients, encoded."""

from dataclasses import dataclass

from dynupdate.periods import Days
from dynupdate.stats.logistic import Floats


@dataclass(frozen=True, repr=False, eq=False)
class Cohort:
    """It has no repr, so that no traceback or log can print a patient."""

    x: Floats  # patients by terms; the first column is all ones
    y: Floats  # 1 for an event, else 0
    days: Days  # when each patient arrived

    def __len__(self) -> int:
        return len(self.y)
