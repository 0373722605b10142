"""What is believed before any drift: the predictors' scales, and how large their effects are likely to be."""

from functools import partial

import numpy as np

from dynupdate.stats.logistic import Floats, Prior, fit
from dynupdate.update.adaptive.evidence import Observed, without_intercept

TAILS, PRIOR_TAILS = 0.2, 0.15  # powers of the kurtosis that widen a scale, and that narrow a prior further
WIDEST = 4.0  # a scale's limit, as a multiple of the spread of the bulk of the patients
TOTAL, TOTAL_DF = 0.7, 2.0  # the log odds' usual standard deviation, and how many effects that belief is worth
OWN_DF = 2.5  # of each effect's Student t distribution
TOGETHER = 0.35  # the variance that indicators and long tails share, as a part of the usual one
ROOM, ROOM_DF = 0.5, 1.5  # as TOGETHER and TOTAL_DF, for nearly collinear terms
ALIASED = 5e-4  # an eigenvalue of the correlations below which terms count as exactly collinear


def scales(departures: Floats) -> Floats:
    """Each column's standard deviation, widened by its tails so that no vast effect is expected of a rare indicator."""
    deviation, _, kurtosis = _shape(departures)
    return np.minimum(deviation * kurtosis**TAILS, [WIDEST * _bulk(column) for column in departures.T])


def _bulk(values: Floats) -> float:
    """The spread without the farthest twentieth, whose few vast values must not shrink everyone else's effect."""
    distances = np.abs(values - np.median(values))
    if not distances.any():
        return np.inf
    return float(np.sqrt(np.mean(np.minimum(distances, np.quantile(distances[distances > 0], 0.95)) ** 2)))


def _shape(departures: Floats) -> tuple[Floats, Floats, Floats]:
    """Standard deviation, skewness, and kurtosis as a multiple of a normal distribution's."""
    deviation = np.sqrt(np.einsum("ij,ij->j", departures, departures) / len(departures))
    skewness, kurtosis = np.zeros(len(deviation)), np.ones(len(deviation))
    for j in np.flatnonzero(deviation):  # a column at a time: a baseline can have millions of rows
        standard = departures[:, j] / deviation[j]
        squares = standard**2
        skewness[j], kurtosis[j] = squares @ standard / len(squares), squares @ squares / len(squares) / 3
    return deviation, skewness, kurtosis


def learn(baseline: Observed) -> tuple[Floats, Floats]:
    """The effects' prior covariance, by empirical Bayes, and the coefficients that the baseline gives under it."""
    z, y, k = baseline.z, baseline.y, baseline.z.shape[1] - 1
    weighted_fit = partial(fit, z, y, offset=baseline.offset, weights=baseline.worth)
    _, skewness, kurtosis = _shape(z[:, 1:])
    precision = np.diag(np.append(0.04, np.full(k, 0.2)))
    fitted = weighted_fit(prior=Prior(np.zeros(k + 1), precision))
    for _ in range(2):  # the first, loose fit can lie far from where the prior leads
        curvature = without_intercept(fitted.information)
        covariance = _likeliest(curvature - precision[1:, 1:], curvature @ fitted.coefficients[1:], skewness, kurtosis)
        precision[1:, 1:] = np.linalg.inv(covariance)
        fitted = weighted_fit(prior=Prior(np.zeros(k + 1), precision), start=fitted.coefficients)
    return covariance, fitted.coefficients


def _likeliest(information: Floats, score: Floats, skewness: Floats, kurtosis: Floats) -> Floats:
    """Three parts, sized by MacKay's (1992) iteration from the log likelihood's curvature and its gradient at 0.

    Each effect has its own Student t part, so a few strong ones do not stop the weak ones from being shrunk. Indicators
    and long tails share a part, as they tend to point the same way. Nearly collinear terms, such as age and its square,
    get room for the large and opposite coefficients that they need.
    """
    k = len(score)
    usual, widths = TOTAL**2 / max(k, 1), kurtosis**-PRIOR_TAILS
    tails = np.tanh(2 * skewness) * widths
    together, collinear = TOGETHER * usual * np.outer(tails, tails), _collinear(information)
    own, shared, room = np.ones(k), usual, ROOM * usual
    for _ in range(8):
        variances = own * shared * widths**2
        covariance = np.diag(variances) + together + room * collinear
        narrowing = np.linalg.inv(np.eye(k) + information @ covariance)
        pull, tightening = narrowing @ score, narrowing @ information
        squares, learnt = (variances * pull / widths) ** 2, variances * np.diag(tightening)
        shared = (TOTAL_DF * usual + (squares / own).sum()) / (TOTAL_DF + learnt.sum())
        own = (OWN_DF + squares / shared) / (OWN_DF + learnt)
        needed = ROOM_DF * ROOM * usual + room**2 * pull @ collinear @ pull
        room = needed / (ROOM_DF + room * (collinear * tightening).sum())
    return np.asarray(covariance)


def _collinear(information: Floats) -> Floats:
    """The inverse of the terms' correlations where they are nearly collinear; 0 where not at all, or exactly."""
    lengths = np.sqrt(np.maximum(np.diag(information), 0) + 1e-3)
    values, vectors = np.linalg.eigh(information / np.outer(lengths, lengths))
    values = np.clip(values, 0, 1)
    return np.asarray((vectors * (1 - values) ** 4 * values / (values**2 + ALIASED**2)) @ vectors.T)
