"""What kind of number a column holds, and which of its values are possible. No limit is one patient's measurement."""

import numpy as np
from numpy.typing import NDArray

from dynupdate.scoring.columns import Kind
from dynupdate.stats.logistic import Floats

Counts = NDArray[np.intp]

_REACH = 3  # a limit lies this many times further beyond the last value than that lies from the median
_LEAST_MARGIN = 0.5  # and at least this many widths of the range
_FEW = 20  # distinct whole values up to which a column could be a scale
_PILE = 10  # patients at the end of a scale, from which it counts as the scale's end
_SHOWS_EVERY_STEP = 1000  # patients; fewer may all score 9 on a scale that has a rare 10
_MOST_STRAYS = 0.2  # of the values; more are a population of their own
_RARE = 0.05
# The usual codes for "not known", of either sign.
_CODES = np.outer([1, -1], [99, 99.9, 777, 888, 997, 998, 999, 999.9, 7777, 8888, 9998, 9999, 99999, 999999]).ravel()
_NEGATIVE_CODES = [-1, -7, -8, -9, *_CODES[_CODES < 0]]


def learn_limits(values: Floats) -> tuple[Kind, tuple[float, float] | None]:
    distinct, counts = _without_strays(*np.unique(values, return_counts=True))
    low, high, median = float(distinct[0]), float(distinct[-1]), _median(distinct, counts)
    if np.isin(distinct, (0, 1)).all():  # a flag that the baseline never raised is still a flag
        return "flag", (0.0, 1.0)
    if distinct.tolist() in ([1, 2], [-1, 1]) and counts.min() >= _PILE:
        return "flag", (low, high)
    if low == high:
        return "measurement", None
    width, is_whole = high - low, bool((distinct % 1 == 0).all())
    below, above = (max(_REACH * reach, _LEAST_MARGIN * width) for reach in (median - low, high - median))
    is_scale = is_whole and len(distinct) <= _FEW and high <= 100
    if is_scale and low >= 2 and width <= 15:  # it cannot be a count, whose tail is long
        above = min(above, width)
    floor, ceiling = rounded_outwards(low - below, high + above, width / 10)
    if low >= 0:
        reaches_zero = low <= median / 10 or (is_whole and low == 1)
        floor = max(floor, 0.0 if reaches_zero else round_step(low / 10))
    if is_scale and _ends_in_a_pile(counts):
        spare = 0 if counts.sum() >= _SHOWS_EVERY_STEP else 1
        lowest = max(low - spare, floor) if _ends_in_a_pile(counts[::-1]) else floor
        return "bounded score", (float(np.ceil(lowest)), high + spare)
    if low < 0:
        return "measurement", (floor, ceiling)
    return "count" if is_whole and floor == 0 else "positive measurement", (floor, ceiling)


def round_step(most: float) -> float:
    """The largest of 1, 2 and 5 times a power of ten that is at most `most`."""
    power = int(np.floor(np.log10(most)))
    return max(step for digit in (1, 2, 5) if (step := float(f"{digit}e{power}")) <= most or digit == 1)


def rounded_outwards(low: float, high: float, most: float) -> tuple[float, float]:
    """The range widened at each end by under `most`, to round numbers that give away no patient's measurement."""
    digits, unit = -int(np.floor(np.log10(most))), round_step(most)
    ends = np.floor(low / unit + 1e-9) * unit, np.ceil(high / unit - 1e-9) * unit
    return round(float(ends[0]), digits) + 0.0, round(float(ends[1]), digits) + 0.0


def _median(distinct: Floats, counts: Counts) -> float:
    total = np.cumsum(counts)
    return float(distinct[np.searchsorted(total, [total[-1] / 2, (total[-1] + 1) / 2])].mean())


def _ends_in_a_pile(counts: Counts) -> bool:
    """Values that could go further thin out first."""
    return len(counts) > 2 and bool(counts[-1] >= max(_PILE, 0.6 * counts[-2]))


def _without_strays(distinct: Floats, counts: Counts) -> tuple[Floats, Counts]:
    """An age of 300, 999 or -1 in the baseline must not make that age plausible."""
    sound = ~(_codes_beyond(distinct) | _codes_below(distinct, counts))
    distinct, counts = distinct[sound], counts[sound]
    end = _before_gap(distinct, counts)
    start = end - _before_gap(-distinct[:end][::-1], counts[:end][::-1])
    return distinct[start:end], counts[start:end]


def _codes_beyond(distinct: Floats) -> NDArray[np.bool_]:
    """The missing codes that the other values make implausible, however many rows hold them."""
    coded = np.isin(distinct, _CODES)
    if len(rest := distinct[~coded]) < 2:
        return np.zeros(len(distinct), dtype=bool)
    margin = 1.5 * (rest[-1] - rest[0])
    return np.asarray((distinct < (0 if rest[0] >= 0 else rest[0] - margin)) | (distinct > rest[-1] + margin))


def _codes_below(distinct: Floats, counts: Counts) -> NDArray[np.bool_]:
    """A -1 in a column that is otherwise never negative, and a rare 0 in one that otherwise stays well above it."""
    negative, positive = distinct < 0, distinct > 0
    if not positive.any() or not np.isin(distinct[negative], _NEGATIVE_CODES).all():
        return np.zeros(len(distinct), dtype=bool)
    measured = positive.sum() > _FEW
    far_from_zero = measured and distinct[positive][0] > _median(distinct[positive], counts[positive]) / 3
    rare = counts <= _RARE * counts.sum()
    return np.asarray((negative & (rare | measured)) | ((distinct == 0) & rare & far_from_zero))


def _before_gap(distinct: Floats, counts: Counts) -> int:
    """How many of the rising values come before a gap that sets off strays.

    In a long tail, such as troponin's, wide gaps are natural: there it takes ten widths, or one repeated value.
    """
    total = np.cumsum(counts)
    widths, gaps = distinct[:-1] - distinct[0], np.diff(distinct)
    candidates = (widths > 0) & (gaps > widths) & (total[:-1] >= (1 - _MOST_STRAYS) * total[-1])
    for last in np.flatnonzero(candidates).tolist():
        width, gap, rest = widths[last], gaps[last], slice(last + 1)
        rare = total[last] >= (1 - _RARE) * total[-1]
        if last >= _FEW:
            short_tail = distinct[last] - _median(distinct[rest], counts[rest]) <= 0.7 * width
            is_stray = (gap > 10 * width and rare) or (gap > 1.5 * width and (short_tail or counts[last + 1] >= 3))
        else:
            ended = _ends_in_a_pile(counts[rest]) or (last == 1 and gap > 5 * width)
            is_stray = rare and (distinct[rest] % 1 == 0).all() and (ended or gap > 10 * width)
        if is_stray:
            return int(last) + 1
    return len(distinct)
