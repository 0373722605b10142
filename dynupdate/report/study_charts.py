"""The study's charts. A value beyond an axis is drawn as a triangle at its edge, so one wild arm hides no other."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, StrMethodFormatter

from dynupdate.report import palette
from dynupdate.report.figures import HALF, SQUARE, WIDE, canvas, period_axis, say_empty, to_svg
from dynupdate.report.palette import INK, MUTED
from dynupdate.stats.intervals import z_for
from dynupdate.stats.logistic import Floats
from dynupdate.update.strategies import STRATEGIES

ArmKey = tuple[str, int, int]
ARM = ["strategy", "interval", "window"]
_DIFFERENCE = "Brier score minus never's, \N{MULTIPLICATION SIGN} 1,000"
_COLOURS = {
    "never": MUTED,
    "intercept": palette.GREEN,
    "intercept-slope": palette.SKY,
    "refit": palette.RED,
    "closed-test": palette.ORANGE,
    "shrunken-refit": palette.PINK,
    "adaptive": palette.BLUE,
}
# Each metric's title, and its value for a perfectly calibrated model.
_METRICS = {
    "brier": ("Brier score", None),
    "auc": ("AUC", None),
    "calibration_intercept": ("Calibration intercept", 0),
    "calibration_slope": ("Calibration slope", 1),
    "calibration_in_the_large": ("Calibration in the large", 0),
    "hosmer_lemeshow": ("Hosmer\N{EN DASH}Lemeshow (log scale)", None),
}


def colour_of(strategy: str) -> str:
    return _COLOURS.get(strategy, INK)


def name_of(arm: ArmKey) -> str:
    return arm[0] if arm[0] == "never" else f"{arm[0]} {_sizes(arm)}"


def differences(summary: pd.DataFrame, recommended: ArmKey) -> list[Markup]:
    """A panel for each strategy, with each arm's pooled difference from never and its interval."""
    columns = ["brier_difference", "brier_difference_low", "brier_difference_high"]
    rivals = summary[summary["strategy"] != "never"]
    values = 1000 * rivals[columns].to_numpy()
    low, high = _limits(values, 0, *values[:, :2].min(axis=0, initial=0))
    panels = []
    for strategy, rows in rivals.groupby("strategy", sort=False):
        arms, colour = list(_arms(rows)), colour_of(str(strategy))
        with canvas(_size_for(len(arms))) as figure:
            axes = _arm_axes(figure.subplots(), list(arms), low, high)
            mean, start, end = 1000 * rows[columns].to_numpy().T
            places, inside = np.arange(len(arms)), (mean >= low) & (mean <= high)
            axes.hlines(places, start, end, colour, linewidth=1.3)
            fills = np.where(rows["among_best"], colour, "white")
            axes.scatter(mean[inside], places[inside], 26, fills[inside], edgecolors=colour, zorder=3)
            _mark_beyond(axes, mean, places, colour, across=True)
            if recommended in arms:
                place = arms.index(recommended)
                axes.axhspan(place - 0.5, place + 0.5, color="#e8f2f9", zorder=0)
            panels.append(to_svg(figure, f"Difference from never for each arm of {strategy}"))
    return panels


def boxes(periods: pd.DataFrame) -> list[Markup]:
    """The paper's Figure 2: a panel for each strategy, with a box of each arm's per-period differences from never."""
    rivals = periods[(periods["strategy"] != "never") & (periods["patients"] > 0)]
    extremes = 1000 * rivals.groupby(ARM)["brier_difference"].agg(["min", "max"]).to_numpy()
    low, high = _limits(extremes, 0)
    panels = []
    for strategy, rows in rivals.groupby("strategy", sort=False):
        colour = colour_of(str(strategy))
        values = [1000 * each.to_numpy() for _, each in rows.groupby(ARM, sort=False)["brier_difference"]]
        with canvas(_size_for(len(values))) as figure:
            axes, line = figure.subplots(), {"color": colour, "linewidth": 1}
            axes.boxplot(
                values,
                orientation="horizontal",
                positions=range(len(values)),
                widths=0.6,
                showcaps=False,
                patch_artist=True,
                boxprops={"facecolor": (colour, 0.25), "edgecolor": colour},
                whiskerprops=line,
                medianprops=line | {"color": INK, "linewidth": 1.3},
                flierprops={"markersize": 2.5, "markerfacecolor": colour, "markeredgewidth": 0},
            )
            _arm_axes(axes, list(_arms(rows)), low, high)
            for place, each in enumerate(values):
                _mark_beyond(axes, np.array([each.min(), each.max()]), np.full(2, place), colour, across=True)
            panels.append(to_svg(figure, f"Box plots of per-period differences from never for {strategy}"))
    return panels


def running_difference(periods: pd.DataFrame, featured: Sequence[ArmKey]) -> Markup:
    """Each period's share of the pooled difference, added up, so that a line ends at its arm's pooled difference."""
    with canvas(WIDE) as figure:
        axes = figure.subplots()
        for arm in featured:
            rows = _of(periods, arm)
            shares = 1000 * rows["brier_difference"].fillna(0) * rows["patients"] / rows["patients"].sum()
            axes.plot(shares.cumsum().to_numpy(), color=colour_of(arm[0]), marker="o" if len(rows) < 3 else "")
        period_axis(axes, list(rows["period"]), 10)
        axes.set_ylabel(_DIFFERENCE)
        return to_svg(figure, "The difference from never as it builds up over the periods")


def metrics_by_period(periods: pd.DataFrame, featured: Sequence[ArmKey]) -> list[Markup]:
    panels, arms = [], [_of(periods, arm) for arm in featured]
    for column, (title, ideal) in _METRICS.items():
        series = np.array([rows[column] for rows in arms])
        with canvas(HALF) as figure:
            axes, places = figure.subplots(), np.arange(series.shape[1])
            axes.set_title(title)
            if np.isfinite(series).any():
                _scale(axes, series, ideal, logarithmic=column == "hosmer_lemeshow")
                for arm, values in zip(featured, series, strict=True):
                    known = np.pad(np.isfinite(values), 1)
                    alone = list(np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:]))  # a line would not show them
                    width = 1.1 if len(places) <= 40 else 0.7
                    axes.plot(values, ".-", color=colour_of(arm[0]), linewidth=width, markevery=alone)
                    _mark_beyond(axes, values, places, colour_of(arm[0]), across=False)
                period_axis(axes, list(arms[0]["period"]), 4)
            else:
                say_empty(axes, "Undefined in every period")
            panels.append(to_svg(figure, f"{title} by period"))
    return panels


def calibration(groups: pd.DataFrame, featured: Sequence[ArmKey]) -> list[Markup]:
    arms = [_of(groups, arm) for arm in featured]
    top = min(1.25 * pd.concat(arms)[["mean_risk", "event_rate"]].to_numpy(float).max(initial=0.001), 1)
    panels = []
    for arm, rows in zip(featured, arms, strict=True):
        with canvas((SQUARE[0] * 0.72, SQUARE[1] * 0.72)) as figure:
            axes, colour = figure.subplots(), colour_of(arm[0])
            axes.set_title(name_of(arm))
            if len(rows):
                axes.plot([0, top], [0, top], color=INK, linewidth=0.7, linestyle=(0, (4, 3)))
                axes.vlines(rows["mean_risk"], *_rate_interval(rows), colour, linewidth=1)
                axes.plot(rows["mean_risk"], rows["event_rate"], "o-", color=colour, linewidth=1, markersize=3.5)
                axes.set(xlim=(0, top), ylim=(0, top), xlabel="Predicted risk", ylabel="Observed rate")
                for axis in (axes.xaxis, axes.yaxis):
                    _percent(axis)
            else:
                say_empty(axes, "Too few patients")
            panels.append(to_svg(figure, f"Calibration of {name_of(arm)}"))
    return panels


def cohorts(table: pd.DataFrame, unit: str) -> list[Markup]:
    places, colours = np.arange(len(table)), ["#a9b1bd" if early else palette.BLUE for early in table["baseline"]]
    with canvas(HALF) as figure:
        axes = figure.subplots()
        axes.bar(places, table["patients"], 0.8 if len(table) <= 60 else 1, color=colours)
        axes.set_title(f"Patients per {unit}")
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        period_axis(axes, list(table["period"]), 4)
        sizes = to_svg(figure, f"Patients per {unit}")
    with canvas(HALF) as figure:
        axes = figure.subplots()
        axes.vlines(places, *_rate_interval(table), colours, linewidth=0.8, alpha=0.45)
        axes.scatter(places, table["event_rate"], 10 if len(table) <= 60 else 4, colours, zorder=3, clip_on=False)
        axes.set(ylim=(0, min(axes.get_ylim()[1], 1)))
        axes.set_title("Event rate")
        _percent(axes.yaxis)
        period_axis(axes, list(table["period"]), 4)
        return [sizes, to_svg(figure, f"Event rate per {unit}")]


def _sizes(arm: ArmKey) -> str:
    return f"{arm[1]} / {arm[2]}" if STRATEGIES[arm[0]].windowed else f"every {arm[1]}"


def _arms(rows: pd.DataFrame) -> Iterator[ArmKey]:
    return rows[ARM].drop_duplicates().itertuples(index=False, name=None)


def _of(table: pd.DataFrame, arm: ArmKey) -> pd.DataFrame:
    return table[(table[ARM] == list(arm)).all(axis=1)]


def _size_for(arms: int) -> tuple[float, float]:
    return HALF[0], 0.9 + 0.17 * max(arms, 3)


def _arm_axes(axes: Axes, arms: list[ArmKey], low: float, high: float) -> Axes:
    axes.set_title(arms[0][0])
    axes.set_yticks(range(len(arms)), [_sizes(arm) for arm in arms])
    axes.set(xlim=(low, high), ylim=(len(arms) - 0.4, -0.6), xlabel=_DIFFERENCE)
    if STRATEGIES[arms[0][0]].windowed:
        axes.set_ylabel("Interval / window")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(False)
    axes.grid(axis="x")
    axes.axvline(0, color=INK, linewidth=0.8)
    return axes


def _scale(axes: Axes, values: Floats, ideal: float | None, *, logarithmic: bool) -> None:
    if logarithmic:
        low, high = _limits(np.log10(values.clip(0.1, 1e6)), 0.5, 1.5)
        axes.set(yscale="log", ylim=(10**low, 10**high))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high - low < 3 else (1,)))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axes.minorticks_off()
    elif ideal is None:
        axes.set_ylim(max((limits := _limits(values))[0], 0), limits[1])
    else:
        axes.set_ylim(*_limits(values, ideal))
        axes.axhline(ideal, color=INK, linewidth=0.7, linestyle=(0, (4, 3)))


def _limits(values: Floats, *also: float) -> tuple[float, float]:
    """A range for all values but those far from the rest, and for each of `also`."""
    values = values[np.isfinite(values)]
    if len(values):
        first, third = np.quantile(values, [0.2, 0.8])
        reach = 2.5 * (third - first) or np.inf
        values = values[(values >= first - reach) & (values <= third + reach)]
    shown = [*values, *(value for value in also if np.isfinite(value))]
    low, high = min(shown, default=0), max(shown, default=0)
    margin = 0.06 * (high - low) if high - low > 1e-6 else 0.1
    return low - margin, high + margin


def _mark_beyond(axes: Axes, values: Floats, places: Any, colour: str, *, across: bool) -> None:
    low, high = axes.get_xlim() if across else axes.get_ylim()
    for beyond, edge, marker in zip((values < low, values > high), (low, high), "<>" if across else "v^", strict=True):
        if beyond.any():
            point = np.full(beyond.sum(), edge), places[beyond]
            axes.plot(*(point if across else point[::-1]), marker, color=colour, markersize=4, clip_on=False)


def _rate_interval(rows: pd.DataFrame) -> tuple[Floats, Floats]:
    """Wilson's 95% interval."""
    n, rate = rows["patients"].where(rows["patients"] > 0).to_numpy(float), rows["event_rate"].to_numpy(float)
    z = z_for(0.95)
    centre, margin = rate + z**2 / (2 * n), z * np.sqrt(rate * (1 - rate) / n + (z / (2 * n)) ** 2)
    return (centre - margin) / (1 + z**2 / n), (centre + margin) / (1 + z**2 / n)


def _percent(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
