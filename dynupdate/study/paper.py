"""The paper's own design, for `compare --as-published` alone: no outcome delay, no guards, fits stopped as in R."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dynupdate.config.update import Policy
from dynupdate.periods import Calendar
from dynupdate.stats.logistic import Floats, derivatives, independent_columns
from dynupdate.update.guards import Decision, Trail, guarded
from dynupdate.update.step import State, carried_out, not_due
from dynupdate.update.timeline import Timeline
from dynupdate.update.updater import Occasion, Updater, checked_proposal
from dynupdate.update.window import Fitted, Window


class GlmWindow(Window):
    def shift(self, coefficients: Floats) -> Fitted:
        return Fitted(fit_like_glm(np.ones((self.patients, 1)), self.y, self.log_odds(coefficients), self.weights), 1)

    def _fit(self, x: Floats, centre: Floats, names: Sequence[str]) -> Fitted:
        return Fitted(fit_like_glm(x, self.y, weights=self.weights), len(names))


def as_in_the_paper(timeline: Timeline) -> Timeline:
    return replace(timeline.unshared().matured_only(), calendar=Calendar(timeline.calendar.unit), window_type=GlmWindow)


def unguarded_step(
    state: State, timeline: Timeline, period: int, updater: Updater, policy: Policy
) -> tuple[Decision, State]:
    occasion = Occasion(period, timeline.known_at(period), state.champion, state.baseline, policy)
    memory = updater.observe(state.memory, occasion)
    decision = not_due(occasion) or _unguarded(updater, memory, occasion)
    return decision, replace(carried_out(decision, state, occasion), memory=memory)


def _unguarded(updater: Updater, memory: Any, occasion: Occasion) -> Decision:
    if not occasion.window.patients:
        return guarded(updater, memory, occasion, Trail())
    proposal = checked_proposal(updater, memory, occasion)
    candidate = replace(proposal, standard_errors=None, covariance=None).applied_to(occasion.champion)
    return Decision(proposal.action, proposal.reason, proposal, candidate)


def fit_like_glm(x: Floats, y: Floats, offset: Floats | None = None, weights: Floats | None = None) -> Floats:
    """The coefficients at which R's `glm` stops, whether or not a maximum exists; 0 where it would give NA.

    That is: start from risks of 1/4 and 3/4, take full steps, and stop after 25 or once the deviance settles to 1e-8.
    """
    independent = independent_columns(x if weights is None else x[weights > 0])
    x = x if independent.all() else x[:, independent]
    target = (2 * y - 1) * (np.log(3) + 4 / 3) - (0 if offset is None else offset)
    products = x.T @ x
    coefficients = np.linalg.solve(products, x.T @ target)
    previous = len(y) * np.log(0.75)
    for _ in range(24):
        value, gradient, information = derivatives(x, y, coefficients, offset, weights)
        if abs(value - previous) < 1e-8 * (abs(value) + 0.05):
            break
        try:
            step = np.asarray(np.linalg.solve(information, gradient))
        except np.linalg.LinAlgError:
            break
        if not (np.abs(step) < 1e18 / np.sqrt(np.diag(products))).all():  # R's floor on the weights stops such a step
            break
        coefficients, previous = coefficients + step, value
    result = np.zeros(len(independent))
    result[independent] = coefficients
    return result
