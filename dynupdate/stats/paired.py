"""Comparing two models that were scored on the same periods."""

from math import erfc, nan, sqrt

import numpy as np
from scipy.special import stdtrit

from dynupdate.stats.logistic import Floats

FEWEST_PERIODS = 3  # for an interval


def wilcoxon(differences: Floats) -> float:
    """The two-sided signed-rank p, as R's `wilcox.test(exact = FALSE)` gives it; NaN if nothing differs.

    Zeros and missing values are dropped, ties share their rank, and the normal approximation is corrected for both
    ties and continuity.
    """
    differences = differences[np.abs(differences) > 0]
    if not (n := len(differences)):
        return nan
    _, tie, tied = np.unique(np.abs(differences), return_inverse=True, return_counts=True)
    ranks = (tied.cumsum() - (tied - 1) / 2)[tie]
    distance = abs(float(ranks[differences > 0].sum()) - n * (n + 1) / 4)
    variance = n * (n + 1) * (2 * n + 1) / 24 - float((tied**3 - tied).sum()) / 48
    return erfc(max(distance - 0.5, 0) / sqrt(2 * variance))


def holm(p: Floats) -> Floats:
    """Holm's (1979) adjustment. A missing p stays missing, and does not count as a test."""
    order = np.argsort(p)[: int(np.isfinite(p).sum())]
    adjusted = np.full(len(p), nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def paired_difference(differences: Floats, patients: Floats, level: float = 0.95) -> tuple[Floats, Floats]:
    """The pooled mean of per-period differences (the last axis), and the half-width of its interval.

    The period is the unit, because its patients share one model and one state of care. Neighbouring periods share
    training data too, so the variance allows for their correlation (Newey and West 1987) wherever that widens it.
    With under FEWEST_PERIODS periods that have patients, the half-width is NaN.
    """
    differences, weights = differences[..., patients > 0], patients[patients > 0] / patients.sum()
    mean, periods = (differences * weights).sum(axis=-1), len(weights)
    if periods < FEWEST_PERIODS:
        return mean, np.full_like(mean, nan)
    # The divisor makes up for a large period's pull on the mean (Bell and McCaffrey 2002).
    residuals = (differences - mean[..., None]) * weights / np.sqrt(1 - weights)
    independent = (residuals**2).sum(axis=-1)
    reach = int(np.cbrt(periods)) + 1
    shared = sum(
        2 * (1 - lag / reach) * (residuals[..., lag:] * residuals[..., :-lag]).sum(axis=-1) for lag in range(1, reach)
    )
    effective = 1 / float(weights @ weights)  # periods, had they been of one size
    df = max(min(effective - 1, 1.5 * effective / reach), 1)
    return mean, stdtrit(df, (1 + level) / 2) * np.sqrt(independent + np.maximum(shared, 0))


def not_beaten(losses: Floats, patients: Floats, level: float = 0.95) -> np.ndarray:
    """Which rows of per-period losses no other row beats, allowing for the number of rivals (after Gupta 1965).

    The row that is truly best stays in with a chance of about `level` or more, however many rows there are.
    """
    each = 1 - 2 * (1 - level) / max(len(losses) - 1, 1)  # one-sided, with Bonferroni's correction
    gaps = (paired_difference(row - losses, patients, each) for row in losses)
    return np.array([not (mean - margin > 1e-12).any() for mean, margin in gaps])
