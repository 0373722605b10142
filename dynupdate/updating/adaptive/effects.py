"""How the predictors' effects drift: together (the spread of risks) or each on its own; by walk, trend or step."""

from dataclasses import dataclass

import numpy as np

from dynupdate.stats.logistic import Floats
from dynupdate.updating.adaptive.bank import Bank, Dynamics, blend, weigh


@dataclass(frozen=True)
class Regime:
    """One account of a registry. Sizes are standard deviations; time is in years."""

    share: float  # of registries, before any data
    each: float = 0.0  # of a year's change in the log odds, shared out among the effects
    spread: float = 0.0  # of a year's change in a factor on all effects
    each_trend: float = 0.0
    spread_trend: float = 0.0


REGIMES = (
    Regime(0.6),
    Regime(0.1, spread=0.08, spread_trend=0.1),
    Regime(0.15, each=0.05, spread=0.03, each_trend=0.08, spread_trend=0.05),
    Regime(0.05, each=0.25, spread=0.15),
)
STEPS = ((0.04, 0.5, 0.2), (0.02, 0.0, 0.4))  # how many a year, and their sizes as in a regime
AGES = 3
SWITCHES = 0.08
TREND_YEARS = 12.0
FREAK, FREAK_EACH, FREAK_SPREAD = 0.002, 0.7, 1.0
_FILTERS = len(REGIMES) + AGES * len(STEPS)


def begin(mean: Floats, covariance: Floats) -> Bank:
    k = len(mean)
    weights, means, covariances = np.zeros(_FILTERS), np.zeros((_FILTERS, 2 * k)), np.zeros((_FILTERS, 2 * k, 2 * k))
    weights[: len(REGIMES)] = [regime.share for regime in REGIMES]
    means[:, :k], covariances[:, :k, :k] = mean, covariance
    return Bank(weights / weights.sum(), means, covariances)


def _covariance(each: Floats | float, spread: Floats | float, effects: Floats) -> Floats:
    k = len(effects)
    return np.multiply.outer(each**2, np.eye(k) / max(k, 1)) + np.multiply.outer(spread**2, np.outer(effects, effects))


def dynamics(years: float, effects: Floats) -> Dynamics:
    k, r = len(effects), len(REGIMES)
    shares, each, spread, each_trend, spread_trend = np.array([list(vars(regime).values()) for regime in REGIMES]).T
    shares = shares / shares.sum()
    stay, kept = np.exp(-SWITCHES * years), np.exp(-years / TREND_YEARS)
    switch, carry, noise = (
        np.zeros((_FILTERS, _FILTERS)),
        np.zeros((_FILTERS, 2, 2)),
        np.zeros((_FILTERS, 2 * k, 2 * k)),
    )
    switch[:r, :r] = stay * np.eye(r) + (1 - stay) * shares
    carry[:, 0, 0] = 1
    trending = each_trend + spread_trend > 0
    carry[:r, 0, 1], carry[:r, 1, 1] = years * trending, kept * trending
    noise[:r, :k, :k] = years * _covariance(each, spread, effects)
    noise[:r, k:, k:] = (1 - kept**2) * _covariance(each_trend, spread_trend, effects)
    noise[:r][~trending, k:, k:] = _covariance(0.05, 0.08, effects)
    noise[r:, k:, k:] = _covariance(0.05, 0.08, effects)
    new = np.zeros(_FILTERS)
    for first, (rate, step_each, step_spread) in zip(range(r, _FILTERS, AGES), STEPS, strict=True):
        new[first] = -np.expm1(-rate * years)
        noise[first, :k, :k] = _covariance(step_each, step_spread, effects)
        switch[np.arange(first, first + AGES - 1), np.arange(first + 1, first + AGES)] = 1
        switch[first + AGES - 1, :r] = shares
    return Dynamics((1 - new.sum()) * switch + new, carry, noise)


def current(bank: Bank) -> tuple[Floats, Floats]:
    """The effects' mean and covariance."""
    k = bank.means.shape[1] // 2
    return blend(bank.weights, bank.means[:, :k], bank.covariances[:, :k, :k])


def observe(bank: Bank, at: Floats, gradient: Floats, information: Floats, effects: Floats) -> Bank:
    """Learn from a period whose log likelihood has this gradient and curvature `at` some effects."""
    k = len(at)
    mean, covariance = current(bank)
    gaps = np.vstack([bank.means[:, :k], mean]) - at
    freak = covariance + _covariance(FREAK_EACH, FREAK_SPREAD, effects)
    priors = np.concatenate([bank.covariances[:, :k, :k], freak[None]])
    scores = gradient - gaps @ information
    widening = np.eye(k) + information @ priors
    solved = np.linalg.solve(
        widening, np.concatenate([scores[:, :, None], np.broadcast_to(information, priors.shape)], 2)
    )
    pull, tightening = solved[:, :, :1], solved[:-1, :, 1:]
    evidence = ((gradient + scores) * gaps + scores * (priors @ pull)[:, :, 0]).sum(axis=1)
    evidence = (evidence - np.linalg.slogdet(widening).logabsdet) / 2
    along = bank.covariances[:, :, :k]
    means, covariances = bank.means + (along @ pull[:-1])[:, :, 0], bank.covariances - along @ tightening @ along.mT
    return weigh(bank, (evidence[:-1], means, covariances), evidence[-1] + np.log(FREAK))
