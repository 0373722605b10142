"""A held-out family of simulated registries with event times. It is for testing only: tune nothing on it.

`registry` gives a frame with id, date, days, status, true_risk and the predictors x0, x1, ...; the baseline ends with
2009. Status is 1 for the event, 2 for a competing event and 0 for a patient last seen with neither.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from dynupdate.periods import Span
from dynupdate.stats.logistic import Floats

STEPS = 40  # of the horizon
Drift = Callable[[Floats], Floats]  # of the years since the baseline, which are 0 within it
Pace = Callable[[Floats, Floats, Floats], Floats]  # relative hazard, by share of the horizon, those years and x0


def _early(age: Floats, years: Floats, x0: Floats) -> Floats:
    return 1 + 12 * np.exp(-age / 0.06)


@dataclass(frozen=True)
class World:
    horizon: str
    patients: int  # a year
    rate: float
    pace: Pace = _early
    shift: Drift = np.zeros_like
    factor: Drift = np.ones_like  # on all effects
    by_calendar: bool = False  # the drift reaches everyone under follow-up
    lost: float = 0.0  # a typical patient's hazard over the horizon; the sickest are lost sooner
    competing: float = 0.0  # likewise, for everyone
    period: str = "quarter"
    predictors: int = 6


WORLDS = {
    "small, stable": World("1 year", 240, 0.25),
    "large, stable, late events": World("1 year", 16_000, 0.1, pace=lambda a, u, x: 0.1 + a**2),
    "large, events brought forward": World(
        "1 year", 12_000, 0.12, pace=lambda a, u, x: np.exp(-a * (1 + 1.5 * (u > 2)))
    ),
    "surgery gets safer, deaths come later": World(
        "1 year", 2400, 0.15, pace=lambda a, u, x: 1 + 15 * np.exp(-a / 0.05 - u / 3)
    ),
    "one predictor acts early": World(
        "1 year", 6000, 0.15, pace=lambda a, u, x: np.exp((0.8 * x - 1) * (2 * a - 1)), shift=lambda u: -0.08 * u
    ),
    "a hump, and a rise": World(
        "1 year", 1600, 0.2, pace=lambda a, u, x: 0.2 + a * np.exp(-5 * a) * 14, shift=lambda u: 0.5 * (u > 2.5)
    ),
    "winters for everyone": World(
        "1 year",
        4000,
        0.2,
        pace=lambda a, u, x: 1.0 + 0 * a,
        shift=lambda u: 0.3 * np.cos(2 * np.pi * u),
        by_calendar=True,
    ),
    "an epidemic": World(
        "1 year", 3000, 0.12, shift=lambda u: 0.9 * (u > 2) * np.exp(-np.abs(u - 2) / 0.8), by_calendar=True
    ),
    "a new drug, 30% lost": World(
        "1 year", 2000, 0.35, shift=lambda u: -0.8 * expit(4 * (u - 3)), by_calendar=True, lost=0.4
    ),
    "rare, falling, competing events": World("1 year", 4000, 0.03, shift=lambda u: -0.12 * u, competing=0.2),
    "monthly, six months, staircase": World("6 months", 3600, 0.1, shift=lambda u: -0.25 * (u // 2), period="month"),
    "30 days, rise and fall": World("30 days", 3000, 0.06, shift=lambda u: 0.2 * np.minimum(u, 6 - u)),
    "two years, fading effects": World(
        "2 years", 2000, 0.3, factor=lambda u: np.exp(-0.1 * u), lost=0.15, predictors=20
    ),
    "three years, a fall that stops": World("3 years", 1600, 0.4, shift=lambda u: -0.24 * np.minimum(u, 3), lost=0.2),
    "yearly, five years, falling": World(
        "5 years", 2000, 0.5, shift=lambda u: -0.06 * u, period="year", competing=0.15
    ),
}


def registry(name: str, seed: int) -> pd.DataFrame:
    world, rng = WORLDS[name], np.random.default_rng([3, list(WORLDS).index(name), seed])
    horizon, k = Span.parse(world.horizon), world.predictors
    years = 5 + round(horizon.mean_days / 365.25)
    n, end = world.patients * (3 + years), np.datetime64(f"{2010 + years}-01-01")
    dates = np.sort(end - 1 - rng.integers(0, (end - np.datetime64("2007-01-01")).astype(int), n))
    x = 0.4 * rng.normal(size=(n, 1)) + rng.normal(size=(n, k))
    x[:, 1::3] = x[:, 1::3] > 0.7
    score = (x - x.mean(axis=0)) @ rng.laplace(size=k)
    score = (score / score.std())[:, None]
    ages, length = (np.arange(STEPS) + 0.5) / STEPS, horizon.days_from(dates)
    arrived = (dates - np.datetime64("2010-01-01")).astype(float)[:, None] / 365.25
    acting = np.maximum(arrived + (ages * horizon.mean_days / 365.25 if world.by_calendar else 0), 0)
    pace = world.pace(ages, np.maximum(arrived, 0), x[:, :1]) * np.ones((n, 1))
    log_odds = logit(world.rate) + world.shift(acting) + world.factor(acting) * score
    hazard = np.cumsum(np.logaddexp(0, log_odds) * pace / pace.sum(axis=1, keepdims=True), axis=1)
    event = ((hazard < rng.exponential(size=(n, 1))).sum(axis=1) + rng.random(n)) / STEPS
    loss = rng.exponential(size=n) / (1e-9 + world.lost * np.exp(0.4 * score[:, 0]))
    rival = rng.exponential(size=n) / (1e-9 + world.competing)
    times = np.array([np.minimum(loss, 1.1), np.where(event < 1, event, np.inf), rival])
    risk = np.diff(-np.expm1(-hazard), prepend=0) @ np.exp(-world.competing * ages)
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(k)])
    frame = frame.assign(date=dates, days=np.ceil(times.min(axis=0) * length), status=times.argmin(axis=0))
    return frame.assign(true_risk=risk).rename_axis("id").reset_index()
