"""Measures of performance with their confidence intervals, for patients or for weighted points that stand for them."""

from dataclasses import dataclass
from math import exp, isnan, log, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dynupdate.stats.logistic import Floats, expit, fit
from dynupdate.stats.metrics import auc_with_error, mean_with_error


class Measure(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Sample:
    y: Floats
    log_odds: Floats
    weights: Floats  # how many patients each point stands for

    @property
    def risks(self) -> Floats:
        return expit(self.log_odds)


def z_for(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def measures(sample: Sample, confidence: float) -> dict[str, Measure]:
    """Those that are undefined on this sample are left out."""
    y, weights, p, z = sample.y, sample.weights, sample.risks, z_for(confidence)
    patients, events = float(weights.sum()), float(weights @ y)
    squared = (y - p) ** 2
    found = {
        "observed_over_expected": _ratio(y, p, weights, confidence),
        "brier": _mean(squared, weights, z, 0, 1),
        "log_loss": _mean(np.logaddexp(0, (1 - 2 * y) * sample.log_odds), weights, z, 0, np.inf),
    }
    if min(events, patients - events) < 0.5:
        return found
    # The delta method: the observed rate, which sets the scale, varies together with the Brier score.
    rate = events / patients
    spread, brier = rate * (1 - rate), found["brier"].value
    influence = 1 - brier / spread - (squared - brier * (y - rate) ** 2 / spread) / spread
    found["scaled_brier"] = _mean(influence, weights, z, -np.inf, 1)
    found["auc"] = around(*auc_with_error(y, p, weights), z, 0, 1)
    return found | _calibration(sample, z)


def net_benefit(sample: Sample, threshold: float, confidence: float) -> Measure:
    """Per patient, of treating at a risk of `threshold` or more (Vickers and Elkin 2006)."""
    gain = np.where(sample.y == 1, 1, -threshold / (1 - threshold))
    treated = sample.log_odds >= log(threshold / (1 - threshold))
    return _mean(gain * treated, sample.weights, z_for(confidence), -np.inf, 1)


def around(value: float, error: float, z: float, lowest: float, highest: float) -> Measure:
    """A normal interval, kept within what is possible."""
    if isnan(error):
        return Measure(value)
    return Measure(value, max(value - z * error, lowest), min(value + z * error, highest))


def poisson_ratio(observed: float, expected: float, confidence: float) -> Measure:
    """Observed over expected events with Garwood's (1936) exact interval, which needs only those two totals."""
    from scipy.special import gammaincinv

    low = float(gammaincinv(observed, (1 - confidence) / 2)) if observed else 0.0
    high = float(gammaincinv(observed + 1, (1 + confidence) / 2))
    return Measure(observed / expected, low / expected, high / expected)


def _mean(values: Floats, weights: Floats, z: float, lowest: float, highest: float) -> Measure:
    return around(*mean_with_error(values, weights), z, lowest, highest)


def _ratio(y: Floats, p: Floats, weights: Floats, confidence: float) -> Measure:
    """A ratio estimator's interval, on the log scale. With no events, Poisson's exact one."""
    observed, expected = float(weights @ y), float(weights @ p)
    if observed == 0:
        return poisson_ratio(observed, expected, confidence)
    ratio = observed / expected
    factor = exp(z_for(confidence) * sqrt(float(weights @ (y - ratio * p) ** 2)) / observed)
    return Measure(ratio, ratio / factor, ratio * factor)


def _calibration(sample: Sample, z: float) -> dict[str, Measure]:
    y, log_odds, weights = sample.y, sample.log_odds, sample.weights
    x = np.vstack([np.ones(len(y)), log_odds]).T
    level = fit(x[:, :1], y, offset=log_odds, weights=weights)
    fits = [(["calibration_in_the_large"], level)]
    if np.ptp(log_odds) > 1e-9:
        line = fit(x, y, start=np.array([level.coefficients[0], 1]), weights=weights)
        fits.append((["calibration_intercept", "calibration_slope"], line))
    return {
        name: Measure(value, value - z * error, value + z * error)
        for names, result in fits
        if result.converged
        for name, value, error in zip(names, result.coefficients.tolist(), result.standard_errors.tolist(), strict=True)
    }
