"""How well risks match outcomes. Each function takes outcomes `y` and risks `p`, and gives NaN where it is undefined."""

from math import nan

import numpy as np

from dynupdate.stats.logistic import Floats, fit, log_likelihood, logit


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
    if undefined_because(y):
        return nan
    events, others = np.sort(p[y == 1]), np.sort(p[y == 0])
    below = np.searchsorted(others, events, "left").sum() + np.searchsorted(others, events, "right").sum()
    return float(below / 2 / len(events) / len(others))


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
    cuts = np.unique(np.quantile(p, np.arange(11) / 10))
    group = np.searchsorted(cuts[1:-1], p, "left")
    patients, observed, expected = (np.bincount(group, weights) for weights in (None, y, p))
    groups = int((patients > 0).sum())
    variance = expected * (1 - expected / np.maximum(patients, 1))
    usable = variance > 0
    return (float(((observed - expected)[usable] ** 2 / variance[usable]).sum()) if groups >= 3 else nan), groups


def net_benefit(y: Floats, p: Floats, threshold: float) -> float:
    """Per patient, of treating at p >= threshold (Vickers and Elkin 2006)."""
    if len(y) == 0:
        return nan
    treated = y[p >= threshold]
    return float((treated.sum() - (len(treated) - treated.sum()) * threshold / (1 - threshold)) / len(y))
