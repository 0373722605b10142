"""Two families of simulated quarterly registries whose true risks are known.

`tuning` draws a whole world at random; the adaptive updater's defaults were fitted on it. `held_out` has other
predictors and other shapes of drift, and is for testing only: change no default because of its results.

Each gives a frame with id, date, outcome, true_risk and the predictors x0, x1, ...; the baseline ends with 2009Q4.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from dynupdate.stats.logistic import Floats

BASELINE_UNTIL = "2009Q4"


def _frame(rng: np.random.Generator, cohorts: list[tuple[Floats, Floats]], baseline: int) -> pd.DataFrame:
    """From each quarter's predictors and log odds, with the predictors put in arbitrary units."""
    x, risk = np.concatenate([x for x, _ in cohorts]), expit(np.concatenate([odds for _, odds in cohorts]))
    k = x.shape[1]
    frame = pd.DataFrame((x + rng.normal(0, 3, k)) * 10 ** rng.uniform(-3, 3, k), columns=[f"x{j}" for j in range(k)])
    starts = pd.period_range(pd.Period(BASELINE_UNTIL) - baseline + 1, periods=len(cohorts)).start_time
    dates = starts.repeat([len(odds) for _, odds in cohorts]) + pd.to_timedelta(rng.integers(0, 90, len(x)), unit="D")
    frame = frame.assign(date=dates, outcome=(rng.random(len(x)) < risk).astype(int), true_risk=risk)
    return frame.rename_axis("id").reset_index()


def _level(log_odds: Floats, rate: float) -> float:
    return float(brentq(lambda level: expit(level + log_odds).mean() - rate, -15, 15))


def _path(rng: np.random.Generator, shape: str, t: Floats, size: int) -> Floats:
    """`size` courses of drift of about unit size over six years, by quarter; t = 0 is the first after the baseline."""
    at, sizes = rng.integers(-2, t[-1] - 3), rng.normal(size=size)
    if shape == "walk":
        return np.cumsum(rng.normal(0, 0.25, (len(t), size)), axis=0)
    if shape == "noise":
        return rng.normal(0, 0.35, (len(t), size))
    if shape == "steps":
        return np.cumsum(rng.normal(0, 0.7, (len(t), size)) * (rng.random((len(t), 1)) < 0.12), axis=0)
    course = {
        "line": (t if rng.random() < 0.3 else np.maximum(t + 1, 0)) / 24,
        "ramp": np.clip((t - at) / rng.integers(4, 20), 0, 1),
        "step": t >= at,
        "pulse": (t >= at) & (t < at + rng.integers(1, 8)),
        "season": 0.6 * np.sin(np.pi * t / 2 + rng.uniform(0, 7)),
        "wave": 0.6 * np.sin(2 * np.pi * t / rng.uniform(10, 40) + rng.uniform(0, 7)),
    }[shape]
    rises = rng.random() < (0.75 if shape == "pulse" else 0.4)  # crises pass; improvements in care stay
    return np.outer(course, (1 if rises else -1) * rng.uniform(0.4, 1.6) if size == 1 else sizes)


def tuning(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([1, seed])
    k, patients = rng.choice([1, 3, 5, 8, 11, 14, 14]), np.clip(rng.lognormal(np.log(450), 1.1), 50, 5000)
    baseline = rng.choice([4, 8, 12, 12])
    t = np.arange(-baseline, 24.0)
    flags = np.where(rng.random(k) < 0.5, np.exp(rng.uniform(np.log(0.01), np.log(0.5), k)), 0)
    shared, skewed, ageing = rng.uniform(-0.3, 0.7, k), rng.random(k) < 0.25, rng.normal(0, 0.2, k)

    def draw(n: int, quarter: float) -> Floats:
        x = shared * rng.normal(size=(n, 1)) + np.sqrt(1 - shared**2) * rng.normal(size=(n, k)) + ageing * quarter / 24
        return np.where(flags > 0, 2.0 * (expit(1.7 * x) < flags), np.where(skewed, np.exp(x / 2) / 0.6, x))

    typical = draw(5000, 0)
    centre, widths = typical.mean(axis=0), np.maximum(typical.std(axis=0), 0.4)
    effects = rng.standard_t(rng.choice([2, 5, 30]), k) * np.where(np.arange(k) == 0, 1, rng.random(k) < 0.85)
    if rng.random() < 0.5:  # flags and long tails are often risk factors
        effects = np.where(((flags > 0) | skewed) & (rng.random(k) < 0.85), np.abs(effects), effects)
    effects *= np.exp(rng.uniform(np.log(0.4), np.log(1.8))) / max(((typical - centre) @ effects).std(), 0.01)
    level = _level(
        (typical - centre) @ effects, np.exp(rng.uniform(np.log(0.02), np.log(0.4))) * 0.5 + rng.uniform(0.01, 0.2)
    )

    def drift(shapes: dict[str, float], size: int) -> Floats:
        paths = [_path(rng, shape, t, size) for shape, chance in shapes.items() if rng.random() < chance]
        return sum(paths, np.zeros((len(t), size)))

    lasting = {"line": 0.08, "ramp": 0.03, "step": 0.07, "walk": 0.04, "pulse": 0.015, "wave": 0.015}
    shifts = 0.55 * drift(
        {
            "line": 0.25,
            "ramp": 0.08,
            "step": 0.18,
            "steps": 0.04,
            "pulse": 0.12,
            "walk": 0.08,
            "noise": 0.06,
            "season": 0.08,
            "wave": 0.05,
        },
        1,
    )
    factors = np.exp(0.45 * drift(lasting, 1))
    changes = 0.5 * drift(lasting, k) / np.sqrt(k) / widths
    one = rng.integers(k)
    changes[:, one] += 0.45 * drift({"step": 0.08, "line": 0.03}, 1)[:, 0] / widths[one]
    early, recoding = rng.choice([0.5, 1]), np.eye(k)
    if k > 1 and rng.random() < 0.25:  # nearly collinear terms, as age and its square are
        recoding[0, 1] = rng.uniform(2, 10)
    cohorts = []
    for quarter, shift, factor, change in zip(t, shifts, factors, changes, strict=True):
        x = draw(round(patients * (early if quarter < 0 else 1)), quarter)
        cohorts.append((x @ recoding, level + shift + (x - centre) @ (factor * effects + change)))
    return _frame(rng, cohorts, baseline)


@dataclass(frozen=True)
class World:
    """Drift is a function of u, the years since the baseline (0 within it)."""

    patients: int
    rate: float
    strength: float  # the standard deviation of the log odds
    predictors: int
    shift: Callable[[float], float] = lambda u: 0
    factor: Callable[[float], float] = lambda u: 1
    strongest: Callable[[float], float] = lambda u: 1  # a factor on the largest effect alone
    turned: Callable[[float], float] = lambda u: 0  # the angle by which the effects have turned towards others
    sicker: Callable[[float], float] = lambda u: 0  # a shift in the predictors
    curved: float = 0  # a squared term that the model lacks


HELD_OUT = {
    "small, stable": World(50, 0.2, 1.0, 6),
    "small, falling": World(60, 0.35, 0.8, 4, shift=lambda u: -0.13 * u),
    "rare, stable": World(800, 0.02, 1.2, 10),
    "rare, learning curve": World(1000, 0.03, 1.0, 8, shift=lambda u: -0.7 * (1 - np.exp(-u / 1.5))),
    "large, stable": World(5000, 0.1, 1.5, 12),
    "large, turning effects": World(5000, 0.15, 1.0, 10, turned=lambda u: 0.1 * u),
    "large, staircase": World(3000, 0.08, 1.3, 9, shift=lambda u: -0.2 * (u // 1.5)),
    "common, S-curve": World(300, 0.4, 0.5, 7, shift=lambda u: -0.8 * expit(2 * (u - 3))),
    "strong, fading": World(500, 0.25, 2.2, 8, factor=lambda u: np.exp(-0.1 * u)),
    "weak, accelerating": World(400, 0.12, 0.3, 20, shift=lambda u: 0.02 * u**2),
    "wide, falling": World(600, 0.2, 1.2, 40, shift=lambda u: -0.08 * u),
    "winters": World(700, 0.12, 0.9, 8, shift=lambda u: 0.4 * (0 < u % 1 < 0.25) - 0.04 * u),
    "fading epidemic": World(500, 0.15, 1.0, 10, shift=lambda u: 0.9 * (u > 2) * np.exp(-(u - 2) / 0.8)),
    "rise and fall": World(450, 0.2, 0.9, 10, shift=lambda u: 0.2 * min(u, 6 - u)),
    "one effect cured": World(500, 0.18, 1.1, 12, strongest=lambda u: float(u < 2)),
    "one effect reversing": World(900, 0.1, 0.9, 15, strongest=lambda u: 1 - 0.3 * u),
    "new case mix, wrong form": World(450, 0.15, 1.0, 6, sicker=lambda u: 0.12 * u, curved=0.15),
    "everything at once": World(
        350,
        0.22,
        1.0,
        10,
        shift=lambda u: 0.4 * (u > 1.5),
        factor=lambda u: 1 - 0.3 * (u > 3),
        turned=lambda u: 0.08 * u,
    ),
}


def held_out(name: str, seed: int) -> pd.DataFrame:
    """Neighbouring predictors are correlated; they are normal, flags, counts and bounded scores in turn."""
    world, rng = HELD_OUT[name], np.random.default_rng([2, list(HELD_OUT).index(name), seed])
    k = world.predictors
    root = np.linalg.cholesky(0.4 ** np.abs(np.subtract.outer(np.arange(k), np.arange(k))))
    cuts = rng.uniform(0, 1.8, k)

    def draw(n: int, sicker: float) -> Floats:
        x = rng.normal(size=(n, k)) @ root.T + sicker
        return np.choose(np.arange(k) % 4, [x, x > cuts, rng.poisson(np.exp(x / 2)), expit(2 * x)])

    typical = draw(5000, 0)
    centre, widths = typical.mean(axis=0), typical.std(axis=0)
    effects, others = (rng.laplace(size=k) / widths for _ in range(2))
    effects, others = (each * world.strength / (typical @ each).std() for each in (effects, others))
    level, strongest = _level((typical - centre) @ effects, world.rate), np.abs(effects * widths).argmax()
    cohorts = []
    for quarter in range(-10, 24):
        u = max(quarter + 0.5, 0) / 4
        x = draw(rng.poisson(world.patients), world.sicker(u))
        now = world.factor(u) * (np.cos(world.turned(u)) * effects + np.sin(world.turned(u)) * others)
        now[strongest] *= world.strongest(u)
        cohorts.append((x, level + world.shift(u) + (x - centre) @ now + world.curved * (x[:, 0] ** 2 - 1)))
    return _frame(rng, cohorts, 10)
