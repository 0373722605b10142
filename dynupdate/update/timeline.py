"""The rows of each period, on their calendar."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Self

from dynupdate.periods import Calendar
from dynupdate.update.target import Rows
from dynupdate.update.window import Window


@dataclass(frozen=True, repr=False, eq=False)
class Timeline:
    _rows: Mapping[int, Rows]  # a period that is absent had no patients
    terms: tuple[str, ...]
    calendar: Calendar
    baseline_until: int
    baseline_fitted: bool = True  # false where the user brought the model
    window_type: type[Window] = Window
    _last_known: float = inf
    _windows: dict[tuple[int, int], Window] = field(default_factory=dict)

    def known_at(self, period: int) -> Self:
        """The timeline as it stood when `period` matured. This is all that an updater is handed."""
        return replace(self, _last_known=min(period, self._last_known))

    def unshared(self) -> Self:
        """With a store of windows of its own, for another thread."""
        return replace(self, _windows={})

    @property
    def first(self) -> int:
        return min([*self._rows, self.baseline_until + 1])

    def rows(self, period: int) -> Rows:
        self._check_known(period)
        return self._rows[period] if period in self._rows else Rows.none(len(self.terms))

    def between(self, first: int, last: int) -> list[Rows]:
        return [self.rows(period) for period in range(first, last + 1)]

    def baseline(self) -> list[Rows]:
        return self.between(min(self.first, self.baseline_until), self.baseline_until)

    def window(self, period: int, size: int) -> Window:
        """The `size` periods up to `period`. Arms that advance together share it; older windows are let go."""
        self._check_known(period)
        if (period, size) not in self._windows:
            if any(end != period for end, _ in self._windows):
                self._windows.clear()
            self._windows[period, size] = self.window_type(self.between(period - size + 1, period), self.terms)
        return self._windows[period, size]

    def _check_known(self, period: int) -> None:
        if period > self._last_known:
            raise LookupError(f"the outcomes of {self.calendar.label(period)} are not known yet")
