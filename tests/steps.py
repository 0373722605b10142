"""The step on rows that a test has made up."""

from typing import NamedTuple

import numpy as np

from dynupdate.config.update import Policy
from dynupdate.scoring.encoding import Encoding, Term
from dynupdate.scoring.model import Model
from dynupdate.update.guards import Decision
from dynupdate.update.step import State, step
from dynupdate.update.strategies import UPDATERS


class Taken(NamedTuple):
    before: State
    decision: Decision
    state: State

    @property
    def champion(self):
        return self.state.champion.vector


def model_of(coefficients):
    terms = tuple(Term(f"x{position}") for position in range(len(coefficients)))
    return Model(Encoding("", (), terms), ()).with_coefficients(np.array(coefficients, float))


def take_steps(timeline, periods, start, **policy):
    """`start` is a state, or the baseline's coefficients."""
    state, policy, taken = (
        start if isinstance(start, State) else State.at_baseline(model_of(start)),
        Policy(**policy),
        [],
    )
    for period in periods:
        taken.append(Taken(state, *step(state, timeline, period, UPDATERS[policy.strategy], policy)))
        state = taken[-1].state
    return taken
