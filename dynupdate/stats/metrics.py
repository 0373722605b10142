"""How well risks match outcomes. Each function takes outcomes `y` and risks `p`, and gives NaN where undefined."""

from math import hypot, nan, sqrt

import numpy as np
from numpy.typing import NDArray

from dynupdate.stats.logistic import Floats, fit, logit

# Equal patients can get risks that differ in the last digit, by their place in a matrix product. They are still tied.
_TIED = 1e-13


def undefined_because(y: Floats) -> str | None:
    """Why discrimination and calibration cannot be measured on these outcomes."""
    if len(y) == 0:
        return "no patients"
    return "no events" if not y.any() else "no non-events" if y.all() else None


def brier(y: Floats, p: Floats) -> float:
    return float(np.mean((p - y) ** 2)) if len(y) else nan


def auc(y: Floats, p: Floats) -> float:
    """The chance that an event has the higher risk of a pair, ties counting half. A reversed score stays below 0.5."""
    return auc_with_error(y, p)[0]


def auc_with_error(y: Floats, p: Floats, weights: Floats | None = None) -> tuple[float, float]:
    """The AUC and its standard error (DeLong et al. 1988), which needs two events and two non-events.

    `weights` say how many patients each point stands for.
    """
    if undefined_because(y):
        return nan, nan
    (events, per_event), (others, per_other) = (_ranked(p, y == outcome, weights) for outcome in (1, 0))
    below = np.searchsorted(others, events - _TIED * np.abs(events), "left")
    up_to = np.searchsorted(others, events + _TIED * np.abs(events), "right")
    # Each patient's placement among the other class, with ties counting half.
    passed = np.append(0, per_other.cumsum())
    area, by_event = mean_with_error((passed[below] + passed[up_to]) / (2 * passed[-1]), per_event)
    under = np.bincount(np.append(below, up_to), np.tile(per_event, 2), len(others) + 1)[:-1].cumsum()
    return area, hypot(by_event, mean_with_error(under / (2 * per_event.sum()), per_other)[1])


def mean_with_error(values: Floats, weights: Floats) -> tuple[float, float]:
    """Over the patients that `weights` count. The standard error needs two of them."""
    count = float(weights.sum())
    mean = float((weights * values).sum()) / count
    return mean, sqrt(float((weights * (values - mean) ** 2).sum()) / (count - 1) / count) if count >= 1.5 else nan


def _ranked(p: Floats, rows: NDArray[np.bool_], weights: Floats | None) -> tuple[Floats, Floats]:
    risks = p[rows]
    if weights is None:  # a plain sort is several times as fast
        return np.sort(risks), np.ones(len(risks))
    order = np.argsort(risks)
    return risks[order], weights[rows][order]


def calibration_in_the_large(y: Floats, p: Floats) -> float:
    """a in logit P(y) = a + logit(p)."""
    if undefined_because(y):
        return nan
    result = fit(np.ones((len(y), 1)), y, offset=logit(p))
    return float(result.coefficients[0]) if result.converged else nan


def calibration_line(y: Floats, p: Floats) -> tuple[float, float]:
    """a and b, fitted jointly, in logit P(y) = a + b x logit(p)."""
    if undefined_because(y) or np.ptp(p) < 1e-12:
        return nan, nan
    result = fit(np.vstack([np.ones(len(y)), logit(p)]).T, y, start=np.array([0.0, 1.0]))
    return (float(result.coefficients[0]), float(result.coefficients[1])) if result.converged else (nan, nan)


def hosmer_lemeshow(y: Floats, p: Floats) -> tuple[float, int]:
    """The statistic and its number of groups, which out of sample is its df. Groups are cut at the distinct deciles."""
    if len(y) == 0:
        return nan, 0
    patients, observed, expected = risk_groups(y, p)
    variance = expected * (1 - expected / patients)
    usable = variance > 0
    statistic = float(((observed - expected)[usable] ** 2 / variance[usable]).sum())
    return (statistic if len(patients) >= 3 else nan), len(patients)


def risk_groups(y: Floats, p: Floats) -> tuple[Floats, Floats, Floats]:
    """Patients, events and expected events between the distinct deciles of risk, with ties kept together."""
    risks = np.sort(p)
    deciles = risks[(len(p) - 1) * np.arange(11) // 10]  # each the highest risk at or below the interpolated decile
    tops = deciles + _TIED * np.abs(deciles)
    ends = np.searchsorted(risks, tops, "right")
    # Deciles that equal the lowest risk are one cut with it, and the first group includes that cut.
    distinct = (len(p) - 1) * np.arange(11) > 10 * (ends[0] - 1)
    distinct[-1] = True
    ends, first = np.unique(ends[distinct], return_index=True)
    events = np.searchsorted(np.sort(p[y == 1]), tops[distinct][first], "right")
    starts = np.append(0, ends[:-1])
    return (ends - starts).astype(float), np.diff(events, prepend=0.0), np.add.reduceat(risks, starts)
