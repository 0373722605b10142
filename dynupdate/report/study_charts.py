"""The study's charts. A value beyond an axis is drawn as a triangle at its edge, so one wild arm hides no other."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd
from markupsafe import Markup

from dynupdate.config.update import has_window
from dynupdate.periods import Calendar
from dynupdate.report.palette import BLUE, GREEN, GREY, HIGHLIGHT, INK, MUTED, ORANGE, PINK, RED, SKY
from dynupdate.report.plot import Axis, Plot, axis_over, notice, period_axis
from dynupdate.stats.logistic import Floats
from dynupdate.stats.metrics import z_for

ArmKey = tuple[str, int, int]
Featured = Mapping[ArmKey, str]  # one arm of each strategy, with the strategy's colour
ARM = ["strategy", "interval", "window"]
_DIFFERENCE = "Brier score minus never's, \N{MULTIPLICATION SIGN} 1,000"
_COLOURS = {
    "never": MUTED,
    "intercept": GREEN,
    "intercept-slope": SKY,
    "refit": RED,
    "closed-test": ORANGE,
    "shrunken-refit": PINK,
    "adaptive": BLUE,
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


def colours_of(strategies: Iterable[str]) -> dict[str, str]:
    """A built-in strategy has the same colour in every study. A user's own updaters take spare ones."""
    spare = cycle([INK, "#882255", "#999933", "#332288"])
    return {strategy: _COLOURS.get(strategy) or next(spare) for strategy in strategies}


def name_of(arm: ArmKey) -> str:
    return arm[0] if arm[0] == "never" else f"{arm[0]} {_sizes(arm)}"


def differences(summary: pd.DataFrame, colours: Mapping[str, str], recommended: ArmKey) -> Iterator[Markup]:
    """A panel for each strategy, with each arm's pooled difference from never and its interval."""
    columns = ["brier_difference", "brier_difference_low", "brier_difference_high"]
    rivals = summary[summary["strategy"] != "never"]
    values = 1000 * rivals[columns].to_numpy()
    across = _axis_without_outliers(values, 0, *values[:, :2].min(axis=0, initial=0))
    for strategy, rows in rivals.groupby("strategy", sort=False):
        arms, colour = list(rows[ARM].itertuples(index=False, name=None)), colours[str(strategy)]
        plot = _arm_plot(arms, across, recommended)
        for place, (mean, low, high) in enumerate(1000 * rows[columns].to_numpy()):
            plot.line([low, high], [place, place], colour)
            plot.dots([mean], [place], colour, 9)
            if not rows["among_best"].iloc[place]:
                plot.dots([mean], [place], "white", 6)
            plot.mark_beyond([mean], [place], colour)
        yield plot.svg()


def boxes(periods: pd.DataFrame, colours: Mapping[str, str]) -> Iterator[Markup]:
    """The paper's Figure 2: a panel for each strategy, with a box of each arm's per-period differences from never."""
    rivals = periods[(periods["strategy"] != "never") & periods["brier_difference"].notna()]
    across = _axis_without_outliers(1000 * rivals.groupby(ARM)["brier_difference"].agg(["min", "max"]).to_numpy(), 0)
    for strategy, rows in rivals.groupby("strategy", sort=False):
        arms = list(rows[ARM].drop_duplicates().itertuples(index=False, name=None))
        plot = _arm_plot(arms, across)
        for place, arm in enumerate(arms):
            _draw_box(plot, place, 1000 * _of(rows, arm)["brier_difference"].to_numpy(), colours[str(strategy)])
        yield plot.svg()


def running_difference(periods: pd.DataFrame, featured: Featured, calendar: Calendar) -> Markup:
    """Each period's share of the pooled difference, added up, so that a line ends at its arm's pooled difference."""
    at, totals = [calendar.parse(label) for label in periods["period"].unique()], []
    for rows in (_of(periods, arm) for arm in featured):
        totals.append((1000 * rows["brier_difference"].fillna(0) * rows["patients"] / rows["patients"].sum()).cumsum())
    plot = Plot(_DIFFERENCE, period_axis(at, calendar, most=10), axis_over(pd.concat(totals)), 820, 340)
    for values, colour in zip(totals, featured.values(), strict=True):
        plot.line(at, values, colour, 2)
    return plot.svg()


def metrics_by_period(periods: pd.DataFrame, featured: Featured, calendar: Calendar) -> Iterator[Markup]:
    at, arms = [calendar.parse(label) for label in periods["period"].unique()], [_of(periods, arm) for arm in featured]
    for column, (title, ideal) in _METRICS.items():
        series = np.array([rows[column] for rows in arms], float)
        if not np.isfinite(series).any():
            yield notice(title, "Undefined in every period", 400, 260)
            continue
        if column == "hosmer_lemeshow":
            series = np.log10(series.clip(1e-9))
            upward = _logarithmic(_axis_without_outliers(series.clip(-1, 6), 0.5, 1.5))
        else:
            upward = _axis_without_outliers(series, ideal)
        plot = Plot(title, period_axis(at, calendar, most=5), upward)
        if ideal is not None:
            plot.horizontal_guide(ideal)
        for values, colour in zip(series, featured.values(), strict=True):
            plot.line(at, values, colour, 1.5 if len(at) <= 40 else 1)
            plot.mark_beyond(at, values, colour)
        yield plot.svg()


def calibration(groups: pd.DataFrame, featured: Featured) -> Iterator[Markup]:
    arms = [_of(groups, arm) for arm in featured]
    top = min(1.1 * pd.concat(arms)[["mean_risk", "event_rate"]].to_numpy(float).max(initial=0.001), 1)
    upward = axis_over([0, top], "Observed rate", in_percent=True)
    for (arm, colour), rows in zip(featured.items(), arms, strict=True):
        if rows.empty:
            yield notice(name_of(arm), "Too few patients", 280, 270)
            continue
        plot = Plot(name_of(arm), replace(upward, label="Predicted risk"), upward, 280, 270)
        plot.guide((0, 0), (1, 1))
        plot.intervals(rows["mean_risk"], *_rate_interval(rows), colour)
        plot.line(rows["mean_risk"], rows["event_rate"], colour, 1.4, dot_size=6)
        yield plot.svg()


def cohorts(table: pd.DataFrame, calendar: Calendar) -> list[Markup]:
    table = table.assign(period=table["period"].map(calendar.parse))
    across = period_axis(list(table["period"]), calendar)
    sizes = Plot(f"Patients per {calendar.unit}", across, axis_over([0, 5, *table["patients"]]))
    rates = Plot("Event rate", across, axis_over([0, *_rate_interval(table)[1]], in_percent=True))
    for is_baseline, rows in table.groupby("baseline"):
        colour = GREY if is_baseline else BLUE
        for period, patients in zip(rows["period"], rows["patients"], strict=True):
            sizes.box((period - 0.4, period + 0.4), (0, patients), colour)
        rates.intervals(rows["period"], *_rate_interval(rows), colour)
        rates.dots(rows["period"], rows["event_rate"], colour, 5.5 if len(table) <= 60 else 3.5)
    return [sizes.svg(), rates.svg()]


def _sizes(arm: ArmKey) -> str:
    return f"{arm[1]} / {arm[2]}" if has_window(arm[0]) else f"every {arm[1]}"


def _of(table: pd.DataFrame, arm: ArmKey) -> pd.DataFrame:
    return table[(table[ARM] == list(arm)).all(axis=1)]


def _arm_plot(arms: list[ArmKey], across: Axis, highlighted: ArmKey | None = None) -> Plot:
    """A row for each arm of one strategy, the first at the top."""
    strategy, ticks = arms[0][0], [(place, _sizes(arm)) for place, arm in enumerate(arms)]
    rows = Axis(len(arms) - 0.4, -0.6, ticks, "Interval / window" if has_window(strategy) else "")
    plot = Plot(strategy, replace(across, label=_DIFFERENCE), rows, height=80 + 18 * max(len(arms), 4), left=76)
    if highlighted in arms:
        place = arms.index(highlighted)
        plot.box((across.low, across.high), (place - 0.5, place + 0.5), HIGHLIGHT)
    plot.line([0, 0], [rows.low, rows.high], INK, 1)
    return plot


def _draw_box(plot: Plot, place: int, values: Floats, colour: str) -> None:
    """Tukey's: the whiskers reach the furthest values within 1.5 box lengths, and the rest are dots."""
    first, median, third = np.quantile(values, [0.25, 0.5, 0.75])
    near = (values >= first - 1.5 * (third - first)) & (values <= third + 1.5 * (third - first))
    top, bottom = place - 0.3, place + 0.3
    plot.line([values[near].min(), first, None, third, values[near].max()], [place] * 5, colour, 1.3)
    plot.box((first, third), (top, bottom), colour, 0.25)
    plot.line([first, third, third, first, first], [top, top, bottom, bottom, top], colour, 1.3)
    plot.line([median, median], [top, bottom], INK)
    plot.dots(values[~near], np.full(len(values), place)[~near], colour, 3.5)
    plot.mark_beyond([values.min(), values.max()], [place, place], colour)


def _axis_without_outliers(values: Floats, *also: float | None) -> Axis:
    """Over all values but those far from the rest, and over each of `also`."""
    values = values[np.isfinite(values)]
    if len(values):
        first, third = np.quantile(values, [0.2, 0.8])
        reach = 2.5 * (third - first) or np.inf
        values = values[(values >= first - reach) & (values <= third + reach)]
    shown = [*values, *(value for value in also if value is not None and np.isfinite(value))]
    low, high = min(shown, default=0), max(shown, default=0)
    margin = 0.06 * (high - low) if high - low > 1e-6 else 0.1
    low, high = low - margin, high + margin
    ticks = [(place, text) for place, text in axis_over([low, high], most_steps=7.5).ticks if low <= place <= high]
    return Axis(low, high, ticks, grid=True)


def _logarithmic(axis: Axis) -> Axis:
    """For values that are logarithms to base 10: the ticks name what they stand for."""
    sizes = [size * 10.0**power for power in range(-1, 7) for size in ((1, 3) if axis.high - axis.low < 3 else (1,))]
    ticks = [(np.log10(size), f"{size:,.10g}") for size in sizes if axis.low <= np.log10(size) <= axis.high]
    return replace(axis, ticks=ticks)


def _rate_interval(rows: pd.DataFrame) -> tuple[Floats, Floats]:
    """Wilson's 95% interval."""
    n, rate = rows["patients"].where(rows["patients"] > 0).to_numpy(float), rows["event_rate"].to_numpy(float)
    z = z_for(0.95)
    centre, margin = rate + z**2 / (2 * n), z * np.sqrt(rate * (1 - rate) / n + (z / (2 * n)) ** 2)
    return (centre - margin) / (1 + z**2 / n), (centre + margin) / (1 + z**2 / n)
