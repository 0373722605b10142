"""How far an extract reaches. One mistyped year must not make immature periods look ready."""

import numpy as np

from dynupdate.periods import Calendar, Days

_COMPANY = 5  # rows, or one in a thousand if that is more
_LONELY = 4  # times the usual time that so many rows take
_GRACE = 14  # days
ENOUGH_ROWS = 20 * _COMPANY  # to tell what is usual


def last_supported(days: Days) -> np.datetime64:
    """The newest day that has company: the rows just before it came at something like the extract's recent pace."""
    company = max(_COMPANY, len(days) // 1000)
    last = days.view(np.int64).max()
    so_far = np.cumsum(np.bincount(last - days.view(np.int64)))  # counting back, which is quicker than sorting
    recent = last - np.searchsorted(so_far, np.arange(min(len(days), 20 * company)), "right")[::-1]
    if len(recent) > 2 * company:
        spans = recent[company:] - recent[:-company]
        recent = recent[company:][spans <= max(_GRACE, _LONELY * np.median(spans))]
    return np.datetime64(int(recent[-1]), "D")


def newest_arrival(days: Days, supported: np.datetime64, calendar: Calendar) -> np.datetime64:
    """Lone rows count as long as no empty period lies before them: a registry may dwindle."""
    newest = supported
    later = np.unique(days[days > supported])
    for day, step in zip(later, np.diff(calendar.periods_of(np.append(supported, later))), strict=True):
        if step > 1:
            break
        newest = day
    return newest
