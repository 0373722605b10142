"""How well risks match outcomes. Each function takes outcomes `y` and risks `p`, and gives NaN where undefined."""

from math import nan, sqrt

import numpy as np

from dynupdate.stats.logistic import Floats, fit, log_likelihood, logit

# Equal patients can get risks that differ in the last digit, by their place in a matrix product. They are still tied.
_TIED = 1e-13


def undefined_because(y: Floats) -> str | None:
    """Why discrimination and calibration cannot be measured on these outcomes."""
    if len(y) == 0:
        return "no patients"
    return "no events" if not y.any() else "no non-events" if y.all() else None


def brier(y: Floats, p: Floats) -> float:
    return float(np.mean((p - y) ** 2)) if len(y) else nan


def scaled_brier(y: Floats, p: Floats) -> float:
    """1 - Brier / the Brier score of giving everyone the observed rate."""
    return nan if undefined_because(y) else 1 - brier(y, p) / float(y.var())


def log_loss(y: Floats, p: Floats) -> float:
    return -log_likelihood(logit(p), y) / len(y) if len(y) else nan


def auc(y: Floats, p: Floats) -> float:
    """The chance that an event has the higher risk of a pair, ties counting half. A reversed score stays below 0.5."""
    return auc_with_error(y, p)[0]


def auc_with_error(y: Floats, p: Floats) -> tuple[float, float]:
    """The AUC and its standard error (DeLong et al. 1988), which needs two events and two non-events."""
    if undefined_because(y):
        return nan, nan
    events, others = np.sort(p[y == 1]), np.sort(p[y == 0])
    below = np.searchsorted(others, events - _TIED * np.abs(events), "left")
    up_to = np.searchsorted(others, events + _TIED * np.abs(events), "right")
    outranked = (below + up_to) / (2 * len(others))  # by each event, as a share of the non-events
    if min(len(events), len(others)) < 2:
        return float(outranked.mean()), nan
    outranking = np.bincount(np.append(below, up_to), minlength=len(others) + 1)[:-1].cumsum() / (2 * len(events))
    return float(outranked.mean()), sqrt(outranked.var(ddof=1) / len(events) + outranking.var(ddof=1) / len(others))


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


def net_benefit(y: Floats, p: Floats, threshold: float) -> float:
    """Per patient, of treating at p >= threshold (Vickers and Elkin 2006)."""
    if len(y) == 0:
        return nan
    treated = y[p >= threshold]
    return float((treated.sum() - (len(treated) - treated.sum()) * threshold / (1 - threshold)) / len(y))
