"""How the level drifts: the log odds of a typical patient, as a base, a trend, a step, a swing and a season."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from dynupdate.stats.logistic import Floats, expit
from dynupdate.updating.adaptive.bank import Bank, Dynamics, advance, blend, weigh

BASE, TREND, STEP, SWING, SEASON, NEXT_SEASON = range(6)


@dataclass(frozen=True)
class Regime:
    """One account of a registry. Sizes are standard deviations in log odds; time is in years."""

    share: float  # of registries, before any data
    walk: float = 0.0  # of a year's lasting change
    trend: float = 0.0  # of the change per year
    swing: float = 0.0  # of a departure that fades
    swing_years: float = 1.0
    season: float = 0.0
    steps: float = 0.1  # a year
    step: float = 0.5


REGIMES = (
    Regime(0.45),
    Regime(0.2, walk=0.03, trend=0.08),
    Regime(0.05, walk=0.05, trend=0.25),
    Regime(0.07, walk=0.2),
    Regime(0.08, walk=0.03, swing=0.2, swing_years=0.1),
    Regime(0.05, swing=0.3, swing_years=1.0),
    Regime(0.1, walk=0.05, trend=0.04, season=0.2),
    Regime(0.003, walk=0.3, step=2.0),
)
SWITCHES = 0.08  # of regime, a year
TREND_YEARS = 12.0
SEASON_YEARS = 30.0
PASSING, PASSING_YEARS = 0.45, 1.0  # the share of steps that are undone, and how long those last
AGES = 6  # a step's age in periods is followed this far; age 0 is no step
FREAK, FREAK_SIZE = 0.005, 2.5  # the chance that a period stands alone, as when it is miscoded, and by how much

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_BIN = 0.75  # log odds


def _column(name: str) -> Floats:
    return np.repeat([float(getattr(regime, name)) for regime in REGIMES], AGES + 1)


_LOADING = np.zeros((len(REGIMES) * (AGES + 1), 6))
_LOADING[:, [BASE, STEP]] = 1
_LOADING[:, SWING], _LOADING[:, SEASON] = _column("swing"), _column("season")


def begin(mean: float, variance: float) -> Bank:
    weights = _column("share") * (np.arange(len(_LOADING)) % (AGES + 1) == 0)
    means = np.zeros(_LOADING.shape)
    means[:, BASE] = mean
    return Bank(weights / weights.sum(), means, np.tile(np.diag([variance, 1, 0, 1, 1, 1.0]), (len(means), 1, 1)))


@cache
def dynamics(years: float) -> Dynamics:
    """Trend, swing and season have variance 1 and are scaled by the regime; one that it lacks is drawn afresh."""
    age = np.arange(len(_LOADING)) % (AGES + 1)
    carry, noise = np.zeros((2, len(age), 6, 6))
    carry[:, BASE, BASE], carry[:, BASE, TREND] = 1, _column("trend") * years
    noise[:, BASE, BASE] = _column("walk") ** 2 * years
    carry[:, BASE, STEP], carry[:, STEP, STEP] = age == 1, age > 1  # a new step makes the last one permanent
    noise[:, STEP, STEP] = (age == 1) * _column("step") ** 2
    carry[:, TREND, TREND] = (_column("trend") > 0) * np.exp(-years / TREND_YEARS)
    carry[:, SWING, SWING] = (_column("swing") > 0) * np.exp(-years / _column("swing_years"))
    cos, sin = np.cos(2 * np.pi * years), np.sin(2 * np.pi * years)
    kept = (_column("season") > 0) * (years < 1) * np.exp(-years / SEASON_YEARS)
    carry[:, SEASON:, SEASON:] = kept[:, None, None] * np.array([[cos, sin], [-sin, cos]])
    for part in (TREND, SWING, SEASON, NEXT_SEASON):
        noise[:, part, part] = 1 - (carry[:, part] ** 2).sum(axis=1)
    return Dynamics(_switch(years), carry, noise)


def _switch(years: float) -> Floats:
    shares = np.array([regime.share for regime in REGIMES])
    stay = np.exp(-SWITCHES * years)
    regimes = stay * np.eye(len(shares)) + (1 - stay) * shares / shares.sum()
    standing = 1 - PASSING + PASSING * np.exp(-np.arange(AGES + 1) * years / PASSING_YEARS)
    lasts = standing[1:] / standing[:-1]
    ages = np.zeros((AGES + 1, AGES + 1))
    ages[:, 0] = [1, *(1 - lasts)]
    ages[np.arange(1, AGES + 1), np.minimum(np.arange(2, AGES + 2), AGES)] = lasts
    new = -np.expm1(-years * np.array([regime.steps for regime in REGIMES]))[:, None, None]
    within = (1 - new) * ages + new * (np.arange(AGES + 1) == 1)
    return np.asarray(np.einsum("rs,sab->rasb", regimes, within).reshape(len(_LOADING), -1))


def current(bank: Bank) -> tuple[float, float]:
    """The level's mean and variance."""
    means, variances = (
        (bank.means * _LOADING).sum(axis=1),
        np.einsum("fi,fij,fj->f", _LOADING, bank.covariances, _LOADING),
    )
    mean, variance = blend(bank.weights, means[:, None], variances[:, None, None])
    return float(mean[0]), float(variance[0, 0])


def ahead(bank: Bank, years: float, periods: int) -> Floats:
    """The level's mean and variance (columns) now and in each of the next periods (rows)."""
    path = [current(bank)]
    for _ in range(periods):
        bank = advance(bank, dynamics(years))
        path.append(current(bank))
    return np.array(path)


def shift(bank: Bank, by: float, variance: float = 0.0) -> Bank:
    means, covariances = bank.means.copy(), bank.covariances.copy()
    means[:, BASE] += by
    covariances[:, BASE, BASE] += variance
    return Bank(bank.weights, means, covariances)


def settle(bank: Bank, level: float) -> Bank:
    """At this level with nothing under way, and as unsure as before."""
    return begin(level, current(bank)[1])


def observe(bank: Bank, offset: Floats, events: float, blur: float) -> Bank:
    """Learn from patients whose log odds are `offset` plus the level, give or take a shared error of variance `blur`."""
    along = np.einsum("fij,fj->fi", bank.covariances, _LOADING)
    mean, variance = (bank.means * _LOADING).sum(axis=1), (along * _LOADING).sum(axis=1) + blur
    typical = float(bank.weights @ mean)
    evidence, after, after_variance = _posterior(
        np.append(mean, typical), np.append(variance, FREAK_SIZE**2), *_binned(offset, typical), events
    )
    gain = along / variance[:, None]
    means = bank.means + gain * (after[:-1] - mean)[:, None]
    covariances = bank.covariances - (variance - after_variance[:-1])[:, None, None] * gain[:, :, None] * gain[:, None]
    return weigh(bank, (evidence[:-1], means, covariances), evidence[-1] + np.log(FREAK))


def _binned(offset: Floats, level: float) -> tuple[Floats, Floats]:
    """Offsets and counts that stand in for the patients, so that the filters' work does not grow with the rows.

    Each bin becomes two points with its mean and variance.
    """
    offset = np.clip(offset, -30 - level, 30 - level)
    bins = ((offset - offset.min()) / _BIN).astype(np.intp)
    counts = np.bincount(bins)
    means = np.bincount(bins, offset) / np.maximum(counts, 1)
    spreads = np.sqrt(np.bincount(bins, (offset - means[bins]) ** 2) / np.maximum(counts, 1))
    filled = counts > 0
    return np.append((means - spreads)[filled], (means + spreads)[filled]), np.tile(counts[filled] / 2, 2)


def _posterior(
    mean: Floats, variance: Floats, offsets: Floats, counts: Floats, events: float
) -> tuple[Floats, Floats, Floats]:
    """Log evidence, mean and variance of the level under each Gaussian prior.

    It integrates around each mode, since with few events the mode alone overstates the risk.
    """
    mode = mean
    for _ in range(200):
        risk = expit(mode[:, None] + offsets)
        precision = (risk * (1 - risk)) @ counts + 1 / variance
        step = (events - risk @ counts - (mode - mean) / variance) / precision
        mode = mode + np.clip(step, -1, 1)
        if np.abs(step).max() < 1e-3:
            break
    levels = mode[:, None] + _NODES / np.sqrt(precision)[:, None]
    log_odds = levels[:, :, None] + offsets
    log_mass = events * levels - (np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))) @ counts
    log_mass += _NODES**2 / 2 - (levels - mean[:, None]) ** 2 / (2 * variance[:, None])
    peak = log_mass.max(axis=1)
    mass = np.exp(log_mass - peak[:, None]) * _NODE_WEIGHTS
    total = mass.sum(axis=1)
    after = (mass * levels).sum(axis=1) / total
    after_variance = (mass * (levels - after[:, None]) ** 2).sum(axis=1) / total
    return peak + np.log(total) - np.log(precision * variance) / 2, after, after_variance
