"""The one solver: Newton's method for logistic regression with an offset and a Gaussian prior."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RISK_CLIP = 1e-9  # keeps the log odds of an exact 0 or 1 finite
_BLOCK = 8192  # rows per pass, so that temporaries stay in the processor's cache
_ALIASED = 1e-11  # share of a column's squared length below which earlier columns explain it


@dataclass(frozen=True)
class Prior:
    mean: Floats
    precision: Floats  # a matrix


@dataclass(frozen=True)
class Fit:
    coefficients: Floats
    information: Floats  # minus the Hessian of the log posterior
    log_likelihood: float  # without the prior
    converged: bool
    last_step: Floats  # under separation, the direction in which the coefficients run off

    @property
    def covariance(self) -> Floats:
        scale = np.sqrt(np.diag(self.information))
        return np.asarray(np.linalg.inv(self.information / np.outer(scale, scale)) / np.outer(scale, scale))

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))


def expit(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(np.minimum(-log_odds, 700))))


def logit(risk: Floats) -> Floats:
    clipped = np.clip(risk, RISK_CLIP, 1 - RISK_CLIP)
    return np.asarray(np.log(clipped / (1 - clipped)))


def log_likelihood(log_odds: Floats, y: Floats, weights: Floats | None = None) -> float:
    if weights is not None:
        return -float(weights @ np.logaddexp(0, (1 - 2 * y) * log_odds))
    return float(y @ log_odds - np.maximum(log_odds, 0).sum() - np.log1p(np.exp(-np.abs(log_odds))).sum())


def derivatives(
    x: Floats, y: Floats, coefficients: Floats, offset: Floats | None = None, weights: Floats | None = None
) -> tuple[float, Floats, Floats]:
    """The log likelihood, its gradient and the information matrix, in one pass over the rows."""
    value, gradient, information = 0.0, np.zeros(x.shape[1]), np.zeros((x.shape[1], x.shape[1]))
    for start in range(0, len(y), _BLOCK):
        rows = slice(start, start + _BLOCK)
        columns = x[rows].T
        log_odds = coefficients @ columns if len(coefficients) > 1 else coefficients[0] * columns[0]
        if offset is not None:
            log_odds += offset[rows]
        against = 1 + np.exp(np.minimum(-log_odds, 700))
        risk = 1 / against
        loss = np.log(against) + (1 - y[rows]) * np.maximum(log_odds, -700)
        residual, variance = y[rows] - risk, risk * (1 - risk)
        if weights is not None:
            loss, residual, variance = loss * weights[rows], residual * weights[rows], variance * weights[rows]
        value -= float(loss.sum())
        gradient += columns @ residual
        information += (columns * variance) @ columns.T
    return value, gradient, information


def fit(
    x: Floats,
    y: Floats,
    *,
    offset: Floats | None = None,
    prior: Prior | None = None,
    start: Floats | None = None,
    weights: Floats | None = None,
) -> Fit:
    """Maximise the likelihood times the prior, halving any step that lowers it.

    Without a prior, `converged` is false where no maximum exists: under separation the steps never shrink, and with
    collinear columns there is no step to take.
    """
    k = x.shape[1]
    prior = prior or Prior(np.zeros(k), np.zeros((k, k)))
    coefficients = prior.mean if start is None else start
    best, step = -np.inf, np.zeros_like(coefficients)
    for _ in range(100):
        value, gradient, information = derivatives(x, y, coefficients, offset, weights)
        pull = prior.precision @ (coefficients - prior.mean)
        posterior = value - float(pull @ (coefficients - prior.mean)) / 2
        if not posterior >= best - 1e-10 * (1 + abs(best)):
            step = step / 2
            coefficients = coefficients - step
            continue
        best, gradient, information = posterior, gradient - pull, information + prior.precision
        try:
            step = np.asarray(np.linalg.solve(information, gradient))
        except np.linalg.LinAlgError:
            break
        movement = float(np.abs(np.dot(x, step)).max(initial=0))  # of any patient's log odds
        if not np.isfinite(movement):
            break
        if gradient @ step < 1e-9:  # nothing left to gain: at the maximum, or sliding along a flat ridge
            return Fit(coefficients + step, information, value, movement < 1e-2, step)
        step = step * (10 / max(10, movement))  # far from the maximum the curvature misleads
        coefficients = coefficients + step
    return Fit(coefficients, information, value, False, step)


def robust_errors(result: Fit, x: Floats, residuals: Floats, squared_weights: Floats) -> Floats:
    return np.sqrt(np.diag(robust_covariance(result, x, residuals, squared_weights)))


def robust_covariance(result: Fit, x: Floats, residuals: Floats, squared_weights: Floats) -> Floats:
    """The sandwich estimate, for weights that are not counts of patients."""
    scale = np.sqrt(np.diag(result.information))
    influence = np.linalg.solve(result.information / np.outer(scale, scale), (x / scale).T * residuals)
    return np.asarray((influence * squared_weights) @ influence.T / np.outer(scale, scale))


def independent_columns(x: Floats) -> NDArray[np.bool_]:
    """Which columns the ones before them do not explain. Their count is the rank."""
    rest = x.T @ x
    lengths = np.diag(rest).copy()
    independent = np.zeros(len(rest), dtype=bool)
    for j in range(len(rest)):
        if rest[j, j] > _ALIASED * lengths[j]:
            independent[j] = True
            rest = rest - np.outer(rest[j], rest[j] / rest[j, j])
    return independent
