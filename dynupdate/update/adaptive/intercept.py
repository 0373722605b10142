"""How the intercept drifts: the log odds of a typical patient, as a base, a trend, a step, a swing and a season.

There is one filter for each candidate and each phase of the latest step: none, or a rise or a fall of some age.
The priors are written for an event that is a harm; for a benefit, every mean has the other sign.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from dynupdate.stats.logistic import Floats
from dynupdate.update.adaptive.bank import Bank, Dynamics, advance, outer, weigh
from dynupdate.update.adaptive.evidence import intercept_posteriors

BASE, TREND, STEP, SWING, SEASON, NEXT_SEASON = range(6)


@dataclass(frozen=True)
class InterceptModel:
    """One candidate model of a registry's drift. Sizes are standard deviations in log odds; time is in years."""

    share: float  # of registries, before any data
    walk: float = 0.0  # of a year's lasting change
    trend: float = 0.0  # of the change per year
    swing: float = 0.0  # of a departure that fades
    swing_years: float = 1.0
    season: float = 0.0
    steps: float = 0.06  # how many a year
    step_factor: float = 1.0


CANDIDATES = (
    InterceptModel(0.48, steps=0.03),  # still
    InterceptModel(0.19, walk=0.025, trend=0.07, steps=0.045),  # steady progress
    InterceptModel(0.06, walk=0.045, trend=0.12),  # fast progress
    InterceptModel(0.08, walk=0.25, steps=0.08),  # restless
    InterceptModel(0.04, walk=0.03, swing=0.18, swing_years=0.07),  # noisy from period to period
    InterceptModel(0.08, walk=0.02, swing=0.25, swing_years=1.5, steps=0.2),  # eventful
    InterceptModel(0.07, walk=0.04, trend=0.035, season=0.2),  # seasonal
    InterceptModel(0.002, walk=0.3, step_factor=4.0),  # the outcome is redefined
)
SWITCHES = 0.02  # of candidate, a year
ADOPTION_SWITCHES, ADOPTION_STEPS = 4.0, 5.0  # years' worth of each that come at once when a model goes into use
TREND_YEARS, SEASON_YEARS = 15.0, 30.0  # how long each stays the same
FALLING = 0.5  # the mean trend, in standard deviations: care tends to improve

# Rises, then falls. A rise is more often a crisis that passes, and a fall a better treatment that stays.
STEP_SHARES, STEP_MEANS, STEP_SPREAD = np.array([0.35, 0.65]), np.array([0.5, -0.45]), 0.35
PASSING, PASSING_YEARS = np.array([0.62, 0.05]), 1.0
ROLL_OUT, ROLL_OUT_SPREAD = -0.15, 0.2  # how much further a fall goes in its second quarter, as a treatment spreads
AGES = 7  # a step is followed for this many quarters, or longer periods; then it has lasted

OUTLIER, OUTLIER_SIZE = 0.005, 2.5  # the chance that a period stands alone, as when it is miscoded, and by how much

_PHASES = 1 + 2 * AGES
_AGE = np.tile(np.r_[0, 1 : AGES + 1, 1 : AGES + 1], len(CANDIDATES))  # by filter; 0 is no step
_FALL = np.tile(np.arange(_PHASES) > AGES, len(CANDIDATES)).astype(int)


def _by_filter(name: str) -> Floats:
    return np.repeat([float(getattr(candidate, name)) for candidate in CANDIDATES], _PHASES)


LOADING = np.zeros((len(_AGE), 6))
LOADING[:, [BASE, STEP]] = 1
LOADING[:, SWING], LOADING[:, SEASON] = _by_filter("swing"), _by_filter("season")


def begin(mean: float, variance: float, benefit: bool) -> Bank:
    weights, means = _by_filter("share") * (_AGE == 0), np.zeros(LOADING.shape)
    means[:, BASE], means[:, TREND] = mean, FALLING if benefit else -FALLING
    return Bank(weights / weights.sum(), means, np.tile(np.diag([variance, 1, 0, 1, 1, 1.0]), (len(means), 1, 1)))


@cache
def dynamics(years: float, benefit: bool, adoption: bool = False) -> Dynamics:
    """Trend, swing and season have variance 1 and are scaled by the candidate; one that it lacks is drawn afresh."""
    carry, noise = np.zeros((2, len(_AGE), 6, 6))
    push, new = np.zeros(LOADING.shape), (_AGE == 1) * _by_filter("step_factor")
    carry[:, BASE, BASE], carry[:, BASE, TREND] = 1, _by_filter("trend") * years
    noise[:, BASE, BASE] = _by_filter("walk") ** 2 * years
    carry[:, BASE, STEP], carry[:, STEP, STEP] = _AGE == 1, _AGE > 1  # a new step makes the last one permanent
    push[:, STEP], noise[:, STEP, STEP] = new * STEP_MEANS[_FALL], (new * STEP_SPREAD) ** 2
    rolling = (_AGE == 2) * _FALL * min(4 * years, 1)
    push[:, STEP] += rolling * ROLL_OUT
    noise[:, STEP, STEP] += rolling * ROLL_OUT_SPREAD**2
    carry[:, TREND, TREND] = (_by_filter("trend") > 0) * np.exp(-years / TREND_YEARS)
    push[:, TREND] = -FALLING * (1 - carry[:, TREND, TREND])
    carry[:, SWING, SWING] = (_by_filter("swing") > 0) * np.exp(-years / _by_filter("swing_years"))
    cos, sin = np.cos(2 * np.pi * years), np.sin(2 * np.pi * years)
    kept = (_by_filter("season") > 0) * (years < 1) * np.exp(-years / SEASON_YEARS)
    carry[:, SEASON:, SEASON:] = kept[:, None, None] * np.array([[cos, sin], [-sin, cos]])
    for part in (TREND, SWING, SEASON, NEXT_SEASON):
        noise[:, part, part] = 1 - (carry[:, part] ** 2).sum(axis=1)
    return Dynamics(_switch(years, adoption), carry, noise, -push if benefit else push)


def _switch(years: float, adoption: bool) -> Floats:
    shares, steps = _by_filter("share")[::_PHASES], _by_filter("steps")[::_PHASES]
    stay = np.exp(-SWITCHES * (years + adoption * ADOPTION_SWITCHES))
    candidates = stay * np.eye(len(shares)) + (1 - stay) * shares / shares.sum()
    new = -np.expm1(-steps * (years + adoption * ADOPTION_STEPS))[:, None, None]
    phases = (1 - new) * _ageing(years) + new * ((_AGE == 1) * STEP_SHARES[_FALL])[:_PHASES]
    return np.asarray(np.einsum("rs,sab->rasb", candidates, phases).reshape(len(_AGE), -1))


def _ageing(years: float) -> Floats:
    """The chance of going from one phase to another with no new step. A month has a third of the chance to age."""
    stride = max(years, 0.25)
    ages = np.append(0, years + stride * np.arange(AGES - 1))
    pace = np.append(1, np.full(AGES - 2, years / stride))
    chances = np.eye(_PHASES)
    for first, passing in zip((1, 1 + AGES), PASSING, strict=True):
        standing = 1 - passing + passing * np.exp(-((ages / PASSING_YEARS) ** 2))
        lasts, young = (standing[1:] / standing[:-1]) ** pace, np.arange(first, first + AGES - 1)
        chances[young, 0], chances[young, young], chances[young, young + 1] = (
            1 - lasts,
            lasts * (1 - pace),
            lasts * pace,
        )
    return chances


def _each(bank: Bank, loading: Floats) -> tuple[Floats, Floats, Floats]:
    """Each filter's mean and variance of `loading` times its state, and the covariance of that with the state."""
    along = np.einsum("fij,fj->fi", bank.covariances, loading)
    return (bank.means * loading).sum(axis=1), (along * loading).sum(axis=1), along


def current(bank: Bank) -> tuple[float, float]:
    """The intercept's mean and variance."""
    means, variances, _ = _each(bank, LOADING)
    mean = float(bank.weights @ means)
    return mean, float(bank.weights @ (variances + (means - mean) ** 2))


def ahead(bank: Bank, dynamics: Dynamics, periods: int, trend_share: float = 1.0) -> Floats:
    """The intercept's mean and variance (columns) now and in each of the next periods (rows).

    The mean takes only `trend_share` of what the trend and the steps to come would add; the rest widens the variance.
    """
    path = _path(bank, dynamics, periods)
    if trend_share < 1:
        carry = dynamics.carry.copy()
        carry[:, BASE, TREND] = 0
        withheld = (1 - trend_share) * (path - _path(bank, replace(dynamics, carry=carry, push=0.0), periods))[:, 0]
        path += np.column_stack([-withheld, withheld**2])
    return path


def _path(bank: Bank, dynamics: Dynamics, periods: int) -> Floats:
    path = [current(bank)]
    for _ in range(periods):
        bank = advance(bank, dynamics)
        path.append(current(bank))
    return np.array(path)


def shift(bank: Bank, by: float, variance: float) -> Bank:
    means, covariances = bank.means.copy(), bank.covariances.copy()
    means[:, BASE] += by
    covariances[:, BASE, BASE] += variance
    return Bank(bank.weights, means, covariances)


def observe(
    bank: Bank, offsets: Floats, counts: Floats, events: float, blur: float, loading: Floats = LOADING
) -> tuple[Bank, float]:
    """Learn from `counts` patients at each of `offsets` from the intercept, who share an error of variance `blur`.

    The second result is the log evidence, less the events' offsets.
    """
    mean, variance, along = _each(bank, loading)
    variance = variance + blur
    priors = np.append(mean, bank.weights @ mean), np.append(variance, OUTLIER_SIZE**2)
    evidence, after, after_variance = intercept_posteriors(*priors, offsets, counts, events)
    gain = along / variance[:, None]
    means = bank.means + gain * (after[:-1] - mean)[:, None]
    covariances = bank.covariances - (variance - after_variance[:-1])[:, None, None] * outer(gain)
    outlier = evidence[-1] + np.log(OUTLIER)
    total = np.logaddexp.reduce(np.log(bank.weights) + evidence[:-1], initial=outlier)
    return weigh(bank, (evidence[:-1], means, covariances), outlier), float(total)
