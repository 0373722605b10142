"""When, within the horizon, events come: logit P(by time t | event) = a(t) + slope x the log odds of the event."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dynupdate.periods import Span
from dynupdate.scoring.model import Model
from dynupdate.stats.logistic import Floats, Prior, expit, fit, logit
from dynupdate.update.target import Rows
from dynupdate.update.timeline import TIMING_YEARS, Timeline

_FEWEST_EVENTS = 10
_MOST_EVENTS = 20_000  # more add nothing
_SLOPE_SD = 0.5
_GRID = np.linspace(0, 1, 33) ** 2  # finest just after arrival, where events often crowd


@dataclass(frozen=True, repr=False, eq=False)
class Timing:
    """Of the events in recent matured periods."""

    times: Floats  # as shares of the horizon
    log_odds: Floats
    weights: Floats

    @classmethod
    def learn(cls, timeline: Timeline, period: int, model: Model) -> "Timing | None":
        """From the years up to `period`. None if they have too few events, or no times."""
        recent = timeline.between(period - TIMING_YEARS * timeline.calendar.per_year + 1, period)
        total = sum(rows.events for rows in recent)
        if not timeline.target.timed or total < _FEWEST_EVENTS:
            return None
        events = [(r.event_time[r.y == 1], r.x[r.y == 1] @ model.vector, r.weight[r.y == 1]) for r in recent]
        times, log_odds, weights = (np.concatenate(column) for column in zip(*events, strict=True))
        some = np.lexsort((log_odds, times))[:: 1 + total // _MOST_EVENTS]
        return cls(times[some], log_odds[some], weights[some])

    @cached_property
    def slope(self) -> float:
        """Common to the three quartiles of time, whose rows overlap and so count for half."""
        cuts = np.quantile(self.times, [0.25, 0.5, 0.75])
        x = np.column_stack([np.repeat(np.eye(3), len(self.times), axis=0), np.tile(self.log_odds, 3)])
        y = (self.times <= cuts[:, None]).ravel().astype(np.float64)
        prior = Prior(np.zeros(4), np.diag([0.01, 0.01, 0.01, _SLOPE_SD**-2]))
        return float(fit(x, y, prior=prior, weights=np.tile(self.weights / 2, 3)).coefficients[3])

    def intercepts(self, times: Floats) -> Floats:
        """a(t), which never falls with t. Half an event on each side keeps it finite."""
        shares = ((self.times <= times[:, None] + 1e-9) @ self.weights + 0.5) / (self.weights.sum() + 1)
        offsets = self.slope * self.log_odds
        a = logit(shares) - offsets.mean()
        for _ in range(6):
            a = a + logit(shares) - logit(np.average(expit(a[:, None] + offsets), axis=1, weights=self.weights))
        return np.asarray(np.maximum.accumulate(a))

    @cached_property
    def _on_grid(self) -> Floats:
        return expit(self.intercepts(_GRID))

    def share_so_far(self, rows: Rows, log_odds: Floats) -> Floats:
        """Of each patient's risk, the part that falls within the time for which they have been followed."""
        shares = expit(logit(np.interp(rows.elapsed, _GRID, self._on_grid)) + self.slope * log_odds)
        return np.where(rows.elapsed >= 1, 1, shares)


def with_earlier_horizons(model: Model, horizons: Sequence[str], timeline: Timeline, period: int) -> Model:
    """The model with its risks by these times too. While too few events show their timing, it stays as it is."""
    if not horizons:
        return replace(model, earlier=(), timing_slope=0.0)
    if (timing := Timing.learn(timeline, period, model)) is None:
        return model
    spans = sorted({Span.parse(text): text for text in horizons}.items(), key=lambda each: each[0].mean_days)
    # Event times are whole days, as shares of a horizon whose length varies by a day or two.
    times = np.array([(span.mean_days + 0.5) / timeline.target.horizon.mean_days for span, _ in spans])
    columns = [risk_column(text) for _, text in spans]
    earlier = tuple(zip(columns, timing.intercepts(times).tolist(), strict=True))
    return replace(model, earlier=earlier, timing_slope=timing.slope)


def risk_column(horizon: str) -> str:
    return "risk_" + re.sub(r"(?<=\d) *(?=[a-z])", "_", horizon.strip().lower())
