"""Lines, bands and dots on two axes, as SVG from a template.

The job draws a chart every period and a report every run. Matplotlib would double the cost of both.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import ceil, floor, isfinite, log10
from typing import cast

from markupsafe import Markup

from dynupdate.report.page import number, render
from dynupdate.report.palette import BLUE, GREY, INK, RED

COLOURS = {"in_force": BLUE, "baseline": RED}
NAMES = {"in_force": "Model in force", "baseline": "Frozen baseline"}
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 18, 28, 40

Values = Iterable[float | None]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    label: str = ""

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def axis_over(values: Values, label: str = "", *, percent: bool = False) -> Axis:
    """With round ticks at both ends."""
    known = [value for value in values if value is not None and isfinite(value)] or [0.0]
    low, high = min(known), max(known)
    span = max(high - low, 1e-4 * max(abs(low), abs(high))) or 1
    power = 10.0 ** floor(log10(span / 5))
    step = next(size * power for size in (1, 2, 5, 10) if size * power * 5.5 >= span)
    first = floor(low / step + 1e-9)
    places = [index * step for index in range(first, max(ceil(high / step - 1e-9), first + 1) + 1)]
    scale = 100 if percent else 1
    digits = max(0, -floor(log10(step * scale) + 1e-9))
    texts = [f"{place:.3g}" if digits > 4 else number(place * scale, digits) + "%" * percent for place in places]
    return Axis(places[0], places[-1], list(zip(places, texts, strict=True)), label)


def tick_step(periods: int, per_year: int, most: int) -> int:
    """Periods between ticks, so that there are up to `most` and they keep step with the years."""
    step = ceil(periods / most) or 1
    return next((size for size in range(step, per_year) if per_year % size == 0), ceil(step / per_year) * per_year)


def period_axis(first: int, last: int, label: Callable[[int], str], per_year: int, most: int = 6) -> Axis:
    step = tick_step(last - first + 1, per_year, most)
    ticks = [(float(period), label(period)) for period in range(first, last + 1) if period % step == 0]
    return Axis(first - 0.6, last + 0.6, ticks or [(first, label(first))])


@dataclass
class Plot:
    title: str
    x: Axis
    y: Axis
    width: int = 400
    height: int = 260
    _shapes: list[dict[str, object]] = field(default_factory=list)
    _texts: list[dict[str, object]] = field(default_factory=list)

    def line(self, xs: Values, ys: Values, colour: str, width: float = 1.8, *, dashed: bool = False) -> None:
        """A missing value leaves a gap."""
        path, pen = "", "M"
        for x, y in zip(xs, ys, strict=True):
            if x is None or y is None:
                pen = "M"
            else:
                path, pen = f"{path}{pen}{self._place(x, y)}", "L"
        self._shapes.append(
            {"d": path, "stroke": colour, "stroke-width": width, "stroke-dasharray": "4 4" * dashed or None}
        )

    def level(self, y: float) -> None:
        self.line([self.x.low, self.x.high], [y, y], GREY, 1, dashed=True)

    def band(self, xs: Values, lows: Values, highs: Values, colour: str, opacity: float = 0.14) -> None:
        """A missing value leaves a gap, and an interval between two gaps is a bar."""
        for missing, run in groupby(zip(xs, lows, highs, strict=True), key=lambda point: None in point):
            if not missing:
                points = cast("list[tuple[float, float, float]]", list(run))
                corners = [self._place(x, a) for x, a, _ in points] + [self._place(x, b) for x, _, b in points[::-1]]
                paint = {"fill": colour} if len(points) > 1 else {"stroke": colour, "stroke-width": 8}
                self._shapes.append({"d": f"M{'L'.join(corners)}z", **paint, "opacity": opacity})

    def dots(self, xs: Values, ys: Values, colour: str, size: float = 4.5) -> None:
        path = "".join(
            f"M{self._place(x, y)}h0" for x, y in zip(xs, ys, strict=True) if x is not None and y is not None
        )
        self._shapes.append({"d": path, "stroke": colour, "stroke-width": size})

    def marks(self, xs: Iterable[float]) -> None:
        """Small triangles on the x axis."""
        path = "".join(f"M{self._place(x, self.y.low)}m-3 0l3 -6l3 6z" for x in xs)
        self._shapes.append({"d": path, "fill": INK})

    def text(self, x: float, y: float, words: str, colour: str = INK) -> None:
        """Beside a point, on the side that has more room."""
        side = -1 if self.x.share(x) > 0.6 else 1
        place = {"x": round(self._x(x) + 6 * side), "y": round(self._y(y) + 4)}
        self._texts.append(place | {"words": words, "colour": colour, "anchor": "end" if side < 0 else "start"})

    def svg(self) -> Markup:
        return Markup(
            render(
                "plot.svg",
                plot=self,
                box=(_LEFT, _TOP, self.width - _LEFT - _RIGHT, self.height - _TOP - _BOTTOM),
                x_ticks=[(round(self._x(place), 1), text) for place, text in self.x.ticks],
                y_ticks=[(round(self._y(place), 1), text) for place, text in self.y.ticks],
                shapes=self._shapes,
                texts=self._texts,
            )
        )

    def _x(self, value: float) -> float:
        return _LEFT + min(max(self.x.share(value), -9), 9) * (self.width - _LEFT - _RIGHT)

    def _y(self, value: float) -> float:
        return _TOP + (1 - min(max(self.y.share(value), -9), 9)) * (self.height - _TOP - _BOTTOM)

    def _place(self, x: float, y: float) -> str:
        return f"{self._x(x):.1f} {self._y(y):.1f}"
