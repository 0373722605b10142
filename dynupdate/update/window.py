"""The rows of one update, and the fits that every strategy on them can share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dynupdate.stats.estimate import estimate
from dynupdate.stats.logistic import Floats, expit, fit, log_likelihood, robust_covariance
from dynupdate.update.target import Rows


@dataclass(frozen=True)
class Fitted:
    coefficients: Floats
    rank: int
    converged: bool = True
    covariance: Floats | None = None
    inestimable: tuple[str, ...] = ()

    @property
    def standard_errors(self) -> Floats | None:
        return None if self.covariance is None else np.sqrt(np.diag(self.covariance))


class Window:
    def __init__(self, periods: Sequence[Rows], terms: Sequence[str]) -> None:
        self.periods, self.terms = periods, terms
        self.y = np.concatenate([rows.y for rows in periods])
        self.y.flags.writeable = False
        self.patients, self.events = len(self.y), int(self.y.sum())
        self.lost = sum(rows.lost for rows in periods)
        self.weights = np.concatenate([rows.worth for rows in periods]) if self.lost else None
        self._maximum: Fitted | None = None

    @property
    def non_events(self) -> int:
        return self.patients - self.events - self.lost

    @cached_property
    def x(self) -> Floats:
        x = np.concatenate([rows.x.T for rows in self.periods], axis=1).T
        x.flags.writeable = False
        return x

    @cached_property
    def mean_terms(self) -> Floats:
        return np.asarray(np.sum([rows.totals for rows in self.periods], axis=0) / max(self.patients, 1))

    def log_odds(self, coefficients: Floats) -> Floats:
        return np.concatenate([rows.x @ coefficients for rows in self.periods])

    def log_likelihood(self, coefficients: Floats) -> float:
        return log_likelihood(self.log_odds(coefficients), self.y, self.weights)

    def shift(self, coefficients: Floats) -> Fitted:
        """a in logit P(y) = a + the current log odds."""
        result = fit(np.ones((self.patients, 1)), self.y, offset=self.log_odds(coefficients), weights=self.weights)
        return Fitted(result.coefficients, 1, result.converged)

    def line(self, coefficients: Floats) -> Fitted:
        """a and b in logit P(y) = a + b x the current log odds."""
        x = np.vstack([np.ones(self.patients), self.log_odds(coefficients)]).T
        return self._fit(x, np.array([0.0, 1.0]), ("intercept", "slope"))

    def refit(self, coefficients: Floats) -> Fitted:
        """Every coefficient. The current ones matter only where maximum likelihood does not exist."""
        fitted = self._maximum or self._fit(self.x, coefficients, self.terms)
        if fitted.converged and not fitted.inestimable:
            self._maximum = fitted
        return fitted

    def recalibrated_covariance(self, coefficients: Floats, before: Floats | None, directions: Floats) -> Floats | None:
        """Of `coefficients`, just fitted along the columns of `directions` from ones whose covariance was `before`.

        By the delta method: along those directions this window's error replaces the earlier one; the rest remains.
        """
        if before is None:
            return None
        information, noise = np.zeros(directions.shape), np.zeros((directions.shape[1],) * 2)
        for rows in self.periods:
            risk, along = expit(rows.x @ coefficients), rows.x @ directions
            weighted = along * (rows.worth * risk * (1 - risk))[:, None]
            information += rows.x.T @ weighted
            noise += (along.T * rows.worth) @ weighted
        gain = directions @ np.linalg.pinv(directions.T @ information)
        remaining = np.eye(len(coefficients)) - gain @ information.T
        return np.asarray(remaining @ before @ remaining.T + gain @ noise @ gain.T)

    def _fit(self, x: Floats, centre: Floats, names: Sequence[str]) -> Fitted:
        result = estimate(x, self.y, centre, self.weights)
        inestimable = tuple(name for name, flag in zip(names, result.inestimable, strict=True) if flag)
        covariance = result.fit.covariance if result.fit.converged else None
        if self.weights is not None and covariance is not None and not inestimable:
            covariance = robust_covariance(result.fit, x, self.y - expit(x @ result.fit.coefficients), self.weights**2)
        return Fitted(result.fit.coefficients, result.rank, result.fit.converged, covariance, inestimable)
