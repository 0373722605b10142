"""Which periods may be learnt from, and why the next one may not."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from dynupdate.config.data import DataSettings
from dynupdate.data.contract import over_limit
from dynupdate.data.extract import Extract, Tally
from dynupdate.data.lag import Filling, events_reach
from dynupdate.periods import DAYS_A_MONTH, MONTHS, Calendar, Span

_LEAST_FOLLOWED = 0.15  # of the patients without an event
_LONGEST_HARMLESS_LAG = 46  # days; it hides only the last weeks of the newest patients' follow-up
_FEW_LOST = 5  # fewer cannot do much harm, and must not hold up a small period for ever


@dataclass(frozen=True)
class Waiting:
    """The first period that is not ready. Later ones wait behind it."""

    period: int
    until: date  # the day on which it matures
    reason: str
    overdue: bool  # it has matured, so it is the data that are late


@dataclass(frozen=True)
class Reach:
    """How far outcomes are complete."""

    day: date
    filling: Filling
    late: str | None = None  # how the data show that to be earlier than they claim


def reach_of(extract: Extract, data: DataSettings, calendar: Calendar, as_of: date, before: Filling) -> Reach:
    stated = as_of if data.followed_until == "today" else data.followed_until or extract.followed
    filling, reaches = before.after(extract.tallies, calendar, min(stated, as_of)), {}
    until = min(stated, date.today())
    unit = 366 if data.years else 31 if data.months else 0  # whole units date an event early
    harmless = timedelta(max(unit, min(calendar.horizon.mean_days / 8, _LONGEST_HARMLESS_LAG)))
    if data.timed and (day := events_reach(extract, calendar, until)) < until - harmless:
        months = round((stated - day).days / DAYS_A_MONTH)
        reaches[day] = f"events thin out from about {day:%B %Y}, {months} months before the data end"
    if filling.lag:
        months = filling.lag * MONTHS[calendar.unit]
        day = Span(-months).after(min(stated, as_of))
        reaches[day] = f"earlier periods went on gaining events for about {months} months after they had matured"
    return Reach(min(reaches), filling, reaches[min(reaches)]) if reaches else Reach(stated, filling)


def first_waiting(
    extract: Extract, data: DataSettings, calendar: Calendar, first: int, as_of: date, reach: Reach, *, baseline: bool
) -> Waiting:
    """Looks from `first` on. With `baseline`, `first` stands for every period up to it, taken together."""
    period = first
    while True:
        label, matures = calendar.label(period), calendar.matures(period)
        if baseline and period == first:
            label, tallies = f"The baseline (to {label})", [t for p, t in extract.tallies.items() if p <= first]
        else:
            tallies = [extract.tallies.get(period, Tally())]
        rows, events, empty, lost = np.sum([(t.rows, t.events, t.empty, t.lost) for t in [Tally(), *tallies]], axis=0)
        event_free = rows - events - empty
        if as_of < matures:
            return Waiting(period, matures, f"{label} waits: it matures on {matures}.", overdue=False)
        if period > calendar.containing(extract.newest):
            cause = "the extract has no rows from then on; refresh the extract"
        elif reach.day < matures and reach.late:
            cause = f"its outcomes are late: {reach.late}. Refresh the outcomes, or allow for it in `reporting_delay`"
        elif reach.day < matures:
            cause = (
                f"it matured on {matures}, but the data's follow-up ends before that; refresh the extract, or set "
                "`followed_until` to the day up to which outcomes are complete"
            )
        elif over_limit(empty, rows, data.max_unknown):
            cause = f"the outcome is empty for {empty:,} of {rows:,} patients; fill it in, or raise `reporting_delay`"
        elif lost >= _FEW_LOST and event_free - lost < _LEAST_FOLLOWED * event_free:
            cause = (
                f"only {event_free - lost:,} of the {event_free:,} patients without an event were followed to the "
                "horizon, too few to stand for the rest; complete the follow-up, or choose a shorter `horizon`"
            )
        else:
            period += 1
            continue
        return Waiting(period, matures, f"{label} waits: {cause}.", overdue=True)
