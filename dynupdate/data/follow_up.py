"""Reads how long each patient was followed and how that ended, from a flag, dates, or days and a status."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date

import numpy as np
from numpy.typing import NDArray

from dynupdate.config.data import DURATIONS, DataSettings
from dynupdate.data.cells import Cells, Gatherer
from dynupdate.data.cohort import COMPETING, EVENT, EVENT_FREE, UNKNOWN, FollowUp
from dynupdate.data.findings import Findings
from dynupdate.periods import DAYS_A_MONTH, Days, Span, days_in_months
from dynupdate.scoring.columns import FEWEST, NO_NUMBER, key_of, label_of, number_of
from dynupdate.stats.logistic import Floats

_FLAGS = dict.fromkeys(["yes", "y", "t"], "1") | dict.fromkeys(["no", "n", "f"], "0")
_LISTED = 8  # a column with more values than this may hold measurements or dates, which are not to be shown
_LONGEST = {"days": 150 * 366, "months": 150 * 12, "years": 150}
_MAYBE_AN_EVENT = re.compile("dead|death|died|deceas|expir|unknown|not known")  # never taken for event-free unasked
_DAY = np.timedelta64(1, "D")


def flag_key(label: str) -> str:
    """One spelling for 1, 1.0, "1,0", TRUE and yes."""
    number = number_of([re.sub(r",0+$", "", key := key_of(label))])[0]
    return _FLAGS.get(key, key) if np.isnan(number) else label_of(number)


def read_follow_up(
    data: DataSettings,
    columns: Mapping[str, tuple[Gatherer, Cells]],
    dates: Mapping[str, Days],
    findings: Findings,
) -> FollowUp:
    arrived = dates[data.date]
    if data.event_date:
        days = (dates[data.event_date] - arrived) / _DAY
        findings.add(days < 0, f"`{data.event_date}` is before `{data.date}`; correct one of them.")
        cause = np.where(np.isnat(dates[data.event_date]), EVENT_FREE, EVENT).astype(np.int8)
        # Without a last contact this is a register of events: no entry means no event.
        contact = _days_to_last_contact(data, dates, findings) if data.last_contact else np.inf
        days = np.where(cause == EVENT, days, contact)
    elif not data.status:
        cause = _causes(*columns[data.outcome], data, findings)
        return FollowUp(arrived, np.where(cause == EVENT_FREE, np.float32(np.inf), np.float32(0)), cause)
    else:
        cause = _causes(*columns[data.status], data, findings)
        if unit := next((unit for unit in DURATIONS if unit in data.roles), None):
            duration = _duration(*columns[data.roles[unit]], unit, data, findings)
            days = _in_days(duration, unit, arrived)
            if unit != "days" and _in_completed_units(duration[cause == EVENT]):
                days[cause == EVENT] += 1  # so that an event at 12 months is past a year
        else:
            days = _days_to_last_contact(data, dates, findings)
        if data.competing is None:
            _refuse_unclear_endings(
                *columns[data.status], FollowUp(arrived, days.astype(np.float32), cause), data, findings
            )
    # An event that is mistyped or coded as far ahead would pass for survival. A day is allowed for time zones.
    name = data.event_date or data.days or data.months or data.years or data.last_contact
    findings.add(
        (cause == EVENT) & (days > np.maximum((np.datetime64(date.today()) + 1 - arrived) / _DAY, 0)),
        f"`{name}` puts the event in the future; correct it, or list it under `missing` in [data.columns.{name}].",
    )
    return FollowUp(arrived, days.astype(np.float32), cause)


def _common_values(column: Gatherer, cells: Cells, keys: list[str], unknown: Collection[str]) -> str:
    """A value in a few rows only may be a note about a patient, so it is not quoted."""
    rows = Counter[str]()
    for key, count in zip(keys, np.bincount(np.asarray(cells.codes), minlength=len(keys)), strict=True):
        rows[key] += int(count)
    found = {key: label for label, key in zip(column.codes, keys, strict=True) if key not in unknown}
    if len(found) > _LISTED:
        return f"{len(found):,} in all"
    shown = sorted(f'"{label[:30]}"' for key, label in found.items() if rows[key] >= FEWEST)
    if rare := len(found) - len(shown):
        shown.append(f"{rare} in under {FEWEST} rows")
    return ", ".join(shown)


def _causes(column: Gatherer, cells: Cells, data: DataSettings, findings: Findings) -> NDArray[np.int8]:
    keys, name = [flag_key(label) for label in column.codes], column.name
    events, others = set(map(flag_key, data.event or ["1"])), set(map(flag_key, data.non_event))
    unknown = (NO_NUMBER - events - others - set(map(flag_key, data.competing or ()))) | set(
        map(flag_key, data.missing_in(name))
    )
    rest = set(keys) - events - others - unknown
    competing = set(map(flag_key, data.competing or ()))
    rest -= competing
    if data.competing is not None and not others and not events.isdisjoint(keys) and len(rest) <= _LISTED:
        others = {key for key in rest if len(rest) == 1 or not _MAYBE_AN_EVENT.search(key)}
    if not others:
        # With the event named, the one other value is its opposite. Of two, either could mean "not known".
        others = rest if data.event and len(rest) == 1 else {"0"} - events
    if strange := rest - others:
        shown = _common_values(column, cells, keys, unknown)
        remedy = (
            "list those that mean no event as `non_event` or `competing`"
            if data.event
            else "name the event's with `event`"
        )
        if data.event and len(rest) > 1 and events.isdisjoint(keys):
            remedy = "set `event`, which matches none of them, to the event's"
        findings.add(
            np.array([key in strange for key in keys])[cells.codes],
            f"`{name}` is not clearly an event or a non-event. Its values: {shown}. Correct it, or {remedy} in [data], "
            f"and those that mean not known under `missing` in [data.columns.{name}].",
        )
    causes = dict.fromkeys(events, EVENT) | dict.fromkeys(competing, COMPETING) | dict.fromkeys(unknown, UNKNOWN)
    return np.array([causes.get(key, EVENT_FREE) for key in keys], np.int8)[cells.codes]


def _refuse_unclear_endings(
    column: Gatherer, cells: Cells, follow_up: FollowUp, data: DataSettings, findings: Findings
) -> None:
    """Of several ways to end without the event, one is usually a competing event, which is not a loss to follow-up."""
    keys, event_free = np.array([flag_key(label) for label in column.codes]), follow_up.cause == EVENT_FREE
    if cells.codes is not None and len(set(keys[np.unique(cells.codes[event_free])])) > 1:
        findings.add(
            event_free & (follow_up.days < Span.parse(data.horizon).nominal_days),
            f"`{column.name}` has several values for no event, and follow-up ends here before the horizon. List those "
            "after which the event cannot happen, such as a retransplant, under `competing` in [data] instead of "
            "`non_event`; if all mean event-free when last seen, set `competing = []`.",
        )


def _days_to_last_contact(data: DataSettings, dates: Mapping[str, Days], findings: Findings) -> Floats:
    days: Floats = (dates[data.last_contact or ""] - dates[data.date]) / _DAY
    findings.add(days < 0, f"`{data.last_contact}` is before `{data.date}`; correct one of them.")
    return days


def _in_completed_units(times_to_events: Floats) -> bool:
    """Whole numbers from 0, as against fractions, or the number of the month in which the event came."""
    known = times_to_events[~np.isnan(times_to_events)]
    return bool((known == 0).any() and (known % 1 == 0).all())


def _in_days(duration: Floats, unit: str, arrived: Days) -> Floats:
    """Whole months follow the calendar, so that 12 of them end on the horizon of a year."""
    if unit == "days":
        return np.floor(duration)
    part, whole = np.modf(np.round(duration * 12 if unit == "years" else duration, 6))
    known = ~np.isnan(duration) & ~np.isnat(arrived)
    days = np.full(len(duration), np.nan)
    days[known] = days_in_months(arrived[known], whole[known].astype(np.int64))
    # Rounded to the nearest day, which undoes a division by 365.25; but any part of a month lies beyond the whole ones.
    return np.asarray(days + np.where(part > 0.005, np.maximum(np.rint(part * DAYS_A_MONTH), 1), 0))


def _duration(column: Gatherer, cells: Cells, unit: str, data: DataSettings, findings: Findings) -> Floats:
    codes = [key_of(code) for code in data.missing_in(column.name)]
    days = column.numbers(cells)
    days = np.where(np.isin(days, number_of(codes)), np.nan, days)
    wrong = (days < 0) | (days > _LONGEST[unit])
    if cells.codes is not None:
        worded = column.words & np.array([key_of(label) not in codes for label in column.codes], bool)
        wrong |= np.append(worded, False)[cells.codes]
    findings.add(
        wrong,
        f"`{column.name}` is not a number of {unit}; correct it, or list its code under `missing` in "
        f"[data.columns.{column.name}].",
    )
    return np.where(wrong, np.nan, days)
