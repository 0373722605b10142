"""Reasons to hold an update. None looks at how well the candidate fits its own data: it wins there by construction."""

import numpy as np

from dynupdate.config.update import Policy
from dynupdate.stats.logistic import Floats, expit
from dynupdate.update.strategy import Proposal
from dynupdate.update.window import Window


def nothing_to_learn(new: Window, current: Floats, policy: Policy) -> str | None:
    """The periods since the last update are empty, or one-sided beyond belief."""
    if new.patients == 0:
        return "there are no new patients"
    if new.events in (0, new.patients):
        missed = abs(float(expit(new.log_odds(current)).sum()) - new.events)
        if missed >= policy.min_events:
            kind = "events" if new.events == 0 else "non-events"
            return f"the new patients have no {kind} where {missed:.0f} were expected; check how outcomes were coded"
    return None


def too_few(window: Window, policy: Policy) -> str | None:
    count, kind = min((window.events, "events"), (window.patients - window.events, "non-events"))
    if count < policy.min_events:
        return f"the window has too few {kind}: {count}, where {policy.min_events} are needed"
    return None


def failed(proposal: Proposal) -> str | None:
    return None if proposal.converged and np.isfinite(proposal.coefficients).all() else "the fit failed"


def reversed_ranking(proposal: Proposal, window: Window, current: Floats) -> str | None:
    old, new = window.log_odds(current), window.log_odds(proposal.coefficients)
    spread = old - old.mean()
    if np.ptp(old) > 1e-9 and (slope := spread @ new / (spread @ spread)) <= 0:
        return f"the slope is {slope:.2f}, not positive: the update would reverse the ranking of patients"
    return None


def too_large(proposal: Proposal, window: Window, current: Floats, policy: Policy) -> str | None:
    shift = float(window.log_odds(proposal.coefficients - current).mean())
    if abs(shift) > policy.max_shift:
        return f"the mean log odds would move by {shift:+.2f}, past the limit of {policy.max_shift:g}"
    return None
