"""A registry's past, encoded once, and what each arm would have done with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dynupdate.config.update import Policy
from dynupdate.stats.logistic import Floats
from dynupdate.update.cohort import Cohort
from dynupdate.update.cohorts import Cohorts
from dynupdate.update.state import State
from dynupdate.update.step import step


@dataclass(frozen=True, repr=False, eq=False)
class Course:
    """One arm's way through the periods. It holds models and decisions, from which risks follow when asked for."""

    states: list[State] = field(default_factory=list)  # on entering each period
    actions: list[str] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    guarded: list[bool] = field(default_factory=list)


@dataclass(frozen=True, repr=False, eq=False)
class History:
    cohorts: Cohorts
    baseline: Floats
    periods: range  # those after the baseline

    @cached_property
    def scored(self) -> list[Cohort]:
        return [self.cohorts.cohort(period) for period in self.periods]

    @cached_property
    def y(self) -> Floats:
        return np.concatenate([cohort.y for cohort in self.scored])

    @cached_property
    def patients(self) -> Floats:
        return np.array([len(cohort) for cohort in self.scored], dtype=float)

    @property
    def long(self) -> bool:
        """Whether the time goes on long arrays, rather than on the interpreter between them."""
        return bool(self.patients.mean() > 4000)

    def seconds(self, arms: int) -> float:
        """A rough guess at replaying and scoring so many arms."""
        return arms * (4e-4 * len(self.periods) + 3e-8 * len(self.y) * (5 + len(self.baseline)))

    def replay(self, policies: Sequence[Policy]) -> list[Course]:
        """The live job's step, over every period. The arms advance together, so that they share each window's fits."""
        cohorts = replace(self.cohorts)  # with a store of windows that no other thread uses
        courses, states = [Course() for _ in policies], [State.at_baseline(self.baseline)] * len(policies)
        for period in self.periods:
            for position, (policy, course) in enumerate(zip(policies, courses, strict=True)):
                state = states[position]
                taken = step(state, cohorts, period, policy)
                course.states.append(State(state.baseline, state.serving))
                course.actions.append(taken.decision.action)
                course.reasons.append(taken.decision.reason)
                course.guarded.append(taken.decision.guard)
                states[position] = taken.state
        return courses

    def risks(self, course: Course) -> list[Floats]:
        """By period, each patient's risk under the model that was in force for them."""
        return [state.risks_in_force(cohort) for state, cohort in zip(course.states, self.scored, strict=True)]
