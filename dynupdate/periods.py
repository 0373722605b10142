"""The calendar: which period a date is in, when it matures, and when its update starts to serve.

A period is an integer, counted from the first period of 1970.
"""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from dynupdate.errors import InputError

Unit = Literal["month", "quarter", "year"]
Days = NDArray[np.datetime64]

DAYS_A_MONTH = 365.25 / 12
MONTHS: dict[Unit, int] = {"month": 1, "quarter": 3, "year": 12}
_LABELS: dict[Unit, tuple[str, str]] = {
    "month": (r"([12]\d{3})[-/ m](0?[1-9]|1[0-2])", "2009-12"),
    "quarter": (r"([12]\d{3})[- ]?q([1-4])", "2009Q4"),
    "year": (r"([12]\d{3})()", "2009"),
}
_SPANS = {"day": (0, 1), "week": (0, 7), "month": (1, 0), "quarter": (3, 0), "year": (12, 0)}


def days_in_months(starts: Days, months: int | NDArray[np.int64]) -> NDArray[np.int32]:
    """Days to the same day of a later month, or to that month's last if it has no such day."""
    month = starts.astype("datetime64[M]")
    same_day = (month + months).astype("datetime64[D]") + (starts - month)
    last_day = (month + months + 1).astype("datetime64[D]") - 1
    return np.asarray((np.minimum(same_day, last_day) - starts).astype(np.int32))


@dataclass(frozen=True)
class Span:
    """A length of time in calendar months and days."""

    months: int = 0
    days: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(\d{1,5}) *(day|week|month|quarter|year)s?", text.strip().lower())
        if not match:
            raise ValueError('write a whole number and a unit, such as "1 year", "6 months" or "30 days"')
        span = cls(*(int(match[1]) * size for size in _SPANS[match[2]]))
        if span.months > 1200 or span.days > 36525:
            raise ValueError("the limit is 100 years")
        return span

    @property
    def mean_days(self) -> float:
        return self.months * DAYS_A_MONTH + self.days

    @property
    def nominal_days(self) -> int:
        """As registries count it when they close follow-up: 30 days to a month, and 365 to a year."""
        return self.months // 12 * 365 + self.months % 12 * 30 + self.days

    def after(self, day: date) -> date:
        """A month's last day stays a last day: six months after 30 June is 31 December."""
        year, month = divmod(day.year * 12 + day.month - 1 + self.months, 12)
        last = monthrange(year, month + 1)[1]
        at_month_end = day.day == monthrange(day.year, day.month)[1]
        return date(year, month + 1, last if at_month_end else min(day.day, last)) + timedelta(self.days)

    def days_from(self, starts: Days) -> NDArray[np.int32]:
        """Its length in days from each start."""
        if not (self.months and len(starts)):
            return np.full(len(starts), self.days, np.int32)
        every_day = np.arange(starts.min(), starts.max() + 1)  # far fewer than the patients
        lengths = days_in_months(every_day, self.months) + self.days
        return np.asarray(lengths[(starts - every_day[0]).view(np.int64)])


@dataclass(frozen=True)
class Calendar:
    unit: Unit = "quarter"
    horizon: Span = Span()
    reporting_delay: Span = Span()

    @property
    def per_year(self) -> int:
        return 12 // MONTHS[self.unit]

    def parse(self, label: str) -> int:
        """The period that `label` names."""
        pattern, example = _LABELS[self.unit]
        if match := re.fullmatch(pattern, label.strip().lower()):
            return (int(match[1]) - 1970) * self.per_year + int(match[2] or 1) - 1
        raise InputError(f'"{label}" does not name a {self.unit}; write it like {example}.')

    def parse_end(self, label: str) -> int:
        """The period that ends where `label` does, so that "2009Q4" also serves a monthly or yearly calendar."""
        for unit, (pattern, _) in _LABELS.items():
            if re.fullmatch(pattern, label.strip().lower()):
                day = Calendar(unit).end(Calendar(unit).parse(label))
                if self.end(self.containing(day)) == day:
                    return self.containing(day)
        return self.parse(label)

    def label(self, period: int) -> str:
        year, part = divmod(period, self.per_year)
        return str(1970 + year) + {"month": f"-{part + 1:02}", "quarter": f"Q{part + 1}", "year": ""}[self.unit]

    def containing(self, day: date) -> int:
        return ((day.year - 1970) * 12 + day.month - 1) // MONTHS[self.unit]

    def periods_of(self, days: Days) -> NDArray[np.int64]:
        return days.astype("datetime64[M]").astype(np.int64) // MONTHS[self.unit]

    def start(self, period: int) -> date:
        year, month = divmod(period * MONTHS[self.unit], 12)
        return date(1970 + year, month + 1, 1)

    def end(self, period: int) -> date:
        return self.start(period + 1) - timedelta(1)

    def cut_off(self, period: int) -> date:
        """The last day whose events are all on record when the period matures."""
        return self.horizon.after(self.end(period))

    def matures(self, period: int) -> date:
        """The day on which every outcome of the period is known, for survivors as for deaths."""
        return self.reporting_delay.after(self.cut_off(period))

    def serves_from(self, period: int) -> int:
        """The first period that starts after `period` has matured."""
        return self.containing(self.matures(period)) + 1
