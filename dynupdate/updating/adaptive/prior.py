"""What is believed before any drift: the predictors' scales, and how large their effects are likely to be."""

import numpy as np

from dynupdate.stats.logistic import Floats, Prior, fit

TAILS = 0.25
TOTAL, TOTAL_DF, EACH_DF = 1.0, 2.0, 4.0
PUBLISHED_EACH, PUBLISHED_SPREAD, PUBLISHED_LEVEL = 0.25, 0.25, 0.5


def scales(x: Floats, centre: Floats) -> Floats:
    """Each column's standard deviation, widened by its tails so that a rare flag is not expected to have a vast effect.

    It is 0 for a column that does not leave the centre.
    """
    squares = (x - centre) ** 2
    variance = squares.mean(axis=0)
    varies = variance > 1e-22 * centre**2
    squares /= np.where(varies, variance, 1)
    return np.asarray(varies * np.sqrt(variance) * ((squares**2).mean(axis=0) / 3) ** TAILS)


def learn(z: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Prior variances for the effects, by empirical Bayes, and the coefficients that the baseline gives under them.

    Effects share a Student t distribution, so a few strong ones do not stop the weak ones from being shrunk.
    """
    k = z.shape[1] - 1
    variances = np.full(k, TOTAL**2 / max(k, 1))
    shared, coefficients = TOTAL**2 / max(k, 1), np.zeros(k + 1)
    for _ in range(2):
        precision = np.diag(1 / np.append(25, variances))
        fitted = fit(z, y, prior=Prior(np.zeros(k + 1), precision), start=coefficients)
        data, pull = fitted.information - precision, fitted.information @ fitted.coefficients
        for _ in range(15):
            covariance = np.linalg.inv(data + np.diag(1 / np.append(25, variances)))
            coefficients = covariance @ pull
            squares = (coefficients**2 + np.diag(covariance))[1:]
            variances = (EACH_DF * shared + squares) / (EACH_DF + 1)
            shared = (TOTAL_DF * TOTAL**2 / max(k, 1) + shared * (squares / variances).sum()) / (TOTAL_DF + k)
    return variances, coefficients


def around_published(effects: Floats) -> Floats:
    """The covariance of a published model's effects in a new setting."""
    k = len(effects)
    return PUBLISHED_EACH**2 * np.eye(k) / max(k, 1) + PUBLISHED_SPREAD**2 * np.outer(effects, effects)
