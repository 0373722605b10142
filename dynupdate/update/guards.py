"""Whether an update goes ahead. No guard looks at how well it fits its own data: it wins there by construction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dynupdate.config.update import Policy, has_window
from dynupdate.scoring.model import Model
from dynupdate.stats.logistic import Floats, expit
from dynupdate.update.updater import HELD, KEEP, Occasion, Proposal, Updater, with_priors_named
from dynupdate.update.window import Window


@dataclass(frozen=True)
class Decision:
    action: str  # KEEP, HELD, or the update that was applied
    reason: str
    proposal: Proposal | None = None
    candidate: Model | None = None  # promoted, or else sound and waiting for a person
    guard: bool = False  # a guard held the update, or a prior stood in for maximum likelihood

    @property
    def promoted(self) -> bool:
        return self.action not in (KEEP, HELD)


def guarded(updater: Updater, memory: Any, occasion: Occasion) -> Decision:
    policy, window, current = occasion.policy, occasion.window, occasion.champion.vector
    windowed = has_window(policy.strategy)
    if windowed and (cause := _too_few(window, policy)):
        return Decision(HELD, f"Held: {cause}.", guard=True)
    proposal = updater.propose(memory, occasion)
    reason, with_prior = with_priors_named(proposal.reason, proposal.inestimable), bool(proposal.inestimable)
    if proposal.action == KEEP:
        return Decision(KEEP, reason, proposal, guard=with_prior)
    if cause := (
        _nothing_to_learn(occasion.past.window(occasion.period, policy.interval), current, policy)
        or _failed(proposal)
        or (_reversed_ranking(proposal, window, current) if windowed else None)
    ):
        return Decision(HELD, f"Held: {cause}.", proposal, guard=True)
    candidate = occasion.champion.with_coefficients(proposal.coefficients, proposal.standard_errors)
    if cause := _too_large(proposal, window, current, policy):
        return Decision(HELD, f"Held for a person to decide: {cause}. {reason}", proposal, candidate, guard=True)
    if policy.promotion == "review":
        return Decision(HELD, f"Held for review. {reason}", proposal, candidate, with_prior)
    return Decision(proposal.action, reason, proposal, candidate, with_prior)


def _nothing_to_learn(new: Window, current: Floats, policy: Policy) -> str | None:
    """The periods since the last update are empty, or one-sided beyond belief."""
    if new.patients == 0:
        return "there are no new patients"
    if not (new.events and new.non_events):
        risks = expit(new.log_odds(current))
        missed = abs(float((risks - new.y).sum() if new.weights is None else (risks - new.y) @ new.weights))
        if missed >= policy.min_events:
            kind = "events" if new.events == 0 else "non-events"
            return f"the new patients have no {kind} where {missed:.0f} were expected; check how outcomes were coded"
    return None


def _too_few(window: Window, policy: Policy) -> str | None:
    count, kind = min((window.events, "events"), (window.non_events, "non-events"))
    if count < policy.min_events:
        return f"the window has too few {kind}: {count}, where {policy.min_events} are needed"
    return None


def _failed(proposal: Proposal) -> str | None:
    return None if proposal.converged and np.isfinite(proposal.coefficients).all() else "the fit failed"


def _reversed_ranking(proposal: Proposal, window: Window, current: Floats) -> str | None:
    old, new = window.log_odds(current), window.log_odds(proposal.coefficients)
    spread = old - old.mean()
    if np.ptp(old) > 1e-9 and (slope := spread @ new / (spread @ spread)) <= 0:
        return f"the slope is {slope:.2f}, not positive: the update would reverse the ranking of patients"
    return None


def _too_large(proposal: Proposal, window: Window, current: Floats, policy: Policy) -> str | None:
    shift = float(window.log_odds(proposal.coefficients - current).mean())
    if abs(shift) > policy.max_shift:
        return f"the mean log odds would move by {shift:+.2f}, past the limit of {policy.max_shift:g}"
    return None
