"""Institutions compared by observed over expected events, with limits that allow for overdispersion.

Spiegelhalter (2005), "Funnel plots for comparing institutional performance": the additive random-effects model, with
its variance estimated from winsorised scores, so that the outliers do not widen the limits that should show them.
"""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from statistics import NormalDist

import numpy as np

from dynupdate.stats.logistic import Floats

OUTER = 0.998  # the share of sound institutions within the limits
_WINSORISED = 0.1  # at each end
_FEWEST_FOR_SPREAD = 5  # institutions; among fewer, an outlier cannot be told from the spread


@dataclass(frozen=True, repr=False, eq=False)
class Funnel:
    patients: Floats
    observed: Floats
    expected: Floats
    squared_risks: Floats  # their sum
    extra_variance: Floats  # of the observed events, from weights for loss to follow-up

    @cached_property
    def ratios(self) -> Floats:
        return self.observed / self.expected

    @cached_property
    def centre(self) -> float:
        """The ratio of them all, on which one that lies far out pulls no harder than at three standard errors."""
        centre = max(float(self.observed.sum()), 0.5) / float(self.expected.sum())
        reach = 3 * np.sqrt(self._chance_variances(centre))
        for _ in range(20):
            centre += float(np.average((self.ratios - centre).clip(-reach, reach), weights=self.expected))
        return max(centre, 0.5 / float(self.expected.sum()))

    @cached_property
    def spread(self) -> float:
        """The sd of the true ratios of ordinary institutions; 0 unless they clearly differ by more than chance."""
        telling = self.centre * self.expected >= 1
        if (count := int(telling.sum())) < _FEWEST_FOR_SPREAD:
            return 0.0
        # Two outliers must not hide each other, even among a few institutions.
        scores, cut = np.sort(self._scores[telling]), max(min(2, count // 4), int(_WINSORISED * count))
        # Winsorising shrinks even a normal sample's variance, to `kept`.
        tail = (cut + 0.625) / (count + 0.25)
        edge = -NormalDist().inv_cdf(tail)
        kept = 1 - 2 * tail - 2 * edge * NormalDist().pdf(edge) + 2 * tail * edge**2
        dispersion = float(np.mean(scores.clip(scores[cut], scores[-1 - cut]) ** 2)) / kept
        return sqrt(_between(dispersion, self._variances[telling])) if dispersion > 1 + 2 * sqrt(2 / count) else 0.0

    @cached_property
    def shrunken(self) -> Floats:
        """Empirical Bayes estimates of the true ratios. Here the outliers count towards the variance."""
        between = max(_between(float(np.mean(self._scores**2)), self._variances), self.spread**2)
        return self.centre + (self.ratios - self.centre) * between / (between + self._variances)

    @cached_property
    def outliers(self) -> list[str]:
        """For each, "high", "low" or nothing."""
        low, high = self.limits(OUTER)
        found: list[str] = np.select([self.ratios > high, self.ratios < low], ["high", "low"], "").tolist()
        return found

    def limits(self, level: float) -> tuple[Floats, Floats]:
        """Of each one's ratio."""
        return self._limits(level, self.expected, self.patients, self._variances)

    def typical_limits(self, level: float, expected: Floats) -> tuple[Floats, Floats]:
        """For institutions of these sizes with the usual case mix."""
        total = self.expected.sum()
        variances = self._variances @ self.expected**2 / total / expected
        return self._limits(level, expected, expected * self.patients.sum() / total, variances)

    def _limits(self, level: float, expected: Floats, patients: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """From a binomial count scaled to the right variance, whose tails hold even where few events are expected."""
        from scipy.special import betainc

        rate = (self.centre * expected / patients).clip(1e-9, 0.99)
        trials = patients**2 * rate * (1 - rate) / ((variances + self.spread**2) * expected**2)
        step = (1 - trials / patients) / 2  # the count still moves by whole events, however it is scaled

        def most(rate: Floats) -> Floats:
            """The share of events that is reached or passed with no more than the tail's chance, by bisection."""
            low, high = rate, np.ones(len(rate))
            for _ in range(40):
                share = (low + high) / 2
                events = (share * trials + step).clip(1e-9, trials + 1 - 1e-9)
                likely = betainc(events, trials - events + 1, rate) > (1 - level) / 2
                low, high = np.where(likely, share, low), np.where(likely, high, share)
            return np.where(high == 1, np.inf, high)

        return ((1 - most(1 - rate)) * patients / expected).clip(min=0), most(rate) * patients / expected

    @cached_property
    def _variances(self) -> Floats:
        return self._chance_variances(self.centre)

    @cached_property
    def _scores(self) -> Floats:
        return (self.ratios - self.centre) / np.sqrt(self._variances)

    def _chance_variances(self, centre: float) -> Floats:
        """Of each ratio, if its true value is `centre`."""
        usual_risk = np.minimum(centre * self.squared_risks / self.expected, 0.99)
        return np.asarray(
            centre * (1 - usual_risk + self.extra_variance / np.maximum(self.observed, 1)) / self.expected
        )


def _between(dispersion: float, variances: Floats) -> float:
    """The variance between institutions (DerSimonian and Laird 1986), from their mean squared score."""
    count, weights = len(variances), 1 / variances
    if count < 2:
        return 0.0
    return max(0.0, (count * dispersion - count + 1) / float(weights.sum() - weights @ weights / weights.sum()))
