"""Dynamic logistic regression (McCormick et al. 2012), a period at a time, averaged over accounts of the drift.

At the typical patient, weighted as the likelihood weights patients, errors in the level and in the effects are
uncorrelated. So each has its own bank of filters, and every pairing of their accounts comes at the cost of the sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import ceil

import numpy as np

from dynupdate.stats.logistic import Floats, Prior, expit, fit
from dynupdate.updating.adaptive import effects, level, prior
from dynupdate.updating.adaptive.bank import Bank, advance, symmetric
from dynupdate.updating.adaptive.memory import Memory
from dynupdate.updating.cohort import Cohort

FEWEST = 10  # patients whose averages may be stored as the centre and scales
CASE_MIX_YEARS = 2.0  # how long the typical patient is remembered


@dataclass(frozen=True, eq=False)
class Forecast:
    coefficients: Floats
    standard_errors: Floats


def start(
    baseline: Sequence[Cohort], later: Sequence[Cohort], *, years_per_period: float, published: Floats | None = None
) -> Memory:
    """The memory after the baseline's periods and then the `later` ones.

    `published` is an equation that was not fitted on these rows; with it, the baseline may be empty.
    """
    k = baseline[0].x.shape[1] - 1 if published is None else len(published) - 1
    origin = np.zeros(k + 1) if published is None else np.array(published, dtype=float)
    blank = level.begin(0, prior.PUBLISHED_LEVEL**2), effects.begin(np.zeros(k), prior.around_published(np.zeros(k)))
    memory, pooled = Memory(float(years_per_period), origin, np.zeros(k), np.zeros(k), 0.0, *blank), None
    if sum(map(len, baseline)):
        x, y = np.concatenate([cohort.x for cohort in baseline]), np.concatenate([cohort.y for cohort in baseline])
        memory = _measure(memory, x)
        if published is None:
            z = _standardised(memory, x)
            variances, coefficients = prior.learn(z, y)
            pooled = coefficients[1:]
            memory = replace(
                memory, level=level.begin(coefficients[0], 1), effects=effects.begin(np.zeros(k), np.diag(variances))
            )
            memory = _follow_case_mix(
                memory, _typical(z, z @ coefficients)[0], memory.weight, 1, pooled, np.zeros((k, k))
            )
    for cohort in baseline:
        memory = _absorb(memory, cohort, pooled)
    return reduce(absorb, later, memory)


def absorb(memory: Memory, cohort: Cohort) -> Memory:
    """The memory after one more calendar period, which may be empty."""
    return _absorb(memory, cohort, None)


def forecast(memory: Memory, lead: float, span: int = 1) -> Forecast:
    """The equation for the `span` periods whose middle is `lead` periods after the last one absorbed."""
    years, k = memory.years_per_period, len(memory.scale)
    served = np.maximum(lead + np.arange(span) - (span - 1) / 2, 0)
    path = level.ahead(memory.level, years, ceil(served[-1]))
    mean, variance = (np.interp(served, np.arange(len(path)), column).mean() for column in path.T)
    bank = memory.effects
    if (steps := ceil(lead)) > 0:
        dynamics = effects.dynamics(years * lead / steps, _whole(memory, effects.current(bank)[0]))
        for _ in range(steps):
            bank = advance(bank, dynamics)
    effect_means, covariance = effects.current(bank)
    to_raw = np.vstack([-memory.centre, np.eye(k)]) * _inverse(memory.scale)
    coefficients, variances = memory.origin + to_raw @ effect_means, ((to_raw @ covariance) * to_raw).sum(axis=1)
    coefficients[0] += mean
    variances[0] += variance
    variances[1:][memory.scale == 0] = np.nan
    return Forecast(coefficients, np.sqrt(variances))


def recentre(memory: Memory, coefficients: Floats) -> Memory:
    """Continue from a person's choice of equation, as unsure as before and with no trend."""
    covariance = effects.current(memory.effects)[1]
    return replace(
        memory,
        origin=np.array(coefficients, dtype=float),
        level=level.settle(memory.level, 0),
        effects=symmetric(effects.begin(np.zeros(len(covariance)), covariance)),
    )


def _absorb(memory: Memory, cohort: Cohort, pooled: Floats | None) -> Memory:
    """Within the baseline, its `pooled` effects stand in for the filters' own, which start from nothing."""
    years = memory.years_per_period
    memory = _measure(memory, cohort.x)
    whole = _whole(memory, effects.current(memory.effects)[0] if pooled is None else pooled)
    level_bank = advance(memory.level, level.dynamics(years))
    effects_bank = advance(memory.effects, effects.dynamics(years, whole))
    memory = replace(memory, level=level_bank, effects=effects_bank)
    if len(cohort):
        z, offset = _standardised(memory, cohort.x), cohort.x @ memory.origin
        expected = level.current(level_bank)[0]
        summary = _summarise(z, cohort.y, offset, expected, effects_bank, pooled)
        effects_bank = effects.observe(effects_bank, *summary, whole)
        mean, covariance = effects.current(effects_bank)
        mean = mean if pooled is None else pooled
        offset = offset + z @ np.append(0, mean)
        typical, weight = _typical(z, offset + expected)
        level_bank = level.observe(level_bank, offset, float(cohort.y.sum()), float(typical @ covariance @ typical))
        memory = replace(memory, level=level_bank, effects=effects_bank)
        if memory.weight:
            remembered = memory.weight * np.exp(-years / CASE_MIX_YEARS)
            memory = _follow_case_mix(
                memory, typical, weight + remembered, weight / (weight + remembered), mean, covariance
            )
    return replace(memory, level=symmetric(memory.level), effects=symmetric(memory.effects))


def _summarise(
    z: Floats, y: Floats, offset: Floats, expected: float, bank: Bank, pooled: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """Effects near the period's posterior, and there the log likelihood's gradient and curvature, whatever the level."""
    mean, covariance = effects.current(bank)
    k = len(mean)
    precision = np.eye(k + 1)
    room = 0.01 * np.eye(k) / max(k, 1)
    precision[1:, 1:] = np.linalg.inv(covariance + room if pooled is None else room)
    belief = Prior(np.append(expected, mean if pooled is None else pooled), precision)
    fitted = fit(z, y, offset=offset, prior=belief)
    information = fitted.information[1:, 1:] - precision[1:, 1:]
    information -= np.outer(fitted.information[0, 1:], fitted.information[0, 1:]) / fitted.information[0, 0]
    return fitted.coefficients[1:], (precision @ (fitted.coefficients - belief.mean))[1:], information


def _measure(memory: Memory, x: Floats) -> Memory:
    """Give a scale to each predictor that varies for the first time."""
    if (memory.weight and memory.scale.all()) or len(x) < (1 if memory.weight else FEWEST):
        return memory
    centre = memory.centre if memory.weight else x[:, 1:].mean(axis=0)
    scale, new = memory.scale.copy(), memory.scale == 0
    scale[new] = prior.scales(x[:, 1:][:, new], centre[new])
    if memory.weight:
        return replace(memory, centre=centre, scale=scale)
    bank = effects.begin(np.zeros(len(scale)), prior.around_published(memory.origin[1:] * scale))
    return replace(memory, centre=centre, scale=scale, weight=1.0, effects=bank)


def _follow_case_mix(
    memory: Memory, typical: Floats, weight: float, share: float, mean: Floats, covariance: Floats
) -> Memory:
    """Move the centre by `share` of the way to the typical patient, and the level with it."""
    move = share * typical
    bank = level.shift(memory.level, float(move @ mean), float(move @ covariance @ move))
    return replace(memory, centre=memory.centre + move * memory.scale, weight=float(weight), level=bank)


def _typical(z: Floats, log_odds: Floats) -> tuple[Floats, float]:
    risk = expit(log_odds)
    totals = (risk * (1 - risk) + 1e-12) @ z
    return totals[1:] / totals[0], float(totals[0])


def _standardised(memory: Memory, x: Floats) -> Floats:
    z = x - np.append(0, memory.centre)
    z *= np.append(1, _inverse(memory.scale))
    return z


def _whole(memory: Memory, departures: Floats) -> Floats:
    return memory.origin[1:] * memory.scale + departures


def _inverse(scale: Floats) -> Floats:
    return np.divide(1, scale, out=np.zeros(len(scale)), where=scale > 0)
