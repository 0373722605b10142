"""A batch of patients as sums and as groups of neighbours in risk: a form that shows no patient and can be pooled."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dynupdate.documents import Part
from dynupdate.stats.logistic import Floats, expit, logit
from dynupdate.stats.metrics import Measure, Sample, measures, net_benefit
from dynupdate.update.batches import FEWEST

WATCHED = ("in_force", "baseline")
FINE, COARSE = 100, 25  # cells of a pool's grid per unit of log odds
_SPREAD = np.array([-3, -1, 1, 3]) / np.sqrt(5)  # four points with mean 0 and variance 1 stand for a group

Group = tuple[float, float, float]  # the weight of one outcome among some neighbours, their log odds, and its sd
Grid = tuple[dict[int, float], dict[int, float]]


def treated(risks: Floats, threshold: float) -> NDArray[np.bool_]:
    """A risk at the threshold is treated, even if its way through the log odds has changed the last digit."""
    return risks >= threshold * (1 - 1e-12)


class Sums(Part):
    patients: int = 0
    events: int = 0
    expected: float = 0
    squared_error: float = 0
    log_loss: float = 0
    unseen_events: float = 0  # estimated to have happened to patients who were lost
    extra_variance: tuple[float, float] = (0, 0)  # from their weights, w(w - 1): of the non-events, and of the events
    blur: tuple[float, float] = (0, 0)  # the sum of squares within groups: of the log odds, and of the risks

    @property
    def observed(self) -> float:
        return self.events + self.unseen_events


class Profile(Sums):
    groups: tuple[tuple[Group, ...], tuple[Group, ...]]  # of the non-events, then of the events
    above: dict[float, tuple[float, float]] = Field(default_factory=dict)  # likewise, by threshold: the weight treated

    @classmethod
    def of(cls, sample: Sample, most_groups: int, thresholds: Sequence[float] = ()) -> Self:
        order = np.argsort(sample.risks)
        y, risks, weights, log_odds = (v[order] for v in (sample.y, sample.risks, sample.censoring, sample.log_odds))
        if sample.censored:  # within a subgroup, too, the weights must add up to the patients
            others = np.where(y == 0, weights + 1e-9, 0)
            weights = y * weights + others * max(len(y) - y @ weights, 1) / (others.sum() or 1)
        cuts = {threshold: len(y) - int(treated(risks, threshold).sum()) for threshold in thresholds}
        starts = _starts(log_odds, cuts.values(), most_groups)
        sizes = np.diff([*starts, len(y)])
        centres = logit(np.add.reduceat(risks, starts) / sizes)
        by_outcome, extra = np.array([1 - y, y]) * weights, weights * (weights - 1)
        non_events, events = (
            tuple((weight, at, 0.0) for weight, at in zip(each, centres.round(3).tolist(), strict=True) if weight)
            for each in np.add.reduceat(by_outcome, starts, axis=1).round(3).tolist()
        )
        return cls(
            patients=len(y),
            events=int(y.sum()),
            expected=round(float(risks.sum()), 8),
            squared_error=round(float(weights @ (y - risks) ** 2), 8),
            log_loss=round(float(weights @ np.logaddexp(0, (1 - 2 * y) * log_odds)), 8),
            unseen_events=round(float(y @ (weights - 1)), 8),
            extra_variance=(round(float((1 - y) @ extra), 2), round(float(y @ extra), 2)),
            blur=(_squares_within(log_odds, starts, sizes), _squares_within(risks, starts, sizes)),
            groups=(non_events, events),
            above={
                threshold: tuple(by_outcome[:, cut:].sum(axis=1).round(8).tolist()) for threshold, cut in cuts.items()
            },
        )


class Pool(Sums):
    """Profiles added up, with their groups on a fixed grid, so that its size does not grow with their number."""

    grid: Grid = ({}, {})
    resolution: int = FINE
    # By threshold: the non-events and events that the grid puts on the wrong side, and among how many that is known.
    misplaced: dict[float, tuple[float, float, float]] = Field(default_factory=dict)

    def plus(self, profiles: Iterable[Profile]) -> Self:
        sums = {name: getattr(self, name) for name in Sums.model_fields}
        grid, misplaced = tuple(map(dict, self.grid)), dict(self.misplaced)
        for profile in profiles:
            sums = {name: _added(total, getattr(profile, name)) for name, total in sums.items()}
            own: Grid = ({}, {})
            for cells, own_cells, groups in zip(grid, own, profile.groups, strict=True):
                for weight, mean, sd in groups:
                    points = (mean + sd * _SPREAD).tolist() if sd else [mean]
                    for place in (round(point * self.resolution) for point in points):
                        cells[place] = cells.get(place, 0) + weight / len(points)
                        own_cells[place] = own_cells.get(place, 0) + weight / len(points)
            for threshold, exact in profile.above.items():
                errors = (*(exact - self._above(own, threshold)).tolist(), profile.patients)
                misplaced[threshold] = _added(misplaced.get(threshold, (0, 0, 0)), errors)
        return self.model_copy(update=sums | {"grid": grid, "misplaced": misplaced})

    def sample(self) -> Sample:
        points = [(y, place, weight) for y, cells in enumerate(self.grid) for place, weight in cells.items()]
        y, places, weights = np.array(points, dtype=np.float64).T
        return self._sample(y, expit(places / self.resolution), weights)

    def measures(self, confidence: float) -> dict[str, Measure]:
        """What follows from the sums is exact. The rest, and the widths of intervals, come from the grid."""
        sample, rate = self.sample(), self.observed / self.patients
        found = measures(sample, confidence)
        exact = {"brier": self.squared_error / self.patients, "log_loss": self.log_loss / self.patients}
        if "scaled_brier" in found and rate < 1:
            exact["scaled_brier"] = 1 - exact["brier"] / (rate * (1 - rate))
        for name, value in exact.items():
            near, *ends = found[name]
            found[name] = Measure(value, *(end and end + value - near for end in ends))
        near, *ends = found["observed_over_expected"]
        ratio = self.observed / self.expected
        found["observed_over_expected"] = Measure(ratio, *(end and end * (ratio / near if near else 1) for end in ends))
        if (auc := found.pop("auc", None)) and (unblurred := self._unblurred(auc, sample)):
            found["auc"] = unblurred
        return found

    def net_benefit(self, threshold: float, confidence: float) -> Measure:
        above = self._above(self.grid, threshold) + self.misplaced.get(threshold, (0, 0, 0))[:2]
        weights = np.append(np.array([self.patients - self.observed, self.observed]) - above, above).clip(min=0)
        four_kinds = self._sample(np.array([0.0, 1, 0, 1]), np.array([0.0, 0, 1, 1]), weights)
        return net_benefit(four_kinds, threshold, confidence)

    def is_exact_at(self, threshold: float) -> bool:
        return self.misplaced.get(threshold, (0, 0, 0))[2] == self.patients

    def _above(self, grid: Grid, threshold: float) -> Floats:
        lowest = self.resolution * np.log(threshold / (1 - threshold))
        return np.array([sum(weight for place, weight in cells.items() if place >= lowest) for cells in grid], float)

    def _sample(self, y: Floats, risks: Floats, weights: Floats) -> Sample:
        totals = np.maximum([self.patients - self.observed, self.observed], 1)
        censoring = (1 + np.array(self.extra_variance) / totals)[y.astype(int)]
        return Sample(y, risks, weights / censoring, censoring)

    def _unblurred(self, auc: Measure, sample: Sample) -> Measure | None:
        """Grouping hides some of the risks' spread, to which the AUC's probit is about proportional."""
        from scipy.special import ndtr, ndtri

        between = sample.weights @ (sample.log_odds - np.average(sample.log_odds, weights=sample.weights)) ** 2
        if self.blur[0] > 9 * between:
            return None
        stretch = np.sqrt(1 + self.blur[0] / between) if self.blur[0] else 1
        value, *ends = auc
        return Measure(
            float(ndtr(stretch * ndtri(value))), *(end and float(ndtr(stretch * ndtri(end))) for end in ends)
        )


def _starts(ordered: Floats, cuts: Iterable[int], most: int) -> list[int]:
    """Of runs of at least FEWEST neighbours. One ends at each cut that leaves enough on both sides; none in a tie."""
    edges, size = [0], max(FEWEST, len(ordered) // most)
    for cut in sorted(cuts):
        if edges[-1] + FEWEST <= cut <= len(ordered) - FEWEST:
            edges.append(cut)
    starts: list[int] = []
    for start, end in pairwise([*edges, len(ordered)]):
        while start + FEWEST <= end or not starts:
            starts.append(start)
            last = ordered[min(start + size, end) - 1]
            first, after = ordered.searchsorted([last - 1e-9, last + 1e-9]).tolist()
            start = first if after - first >= size and first >= start + FEWEST else after  # a large tie stands alone
    return starts


def _squares_within(values: Floats, starts: list[int], sizes: NDArray[np.intp]) -> float:
    return round(float(((values - np.repeat(np.add.reduceat(values, starts) / sizes, sizes)) ** 2).sum()), 2)


def _added(total: Any, more: Any) -> Any:
    return tuple(map(sum, zip(total, more, strict=True))) if isinstance(total, tuple) else total + more
