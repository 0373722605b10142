"""One period: learn from its cohort, and update if that is due. The live job and every arm of a study use it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np

from dynupdate.config.update import Policy
from dynupdate.scoring.model import Model
from dynupdate.stats.logistic import Floats
from dynupdate.update.guards import Decision, guarded
from dynupdate.update.target import Rows
from dynupdate.update.timeline import Timeline
from dynupdate.update.updater import KEEP, Occasion, Updater

Judge = Callable[[Updater, Any, Occasion], Decision]


@dataclass(frozen=True, eq=False)
class State:
    """All that one period hands to the next."""

    baseline: Model
    # Each model and the day from which it serves, in the order decided. A later decision overrides earlier ones.
    serving: tuple[tuple[date, Model], ...]
    memory: Any = None  # the updater's own
    overruled: bool = False  # since the last period, a person has put back another model

    @classmethod
    def at_baseline(cls, model: Model) -> Self:
        return cls(model, ((date.min, model),))

    @property
    def champion(self) -> Model:
        return self.serving[-1][1]

    def risks_in_force(self, rows: Rows) -> Floats:
        """Each patient's risk under the model that was in force on the day they arrived."""
        risks = rows.risks(self.serving[0][1])
        last_day = rows.arrival.max().item() if len(rows) else date.min
        for start, model in self.serving[1:]:
            if start <= last_day:
                risks = np.where(rows.arrival >= np.datetime64(start), rows.risks(model), risks)
        return risks


def position_on(starts: list[date], day: date) -> int:
    """Which decision is in force on `day`: the last one made that had taken effect."""
    return max(position for position, start in enumerate(starts) if start <= day)


def step(
    state: State, timeline: Timeline, period: int, updater: Updater, policy: Policy, judge: Judge = guarded
) -> tuple[Decision, State]:
    calendar, serving = timeline.calendar, state.serving
    past = timeline.known_at(period) if policy.early else timeline.known_at(period).matured_only()
    occasion = Occasion(period, past, state.champion, state.baseline, policy, state.overruled)
    memory = updater.observe(state.memory, occasion)
    if wait := (timeline.baseline_until - period) % policy.interval:
        decision = Decision(KEEP, f"No update is due until {calendar.label(period + wait)}.")
    else:
        decision = judge(updater, memory, occasion)
    if decision.promoted and decision.candidate:
        serving = (*serving, (calendar.start(calendar.serves_from(period)), decision.candidate))
    serving = serving[position_on([start for start, _ in serving], calendar.start(period + 1)) :]
    return decision, State(state.baseline, serving, memory)
