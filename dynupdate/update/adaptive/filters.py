"""Dynamic logistic regression (McCormick et al. 2012), a period at a time, averaged over candidate models of the drift.

At the typical patient, weighted as the likelihood weights patients, errors in the intercept and in the effects are
uncorrelated. So each has its own bank of filters, and every pairing of their candidates comes at the cost of the sum.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import ceil
from typing import NamedTuple

import numpy as np

from dynupdate.stats.logistic import Floats, expit
from dynupdate.update.adaptive import effects, evidence, intercept, prior
from dynupdate.update.adaptive.bank import advance, symmetric
from dynupdate.update.adaptive.memory import Memory
from dynupdate.update.target import Rows

FEWEST = 10  # patients whose averages may be stored as a centre or a scale
CASE_MIX_YEARS = 2.0  # how long the typical patient is remembered
NEW_SETTING_INTERCEPT, NEW_SETTING = 0.8, effects.Size(0.25, 0.3)  # how far off a published equation is likely to be
LEEWAY = effects.Size(
    0.1
)  # lets a large cohort take its Laplace approximation to where it is, however sure the filters are


class Forecast(NamedTuple):
    coefficients: Floats
    standard_errors: Floats


def start(
    baseline: Sequence[Rows], later: Sequence[Rows], *, years_per_period: float, published: Floats | None = None
) -> Memory:
    """The memory after the baseline's periods and then the `later` ones.

    `published` is an equation that was not fitted on these rows; with it, the baseline may be empty.
    """
    origin = np.zeros(baseline[0].x.shape[1]) if published is None else np.array(published, dtype=float)
    none = np.zeros(len(origin) - 1)
    blank = intercept.begin(0, NEW_SETTING_INTERCEPT**2), effects.begin(effects.changes([NEW_SETTING], none)[0], none)
    memory = Memory(float(years_per_period), origin, none, none, 0.0, False, *blank)
    if sum(map(len, baseline)):
        x, y = _pooled(baseline)
        memory = _measure(memory, x)
        memory = _develop(memory, baseline, x, y) if published is None else reduce(absorb, baseline, memory)
    return reduce(absorb, later, _storable(replace(memory, just_adopted=True)))


def absorb(memory: Memory, rows: Rows) -> Memory:
    """The memory after one more calendar period, which may be empty."""
    memory = _measure(memory, rows.x)
    z, offset = _standardised(memory, rows.x), rows.x @ memory.origin
    memory = _learn_effects(memory, z, rows.y, offset, memory.years_per_period, None)
    memory = _learn_intercept(memory, z, rows.y, offset, *effects.current(memory.effects))
    return _storable(replace(memory, just_adopted=False))


def forecast(memory: Memory, lead: float, span: int = 1) -> Forecast:
    """The equation for the `span` periods whose middle is `lead` periods after the last one absorbed."""
    years, k = memory.years_per_period, len(memory.scale)
    served = np.maximum(lead + np.arange(span) - (span - 1) / 2, 0)
    path = intercept.ahead(memory.intercept, years, ceil(served[-1]))
    mean, variance = (np.interp(served, np.arange(len(path)), column).mean() for column in path.T)
    bank = memory.effects
    if lead > 0:
        bank = advance(bank, effects.dynamics(years * lead, _whole(memory, effects.current(bank)[0])))
    departures, covariance = effects.current(bank)
    to_raw = np.vstack([-memory.centre, np.eye(k)]) * _per_unit(memory)
    coefficients, variances = memory.origin + to_raw @ departures, ((to_raw @ covariance) * to_raw).sum(axis=1)
    coefficients[0] += mean
    variances[0] += variance
    # A term that has never varied has no scale yet; its interval is the prior's for a change of one unit.
    variances[1:] += (memory.scale == 0) * np.diag(covariance)
    return Forecast(coefficients, np.sqrt(variances))


def recentre(memory: Memory, coefficients: Floats) -> Memory:
    """Continue from a person's choice of equation, as unsure as before and with no trend, step or season under way."""
    memory = replace(memory, origin=np.array(coefficients, dtype=float))
    bank = effects.begin(effects.current(memory.effects)[1], _whole(memory, np.zeros(len(memory.scale))))
    return _storable(
        replace(memory, intercept=intercept.begin(0, intercept.current(memory.intercept)[1]), effects=bank)
    )


def _develop(memory: Memory, baseline: Sequence[Rows], x: Floats, y: Floats) -> Memory:
    """Learn a prior from the whole baseline, then run the filters through it, so that they start knowing its drift.

    Effects go a year at a time, which keeps a long baseline quick. The pooled fit stands in for their early, rough
    estimates.
    """
    covariance, coefficients = prior.learn(_standardised(memory, x), y)
    pooled, years = coefficients[1:], memory.years_per_period
    memory = replace(memory, intercept=intercept.begin(coefficients[0], 1), effects=effects.begin(covariance, pooled))
    for end in range(len(baseline), 0, -(year := round(1 / years)))[::-1]:
        periods = baseline[max(end - year, 0) : end]
        x, y = _pooled(periods)
        memory = _learn_effects(memory, _standardised(memory, x), y, np.zeros(len(y)), years * len(periods), pooled)
    covariance = effects.current(memory.effects)[1]
    for rows in baseline:
        z = _standardised(memory, rows.x)
        memory = _learn_intercept(memory, z, rows.y, np.zeros(len(rows)), pooled, covariance)
    return memory


def _learn_effects(memory: Memory, z: Floats, y: Floats, offset: Floats, years: float, near: Floats | None) -> Memory:
    whole = _whole(memory, effects.current(memory.effects)[0] if near is None else near)
    bank = advance(memory.effects, effects.dynamics(years, whole, memory.just_adopted))
    if len(y) and memory.scale.any():
        mean, covariance = effects.current(bank) if near is None else (near, 0.0)
        covariance = covariance + effects.changes([LEEWAY], whole)[0]
        if data := evidence.about_effects(z, y, offset, intercept.current(memory.intercept)[0], mean, covariance):
            bank = effects.observe(bank, data, years, whole)
    return replace(memory, effects=symmetric(bank))


def _learn_intercept(memory: Memory, z: Floats, y: Floats, offset: Floats, mean: Floats, covariance: Floats) -> Memory:
    """Given the effects' mean and covariance. Then the centre follows the case mix, and takes the intercept with it."""
    bank = advance(memory.intercept, intercept.dynamics(memory.years_per_period, memory.just_adopted))
    if not len(y):
        return replace(memory, intercept=bank)
    offset = offset + z @ np.append(0, mean)
    risk = expit(offset + intercept.current(bank)[0])
    totals = (risk * (1 - risk) + 1e-9) @ z
    typical = totals[1:] / totals[0]
    blur = float(typical @ covariance @ typical)
    bank = intercept.observe(bank, offset, float(y.sum()), blur)
    if not memory.patients:
        return replace(memory, intercept=bank)
    patients = max(memory.patients * np.exp(-memory.years_per_period / CASE_MIX_YEARS), FEWEST) + len(y)
    share = len(y) / patients
    bank = intercept.shift(bank, share * float(typical @ mean), share**2 * blur)
    return replace(
        memory, intercept=bank, centre=memory.centre + share * typical * memory.scale, patients=float(patients)
    )


def _measure(memory: Memory, x: Floats) -> Memory:
    """Find the centre once there are enough patients, and a scale for each term that varies for the first time."""
    if not memory.patients and len(x) >= FEWEST:
        centre = x[0, 1:] + (x[:, 1:] - x[0, 1:]).mean(axis=0)  # exact for a constant term
        scale = prior.scales(x[:, 1:] - centre)
        whole = memory.origin[1:] * scale
        bank = effects.begin(effects.changes([NEW_SETTING], whole)[0], whole)
        return replace(memory, centre=centre, scale=scale, patients=float(FEWEST), effects=bank)
    if len(x) >= FEWEST and (new := memory.scale == 0).any():
        departures, scale = x[:, 1:][:, new] - memory.centre[new], memory.scale.copy()
        scale[new] = prior.scales(departures * (np.abs(departures) > 1e-12 * np.abs(memory.centre[new])))
        return replace(memory, scale=scale)
    return memory


def _pooled(periods: Sequence[Rows]) -> tuple[Floats, Floats]:
    return np.concatenate([rows.x for rows in periods]), np.concatenate([rows.y for rows in periods])


def _standardised(memory: Memory, x: Floats) -> Floats:
    z: Floats = x - np.append(0, memory.centre)
    z *= np.append(1, _per_unit(memory))
    return z


def _per_unit(memory: Memory) -> Floats:
    return np.asarray((memory.scale > 0) / np.where(memory.scale > 0, memory.scale, 1))


def _whole(memory: Memory, departures: Floats) -> Floats:
    return memory.origin[1:] * memory.scale + departures


def _storable(memory: Memory) -> Memory:
    return replace(memory, intercept=symmetric(memory.intercept), effects=symmetric(memory.effects))
