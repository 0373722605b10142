"""Learns the knots, bounds, centre or scale of a function of `x`, and writes the call out with them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dynupdate.model.limits import rounded_outwards
from dynupdate.stats.logistic import Floats

_HEAP = 0.05  # the share of patients with one value from which rms treats it apart


class NothingToLearnFrom(ValueError):
    pass


def _learnt(x: Floats, statistic: Callable[[Floats], Any]) -> Any:
    if len(x) == 0:
        raise NothingToLearnFrom(
            "its knots, bounds, centre or scale are not given, and there are no rows of its own to learn them from; "
            "write them out, as in `scale(age, 54, 12)` or `rcs(age, knots=[40, 55, 70])`"
        )
    if x.min() == x.max():
        raise ValueError("it does not vary in the baseline; write its constants out")
    return np.vectorize(lambda value: float(f"{value:.6g}"), otypes=[float])(statistic(x))


def _count(number: float, least: int) -> int:
    if not least <= number <= 30 or number != int(number):
        raise ValueError(f"its size must be a whole number from {least} to 30")
    return int(number)


def _increasing(knots: Sequence[float], least: int) -> list[float]:
    if len(knots) < least or not (np.diff(knots) > 0).all():
        raise ValueError("its knots must all differ and increase; ask for fewer, or give `knots=[...]`")
    return [float(knot) for knot in knots]


def _center(x: Floats, center: float | None = None) -> str:
    return f"center(x, {_learnt(x, np.mean) if center is None else center})"


def _moments(x: Floats, center: float | None, scale: float | None) -> tuple[float, float]:
    return (
        _learnt(x, np.mean) if center is None else center,
        _learnt(x, lambda x: x.std(ddof=1)) if scale is None else scale,
    )


def _scale(x: Floats, center: float | None = None, scale: float | None = None) -> str:
    return "scale(x, {}, {})".format(*_moments(x, center, scale))


def _poly(x: Floats, degree: float, center: float | None = None, scale: float | None = None) -> str:
    return "poly(x, {}, center={}, scale={})".format(_count(degree, 1), *_moments(x, center, scale))


def rounded_range(x: Floats, share: float) -> tuple[float, float]:
    """The range, each end widened by up to `share` of it."""
    low, high = _learnt(x, lambda x: [x.min(), x.max()])
    return rounded_outwards(low, high, share * (high - low))


def _bs(x: Floats, df: float = 0, knots: Any = None, degree: float = 3, bounds: Any = None) -> str:
    degree = _count(degree, 1)
    if knots is None:
        inner = np.linspace(0, 1, _count(df or degree, degree) - degree + 2)[1:-1]
        inside = x if bounds is None else x[(x >= bounds[0]) & (x <= bounds[1])]
        knots = _learnt(inside, lambda x: np.quantile(x, inner))
    low, high = bounds or rounded_range(x, 1)  # they change the basis but not the curves that it spans
    low, *knots, high = _increasing([low, *knots, high], 2)
    return f"bs(x, knots={knots}, bounds={[low, high]}, degree={degree})"


def _rcs(x: Floats, knots: Any = 5) -> str:
    if not isinstance(knots, list):
        count = _count(knots, 3)
        knots = np.unique(_learnt(x, lambda x: _harrells_knots(x, count)))
        if len(knots) < 3:
            raise ValueError("it has too few different values for a spline; use it as it is, or as a category")
    return f"rcs(x, knots={_increasing(knots, 3)})"


def _harrells_knots(x: Floats, count: int) -> Floats:
    """Where R's rms puts the knots. Some may coincide."""
    distinct, counts = np.unique(x, return_counts=True)
    if len(distinct) - 2 <= count:
        return np.asarray(distinct[1:-1])
    outer = 0.1 if count == 3 else 0.05 if count <= 6 else 0.025
    # A heap at one end, such as the zeros of a dose, gets one knot beside it; the others spread over the rest.
    heaped = counts / len(x) >= _HEAP
    first = [distinct[1]] if heaped[0] and not heaped[1:-1].any() else []
    last = [distinct[-2]] if heaped[-1] and not heaped[1:-1].any() else []
    rest = np.sort(x[(x > max(first, default=-np.inf)) & (x < min(last, default=np.inf))])
    count -= len(first) + len(last)
    knots = np.quantile(rest, np.linspace(outer if count > 2 else 0.5, 1 - outer, count))
    if len(set(knots)) < min(count, 3):
        knots = np.quantile(rest, np.linspace(outer, 1 - outer, 2 * count))
    if 5 <= len(rest) < 100 and count > 1:  # five patients stay beyond each outer knot
        knots[0], knots[count - 1] = knots[0] if first else rest[4], knots[count - 1] if last else rest[-5]
    return np.array([*first, *knots, *last])


def _natural(x: Floats, df: float = 3, knots: Any = None, bounds: Any = None) -> str:
    """A natural spline like R's `ns`, except that its outer knots are round numbers just beyond the range."""
    if knots is None:
        inside = x if bounds is None else x[(x >= bounds[0]) & (x <= bounds[1])]
        knots = _learnt(inside, lambda x: np.quantile(x, np.linspace(0, 1, _count(df, 2) + 1)[1:-1]))
    low, high = bounds or rounded_range(x, 0.2)
    return _rcs(x, [low, *knots, high])


LEARNERS: dict[str, Callable[..., str]] = {
    "center": _center,
    "scale": _scale,
    "poly": _poly,
    "bs": _bs,
    "rcs": _rcs,
    "cr": _natural,
    "ns": _natural,
}
