"""How late outcomes reach the extract: measured, because a stated date of follow-up is often a hope."""

from collections.abc import Mapping
from datetime import date, timedelta

import numpy as np
from pydantic import Field

from dynupdate.data.cohort import EVENT
from dynupdate.data.extract import Extract, Tally
from dynupdate.documents import Part
from dynupdate.periods import Calendar

_YEARS = 3  # of arrivals, besides the horizon, that show how events usually follow them
_SILENT, _THIN = 0.1, 0.6  # events as a share of the usual, where a feed has stopped and where it is incomplete
_EVIDENT = 7.0  # a log likelihood ratio
_GROWING = 0.03  # of a period's events, added in one more period of waiting
_FEWEST_ADDED = 5
_LONGEST_LAG = 2  # years


def events_reach(extract: Extract, calendar: Calendar, until: date) -> date:
    """The day up to which events are complete, by their calendar dates: `until`, unless they fall silent before it."""
    horizon = int(calendar.horizon.mean_days) + 1
    follow_ups = [cohort.follow_up for cohort in extract.cohorts.values()]
    with_event = (each[(each.cause == EVENT) & (each.days <= horizon)] for each in follow_ups)
    lasts = [(each.arrival + each.days.astype("m8[D]")).max() for each in with_event if len(each.days)]
    # However long the silence, the years looked at must hold the events before it.
    span, end = horizon + 365 * _YEARS, min([np.datetime64(until), max(lasts, default=np.datetime64(until)) + 730])
    arrivals, events, delays = np.zeros(span + 1), np.zeros(span + 1), np.zeros(horizon + 1)
    for follow_up in follow_ups:
        day = span - (end - follow_up.arrival).astype(np.intp)  # 0 is the first day looked at
        inside = (day >= 0) & (day <= span)
        event = inside & (follow_up.cause == EVENT) & (follow_up.days <= np.minimum(horizon, span - day))
        delay = follow_up.days[event].astype(np.intp)
        arrivals += np.bincount(day[inside], minlength=span + 1)
        events += np.bincount(day[event] + delay, minlength=span + 1)
        delays += np.bincount(delay, minlength=horizon + 1)
    if not events.any():
        return until
    # The chance of an event on each day after arrival, among those who arrived that long before the last event.
    exposed = np.cumsum(arrivals)[np.maximum(np.flatnonzero(events)[-1] - np.arange(horizon + 1), 0)]
    usual = np.convolve(arrivals, delays / np.maximum(exposed, 1))[: span + 1]

    def lagging(days: int, share: float) -> tuple[int, float]:
        """The last stretch before day `days` that is likeliest to hold only this share of its events."""
        evidence = np.append(0, np.cumsum((events[:days] * np.log(share) + (1 - share) * usual[:days])[::-1]))
        return int(evidence.argmax()), float(evidence.max())

    silent, evidence = lagging(span + 1, _SILENT)
    if evidence < _EVIDENT:
        return until
    thin, evidence = lagging(span + 1 - silent, _THIN)
    return date.fromisoformat(str(end)) - timedelta(silent + (min(thin, silent) if evidence > 1 else 0))


class Filling(Part):
    """How matured periods have filled up from one extract to the next. An age is in whole periods since maturity."""

    seen: dict[int, tuple[int, int, int]] = Field(default_factory=dict)  # by period: its age, rows and events
    growth: dict[int, tuple[float, float]] = Field(default_factory=dict)  # by age: events then, and those added later

    def after(self, tallies: Mapping[int, Tally], calendar: Calendar, day: date) -> "Filling":
        """With an extract that stands at `day`."""
        seen = {}
        for period, tally in tallies.items():
            age = round((day - calendar.matures(period)).days * calendar.per_year / 365.25)
            if calendar.matures(period) <= day and age < _LONGEST_LAG * calendar.per_year:
                seen[period] = (age, tally.rows, tally.events)
        older = {p: then for p, then in self.seen.items() if p in tallies and (p not in seen or seen[p][0] > then[0])}
        kept = 0.5 ** (1 / calendar.per_year) if older else 1  # a feed may improve
        growth = {age: (kept * events, kept * added) for age, (events, added) in self.growth.items()}
        for period, (age, rows, events) in older.items():
            before, added = growth.get(age, (0, 0))
            growth[age] = (before + events, added + tallies[period].events * rows / tallies[period].rows - events)
        unchanged = {period: then for period, then in self.seen.items() if period not in older}
        return Filling(seen=seen | unchanged, growth=growth)

    @property
    def lag(self) -> int:
        """Periods to wait beyond maturity. Late outcomes show at every age up to it, unlike a correction."""
        age, total = 0, 0.0
        while age in self.growth and (added := self.growth[age][1]) > _GROWING * max(self.growth[age][0], 1):
            age, total = age + 1, total + added
        return age if total >= _FEWEST_ADDED else 0
