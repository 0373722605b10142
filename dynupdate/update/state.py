"""All that one period hands to the next."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np

from dynupdate.stats.logistic import Floats, expit
from dynupdate.update.adaptive import Memory
from dynupdate.update.cohort import Cohort

__all__ = ["Memory", "State"]


@dataclass(frozen=True, eq=False)
class State:
    baseline: Floats
    # Coefficients and the day from which they serve, in the order decided. A later decision overrides earlier ones.
    serving: tuple[tuple[date, Floats], ...]
    memory: Memory | None = None
    overruled: bool = False  # since the last period, a person has put back another model

    @classmethod
    def at_baseline(cls, coefficients: Floats) -> Self:
        return cls(coefficients, ((date.min, coefficients),))

    @property
    def champion(self) -> Floats:
        return self.serving[-1][1]

    def promoting(self, coefficients: Floats, in_force_from: date) -> Self:
        return replace(self, serving=(*self.serving, (in_force_from, coefficients)))

    def from_day(self, day: date) -> Self:
        """Without the models that serve nobody from `day` on."""
        return replace(self, serving=self.serving[position_on([start for start, _ in self.serving], day) :])

    def risks_in_force(self, cohort: Cohort) -> Floats:
        """Each patient's risk under the model that was in force on the day they arrived."""
        log_odds = cohort.x @ self.serving[0][1]
        last_day = cohort.days.max().item() if len(cohort) else date.min
        for start, coefficients in self.serving[1:]:
            if start <= last_day:
                log_odds = np.where(cohort.days >= np.datetime64(start), cohort.x @ coefficients, log_odds)
        return expit(log_odds)


def position_on(starts: list[date], day: date) -> int:
    """Which decision is in force on `day`: the last one made that had taken effect."""
    return max(position for position, start in enumerate(starts) if start <= day)
