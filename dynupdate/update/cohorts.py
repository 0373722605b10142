"""The cohorts that a run can see, on their calendar."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from dynupdate.periods import Calendar
from dynupdate.update.cohort import Cohort
from dynupdate.update.window import Window


@dataclass(frozen=True, repr=False, eq=False)
class Cohorts:
    by_period: Mapping[int, Cohort]  # a period that is absent had no patients
    terms: tuple[str, ...]
    calendar: Calendar
    baseline_until: int
    baseline_fitted: bool = True  # false where the user brought the model
    as_published: bool = False  # the paper's design: no outcome delay, no guards, R's stopping rule
    _windows: dict[tuple[int, int], Window] = field(default_factory=dict, init=False)

    def cohort(self, period: int) -> Cohort:
        if period in self.by_period:
            return self.by_period[period]
        return Cohort(np.ones((0, len(self.terms))), np.ones(0), np.empty(0, "datetime64[D]"))

    def between(self, first: int, last: int) -> list[Cohort]:
        return [self.cohort(period) for period in range(first, last + 1)]

    def baseline(self) -> list[Cohort]:
        return self.between(min([*self.by_period, self.baseline_until]), self.baseline_until)

    def window(self, period: int, size: int) -> Window:
        """The `size` periods up to `period`. Arms that advance together share it; older windows are let go."""
        if (period, size) not in self._windows:
            if any(end != period for end, _ in self._windows):
                self._windows.clear()
            self._windows[period, size] = Window(self.between(period - size + 1, period), self.terms, self.as_published)
        return self._windows[period, size]

    def serves_from(self, period: int) -> int:
        return period + 1 if self.as_published else self.calendar.serves_from(period)

    def in_force_from(self, period: int) -> date:
        return self.calendar.start(self.serves_from(period))
