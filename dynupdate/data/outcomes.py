"""Each patient's outcome at the horizon: 1, 0, or NaN where it is not known."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np

from dynupdate.config.data import DataSettings
from dynupdate.data.cells import Cells, Gatherer
from dynupdate.data.findings import Findings
from dynupdate.periods import Days, Span
from dynupdate.scoring.columns import NO_NUMBER, key_of, label_of, number_of
from dynupdate.stats.logistic import Floats

_FLAGS = dict.fromkeys(["yes", "y", "t"], "1") | dict.fromkeys(["no", "n", "f"], "0")
_LISTED = 8  # a column with more values than this may hold measurements or dates, which are not to be shown
_LONGEST = 150 * 366


@dataclass(frozen=True, repr=False, eq=False)
class Outcomes:
    y: Floats
    last_known: Days | None = None  # the day on which each patient's follow-up ended


def flag_key(label: str) -> str:
    """One spelling for 1, 1.0, "1,0", TRUE and yes."""
    number = number_of([re.sub(r",0+$", "", key := key_of(label))])[0]
    return _FLAGS.get(key, key) if np.isnan(number) else label_of(number)


def read_outcomes(
    data: DataSettings,
    columns: Mapping[str, tuple[Gatherer, Cells]],
    dates: Mapping[str, Days],
    findings: Findings,
) -> Outcomes:
    arrived = dates[data.date]
    if data.event_date:
        event_day = dates[data.event_date]
        findings.add(event_day < arrived, f"`{data.event_date}` is before `{data.date}`; correct one of them.")
        ended = np.where(np.isnat(event_day), dates[data.last_contact], event_day) if data.last_contact else event_day
        happened = (~np.isnat(event_day)).astype(np.float64)
    elif not data.status:
        return Outcomes(_flags(*columns[data.outcome], data, findings))
    else:
        happened = _flags(*columns[data.status], data, findings)
        if data.days:
            ended = arrived + _days(*columns[data.days], data, findings)
        else:
            ended = dates[data.last_contact or ""]
            findings.add(ended < arrived, f"`{data.last_contact}` is before `{data.date}`; correct one of them.")
    # An event that is mistyped or coded as far ahead would pass for survival. A day is allowed for time zones.
    name = data.event_date or data.days or data.last_contact
    findings.add(
        (happened == 1) & (ended > np.maximum(arrived, np.datetime64(date.today()) + 1)),
        f"`{name}` puts the event in the future; correct it, or list it under `missing` in [data.columns.{name}].",
    )
    horizon = _horizons(arrived, Span.parse(data.horizon))
    y = np.full(len(arrived), np.nan)
    y[(ended > horizon) | ((ended == horizon) & (happened == 0))] = 0
    y[(ended <= horizon) & (happened == 1)] = 1
    if data.event_date and not data.last_contact:  # a register of events: no entry means no event
        y[happened == 0] = 0
    return Outcomes(y, ended[~np.isnat(ended)])


def _flags(column: Gatherer, cells: Cells, data: DataSettings, findings: Findings) -> Floats:
    keys, name = [flag_key(label) for label in column.codes], column.name
    events, others = set(map(flag_key, data.event or ["1"])), set(map(flag_key, data.non_event))
    unknown = (NO_NUMBER - events - others) | set(map(flag_key, data.missing_in(name)))
    rest = set(keys) - events - others - unknown
    if not others:
        # With the event named, the one other value is its opposite. Of two, either could mean "not known".
        others = rest if data.event and len(rest) == 1 else {"0"} - events
    if strange := rest - others:
        found = sorted(
            {key: label for label, key in zip(column.codes, keys, strict=True) if key not in unknown}.values()
        )
        shown = ", ".join(f'"{label[:30]}"' for label in found) if len(found) <= _LISTED else f"{len(found):,} in all"
        remedy = "list those that mean no event as `non_event`" if data.event else "name the event's with `event`"
        if data.event and len(rest) > 1 and events.isdisjoint(keys):
            remedy = "set `event`, which matches none of them, to the event's"
        findings.add(
            np.array([key in strange for key in keys])[cells.codes],
            f"`{name}` is not clearly an event or a non-event. Its values: {shown}. Correct it, or {remedy} in [data], "
            f"and those that mean not known under `missing` in [data.columns.{name}].",
        )
    return np.array([np.nan if key in unknown else float(key in events) for key in keys])[cells.codes]


def _days(column: Gatherer, cells: Cells, data: DataSettings, findings: Findings) -> "np.ndarray":
    codes = [key_of(code) for code in data.missing_in(column.name)]
    days = column.numbers(cells)
    days = np.where(np.isin(days, number_of(codes)), np.nan, days)
    wrong = (days < 0) | (days > _LONGEST)
    if cells.codes is not None:
        worded = column.words & np.array([key_of(label) not in codes for label in column.codes], bool)
        wrong |= np.append(worded, False)[cells.codes]
    findings.add(
        wrong,
        f"`{column.name}` is not a number of days; correct it, or list its code under `missing` in "
        f"[data.columns.{column.name}].",
    )
    return np.floor(np.where(wrong, np.nan, days)).astype("timedelta64[D]")


def _horizons(arrived: Days, horizon: Span) -> Days:
    """The same day of the month, or the month's last if it has no such day."""
    month = arrived.astype("datetime64[M]")
    same_day = (month + horizon.months).astype("datetime64[D]") + (arrived - month)
    last_day = (month + horizon.months + 1).astype("datetime64[D]") - 1
    return np.asarray(np.minimum(same_day, last_day) + horizon.days)
