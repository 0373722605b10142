"""Recalibrate the level: logit P(y) = a + the current log odds. It cannot follow a change in effects."""

from math import exp

from dynupdate.update.strategy import Occasion, Proposal, Strategy


def propose(occasion: Occasion) -> Proposal:
    fitted = occasion.window.shift(occasion.current)
    shift = float(fitted.coefficients[0])
    coefficients = occasion.current.copy()
    coefficients[0] += shift
    reason = (
        f"The level moves by {shift:+.3f} log odds: every patient's odds are multiplied by {exp(min(shift, 99)):.2f}."
    )
    return Proposal("intercept", coefficients, reason, converged=fitted.converged)


STRATEGY = Strategy(propose)
