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

Group = tuple[int, float, float]  # neighbours in risk: their count, and the mean and sd of their log odds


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


class Profile(Sums):
    groups: tuple[tuple[Group, ...], tuple[Group, ...]]  # of the non-events, then of the events

    @classmethod
    def of(cls, y: Floats, log_odds: Floats, most_groups: int) -> Self:
        if not describable(y):
            raise ValueError("a profile of so few patients would give one away")
        risks = expit(log_odds)
        return cls(
            patients=len(y),
            events=int(y.sum()),
            expected=round(float(risks.sum()), 8),
            squared_error=round(float(((y - risks) ** 2).sum()), 8),
            log_loss=round(float(np.logaddexp(0, (1 - 2 * y) * log_odds).sum()), 8),
            groups=(_grouped(log_odds[y == 0], most_groups), _grouped(log_odds[y == 1], most_groups)),
        )


class Pool(Sums):
    """Profiles added up, with their groups on a fixed grid, so that its size does not grow with their number."""

    grid: tuple[dict[int, float], dict[int, float]] = ({}, {})
    resolution: int = FINE

    def plus(self, profiles: Iterable[Profile]) -> Self:
        sums, grid = {name: getattr(self, name) for name in Sums.model_fields}, tuple(map(dict, self.grid))
        for profile in profiles:
            sums = {name: total + getattr(profile, name) for name, total in sums.items()}
            for cells, groups in zip(grid, profile.groups, strict=True):
                counts, means, sds = np.array(groups).reshape(-1, 3).T
                places = np.rint((means[:, None] + sds[:, None] * _SPREAD) * self.resolution).astype(int)
                for place, weight in zip(places.ravel().tolist(), np.repeat(counts / 4, 4).tolist(), strict=True):
                    cells[place] = cells.get(place, 0) + weight
        return self.model_copy(update=sums | {"grid": grid})

    def sample(self) -> Sample:
        points = [(y, place, weight) for y, cells in enumerate(self.grid) for place, weight in cells.items()]
        y, places, weights = np.array(points, dtype=np.float64).T
        return Sample(y, expit(places / self.resolution), weights)

    def measures(self, confidence: float) -> dict[str, Measure]:
        """What follows from the sums is exact. The rest, and the widths of intervals, come from the grid."""
        found, rate = measures(self.sample(), confidence), self.events / self.patients
        exact = {
            "observed_over_expected": self.events / self.expected,
            "brier": self.squared_error / self.patients,
            "log_loss": self.log_loss / self.patients,
        }
        if "scaled_brier" in found:
            exact["scaled_brier"] = 1 - exact["brier"] / (rate * (1 - rate))
        for name, value in exact.items():
            near, *ends = found[name]
            found[name] = Measure(value, *(end and end + value - near for end in ends))
        return found


def _grouped(log_odds: Floats, most: int) -> tuple[Group, ...]:
    """Microaggregation: runs of at least FEWEST neighbours. A large tie gets a group of its own."""
    if not len(log_odds):
        return ()
    ordered, size = np.sort(log_odds), max(FEWEST, len(log_odds) // most)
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
    return tuple(zip(counts.tolist(), means.round(3).tolist(), sds.round(3).tolist(), strict=True))
