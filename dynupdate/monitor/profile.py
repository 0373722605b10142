"""How risks lie among events and among non-events, in a form that shows no patient and can be pooled."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from dynupdate.documents import Part
from dynupdate.stats.logistic import Floats, expit
from dynupdate.stats.metrics import Measure, Sample, measures, undefined_because

FEWEST = 5  # no figure describes a smaller number of patients, events or non-events, other than none
WATCHED = ("in_force", "baseline")
FINE, COARSE = 100, 25  # cells of a pool's grid per unit of log odds
_SPREAD = np.array([-3, -1, 1, 3]) / np.sqrt(5)  # four points with mean 0 and variance 1 stand for a group

Group = tuple[float, float, float]  # neighbours in risk: their weight, and the mean and sd of their log odds


def too_few(*counts: float) -> bool:
    return any(0 < count < FEWEST for count in counts)


def describable(y: Floats) -> bool:
    events = int(y.sum())
    return len(y) > 0 and not too_few(events, len(y) - events)


def missing_because(y: Floats) -> str | None:
    """Why discrimination and calibration are undefined on these outcomes, or withheld."""
    return undefined_because(y) or (None if describable(y) else f"fewer than {FEWEST} events or non-events")


class Sums(Part):
    patients: int = 0
    events: int = 0
    expected: float = 0
    squared_error: float = 0
    log_loss: float = 0
    unseen_events: float = 0  # estimated to have happened to patients who were lost
    extra_variance: tuple[float, float] = (0, 0)  # from their weights, w(w - 1): of the non-events, and of the events

    @property
    def observed(self) -> float:
        return self.events + self.unseen_events


class Profile(Sums):
    groups: tuple[tuple[Group, ...], tuple[Group, ...]]  # of the non-events, then of the events

    @classmethod
    def of(cls, sample: Sample, most_groups: int) -> Self:
        y, risks, weights = sample.y, sample.risks, sample.censoring
        if not describable(y):
            raise ValueError("a profile of so few patients would give one away")
        if sample.censored:  # within a subgroup, too, the weights must add up to the patients
            others = np.where(y == 0, weights + 1e-9, 0)
            weights = y * weights + others * max(len(y) - y @ weights, 1) / (others.sum() or 1)
        non_events, events = (_grouped(sample.log_odds[y == each], weights[y == each], most_groups) for each in (0, 1))
        extra = weights * (weights - 1)
        return cls(
            patients=len(y),
            events=int(y.sum()),
            expected=round(float(risks.sum()), 8),
            squared_error=round(float(weights @ (y - risks) ** 2), 8),
            log_loss=round(float(weights @ np.logaddexp(0, (1 - 2 * y) * sample.log_odds)), 8),
            unseen_events=round(float(y @ (weights - 1)), 8),
            extra_variance=(round(float((1 - y) @ extra), 2), round(float(y @ extra), 2)),
            groups=(non_events, events),
        )


class Pool(Sums):
    """Profiles added up, with their groups on a fixed grid, so that its size does not grow with their number."""

    grid: tuple[dict[int, float], dict[int, float]] = ({}, {})
    resolution: int = FINE

    def plus(self, profiles: Iterable[Profile]) -> Self:
        sums, grid = {name: getattr(self, name) for name in Sums.model_fields}, tuple(map(dict, self.grid))
        for profile in profiles:
            extra = tuple(np.add(sums.pop("extra_variance"), profile.extra_variance).tolist())
            sums = {name: total + getattr(profile, name) for name, total in sums.items()} | {"extra_variance": extra}
            for cells, groups in zip(grid, profile.groups, strict=True):
                counts, means, sds = np.array(groups).reshape(-1, 3).T
                places = np.rint((means[:, None] + sds[:, None] * _SPREAD) * self.resolution).astype(int)
                for place, weight in zip(places.ravel().tolist(), np.repeat(counts / 4, 4).tolist(), strict=True):
                    cells[place] = cells.get(place, 0) + weight
        return self.model_copy(update=sums | {"grid": grid})

    def sample(self) -> Sample:
        points = [(y, place, weight) for y, cells in enumerate(self.grid) for place, weight in cells.items()]
        y, places, weights = np.array(points, dtype=np.float64).T
        totals = np.maximum([self.patients - self.observed, self.observed], 1)
        censoring = (1 + np.array(self.extra_variance) / totals)[y.astype(int)]
        return Sample(y, expit(places / self.resolution), weights / censoring, censoring)

    def measures(self, confidence: float) -> dict[str, Measure]:
        """What follows from the sums is exact. The rest, and the widths of intervals, come from the grid."""
        found, rate = measures(self.sample(), confidence), self.observed / self.patients
        exact = {
            "brier": self.squared_error / self.patients,
            "log_loss": self.log_loss / self.patients,
        }
        if "scaled_brier" in found:
            exact["scaled_brier"] = 1 - exact["brier"] / (rate * (1 - rate))
        for name, value in exact.items():
            near, *ends = found[name]
            found[name] = Measure(value, *(end and end + value - near for end in ends))
        near, *ends = found["observed_over_expected"]
        ratio = self.observed / self.expected
        found["observed_over_expected"] = Measure(ratio, *(end and end * (ratio / near if near else 1) for end in ends))
        return found


def _grouped(log_odds: Floats, weights: Floats, most: int) -> tuple[Group, ...]:
    """Microaggregation: runs of at least FEWEST neighbours. A large tie gets a group of its own."""
    if not len(log_odds):
        return ()
    order = np.argsort(log_odds)
    ordered, size = log_odds[order], max(FEWEST, len(log_odds) // most)
    starts = [0]
    while (start := starts[-1]) + size + FEWEST <= len(ordered):
        end = start + size
        first, after = int(ordered.searchsorted(ordered[end - 1])), int(ordered.searchsorted(ordered[end - 1], "right"))
        if after - first >= size:
            end = after if first <= start else max(first, start + FEWEST)
        starts.append(min(end, len(ordered) - FEWEST))
    counts = np.diff([*starts, len(ordered)])
    means = np.add.reduceat(ordered, starts) / counts
    sds = np.sqrt(np.add.reduceat((ordered - np.repeat(means, counts)) ** 2, starts) / counts)
    return tuple(
        zip(
            np.add.reduceat(weights[order], starts).round(3).tolist(),
            means.round(3).tolist(),
            sds.round(3).tolist(),
            strict=True,
        )
    )
