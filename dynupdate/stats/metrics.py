"""Measures of performance with their confidence intervals, for patients or for weighted points that stand for them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from math import copysign, exp, hypot, isfinite, isnan, log, nan, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dynupdate.stats.censoring import as_frequencies
from dynupdate.stats.logistic import RISK_CLIP, Floats, expit, fit, logit, robust_errors

# Equal patients can get risks that differ in the last digit, by their place in a matrix product. They are still tied.
_TIED = 1e-13


class Measure(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Sample:
    y: Floats
    risks: Floats
    counts: Floats  # how many patients each point stands for
    censoring: Floats  # each of those patients' weight for loss to follow-up

    @classmethod
    def of(cls, y: Floats, risks: Floats, censoring: Floats | None = None) -> "Sample":
        """A point for each patient."""
        ones = np.ones(len(y))
        return cls(y, risks, ones, ones if censoring is None else censoring)

    @classmethod
    def joined(cls, parts: Sequence["Sample"]) -> "Sample":
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    @cached_property
    def log_odds(self) -> Floats:
        return logit(self.risks)

    @cached_property
    def weights(self) -> Floats:
        return self.counts * self.censoring

    @cached_property
    def squared_weights(self) -> Floats:
        """For variances."""
        return self.weights * self.censoring

    @cached_property
    def censored(self) -> bool:
        return bool((self.censoring != 1).any())

    @cached_property
    def uneven_weights(self) -> Floats | None:
        """None where every weight is 1, which makes sorting and fitting quicker."""
        return None if (self.weights == 1).all() else self.weights

    @property
    def brier(self) -> float:
        return float(np.average((self.y - self.risks) ** 2, weights=self.uneven_weights)) if len(self.y) else nan


def z_for(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def measures(sample: Sample, confidence: float) -> dict[str, Measure]:
    """Those that are undefined on this sample are left out."""
    y, weights, p, z = sample.y, sample.weights, sample.risks, z_for(confidence)
    patients, events = float(weights.sum()), float(weights @ y)
    squared = (y - p) ** 2
    found = {
        "observed_over_expected": _ratio(sample, confidence),
        "brier": _mean(squared, sample, z, 0, 1),
        "log_loss": _mean(-np.log(np.maximum(np.abs(1 - y - p), RISK_CLIP)), sample, z, 0, np.inf),
    }
    if min(events, patients - events) < 0.5:
        return found
    # The delta method: the observed rate, which sets the scale, varies together with the Brier score.
    rate = events / patients
    spread, brier = rate * (1 - rate), found["brier"].value
    influence = 1 - brier / spread - (squared - brier * (y - rate) ** 2 / spread) / spread
    found["scaled_brier"] = _mean(influence, sample, z, -np.inf, 1)
    found["auc"] = around(*auc_with_error(sample), z, 0, 1)
    if (sample.counts == 1).all() and isfinite(statistic := hosmer_lemeshow(sample)[0]):
        found["hosmer_lemeshow"] = Measure(statistic)
    return found | _calibration(sample, z)


def net_benefit(sample: Sample, threshold: float, confidence: float) -> Measure:
    """Per patient, of treating at a risk of `threshold` or more (Vickers and Elkin 2006)."""
    gain = np.where(sample.y == 1, 1, -threshold / (1 - threshold))
    treated = sample.risks >= threshold
    return _mean(gain * treated, sample, z_for(confidence), -np.inf, 1)


def around(value: float, error: float, z: float, lowest: float, highest: float) -> Measure:
    """A normal interval, kept within what is possible."""
    if isnan(error):
        return Measure(value)
    return Measure(value, max(value - z * error, lowest), min(value + z * error, highest))


def poisson_ratio(observed: float, expected: float, confidence: float) -> Measure:
    """Observed over expected events with Garwood's (1936) exact interval, which needs only those two totals."""
    from scipy.special import gammaincinv

    if not expected:  # every risk has run off to 0
        return Measure(nan)
    low = float(gammaincinv(observed, (1 - confidence) / 2)) if observed else 0.0
    high = float(gammaincinv(observed + 1, (1 + confidence) / 2))
    return Measure(observed / expected, low / expected, high / expected)


def excess_events(observed: float, expected: float, patients: float, variance: float = 0.0) -> float:
    """Observed less expected events in standard errors, by the binomial deviance, which suits small counts too.

    `variance` is that of the expected events themselves, in log odds.
    """
    if not 0 < expected < patients:
        return 0.0
    sides = ((observed, expected), (patients - observed, patients - expected))
    deviance = 2 * sum(seen * log(seen / foretold) for seen, foretold in sides if seen > 0)
    return copysign(sqrt(max(deviance, 0) / (1 + variance * expected * (1 - expected / patients))), observed - expected)


def _mean(values: Floats, sample: Sample, z: float, lowest: float, highest: float) -> Measure:
    return around(*mean_with_error(values, sample.weights, sample.squared_weights), z, lowest, highest)


def _ratio(sample: Sample, confidence: float) -> Measure:
    """A ratio estimator's interval, on the log scale. With no events, Poisson's exact one."""
    observed, expected = float(sample.weights @ sample.y), float(sample.counts @ sample.risks)
    if observed == 0 or expected == 0:
        return poisson_ratio(observed, expected, confidence)
    ratio = observed / expected
    residuals = sample.y - sample.risks * observed / float(sample.weights @ sample.risks)
    factor = exp(z_for(confidence) * sqrt(float(sample.squared_weights @ residuals**2)) / observed)
    return Measure(ratio, ratio / factor, ratio * factor)


def _calibration(sample: Sample, z: float) -> dict[str, Measure]:
    y, log_odds, weights = sample.y, sample.log_odds, sample.uneven_weights
    x = np.vstack([np.ones(len(y)), log_odds]).T
    large = fit(x[:, :1], y, offset=log_odds, weights=weights)
    fits = [(["calibration_in_the_large"], large, x[:, :1], log_odds)]
    if np.ptp(log_odds) > 1e-9:
        line = fit(x, y, start=np.array([large.coefficients[0] if large.converged else 0, 1]), weights=weights)
        fits.append((["calibration_intercept", "calibration_slope"], line, x, np.zeros(1)))
    found = {}
    for names, result, columns, offset in fits:
        if result.converged:
            errors = result.standard_errors
            if sample.censored:
                residuals = y - expit(offset + columns @ result.coefficients)
                errors = robust_errors(result, columns, residuals, sample.squared_weights)
            for name, value, error in zip(names, result.coefficients.tolist(), errors.tolist(), strict=True):
                found[name] = around(value, error, z, -np.inf, np.inf)
    return found


def undefined_because(y: Floats) -> str | None:
    """Why discrimination and calibration cannot be measured on these outcomes."""
    if len(y) == 0:
        return "no patients"
    return "no events" if not y.any() else "no non-events" if y.all() else None


def auc(y: Floats, p: Floats) -> float:
    return auc_with_error(Sample.of(y, p))[0]


def auc_with_error(sample: Sample) -> tuple[float, float]:
    """The chance that an event has the higher risk of a pair, ties counting half; a reversed score stays below 0.5.

    Its standard error (DeLong et al. 1988) needs two events and two non-events.
    """
    if undefined_because(sample.y[sample.censoring > 0]):
        return nan, nan
    (events, per_event, event_squares), (others, per_other, other_squares) = (_ranked(sample, y) for y in (1, 0))
    below = np.searchsorted(others, events - _TIED * np.abs(events), "left")
    up_to = np.searchsorted(others, events + _TIED * np.abs(events), "right")
    # Each patient's placement among the other class, with ties counting half.
    passed = np.append(0, per_other.cumsum())
    area, by_event = mean_with_error((passed[below] + passed[up_to]) / (2 * passed[-1]), per_event, event_squares)
    under = np.bincount(np.append(below, up_to), np.tile(per_event, 2), len(others) + 1)[:-1].cumsum()
    return area, hypot(by_event, mean_with_error(under / (2 * per_event.sum()), per_other, other_squares)[1])


def mean_with_error(values: Floats, weights: Floats, squared_weights: Floats) -> tuple[float, float]:
    """The standard error needs two patients."""
    count = float(weights.sum())
    mean = float((weights * values).sum()) / count
    variance = float((squared_weights * (values - mean) ** 2).sum())
    return mean, sqrt(variance / (count - 1) / count) if count >= 1.5 else nan


def _ranked(sample: Sample, outcome: int) -> tuple[Floats, Floats, Floats]:
    """The risks of one class in order, with their weights and squared weights."""
    risks = sample.risks[rows := sample.y == outcome]
    if sample.uneven_weights is None:  # a plain sort is several times as fast
        return np.sort(risks), np.ones(len(risks)), np.ones(len(risks))
    order = np.flatnonzero(rows)[np.argsort(risks)]
    return sample.risks[order], sample.weights[order], sample.squared_weights[order]


def hosmer_lemeshow(sample: Sample) -> tuple[float, int]:
    """The statistic and its number of groups, which out of sample is its df. Groups are cut at the distinct deciles."""
    if len(sample.y) == 0:
        return nan, 0
    patients, observed, expected = risk_groups(sample)
    variance = expected * (1 - expected / patients)
    if sample.censored:
        variance *= len(sample.y) / as_frequencies(sample.y, sample.censoring).sum()
    usable = variance > 0
    statistic = float(((observed - expected)[usable] ** 2 / variance[usable]).sum())
    return (statistic if len(patients) >= 3 else nan), len(patients)


def risk_groups(sample: Sample) -> tuple[Floats, Floats, Floats]:
    """Patients, events and expected events between the distinct deciles of risk, with ties kept together."""
    p = sample.risks
    risks = np.sort(p)
    deciles = risks[(len(p) - 1) * np.arange(11) // 10]  # each the highest risk at or below the interpolated decile
    tops = deciles + _TIED * np.abs(deciles)
    ends = np.searchsorted(risks, tops, "right")
    # Deciles that equal the lowest risk are one cut with it, and the first group includes that cut.
    distinct = (len(p) - 1) * np.arange(11) > 10 * (ends[0] - 1)
    distinct[-1] = True
    ends, first = np.unique(ends[distinct], return_index=True)
    events, weights, _ = _ranked(sample, 1)
    so_far = np.append(0, weights.cumsum())[np.searchsorted(events, tops[distinct][first], "right")]
    starts = np.append(0, ends[:-1])
    return (ends - starts).astype(float), np.diff(so_far, prepend=0.0), np.add.reduceat(risks, starts)
