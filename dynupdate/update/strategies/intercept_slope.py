"""Recalibrate level and spread: logit P(y) = a + b x the current log odds (Cox 1958). Noisy with few events."""

from dynupdate.update.strategy import Occasion, Proposal, Strategy


def propose(occasion: Occasion) -> Proposal:
    fitted = occasion.window.line(occasion.current)
    intercept, slope = fitted.coefficients
    coefficients = slope * occasion.current
    coefficients[0] += intercept
    reason = f"Level and spread move: new log odds = {intercept:+.3f} {slope:+.3f} x old log odds."
    return Proposal("intercept-slope", coefficients, reason, converged=fitted.converged, inestimable=fitted.inestimable)


STRATEGY = Strategy(propose)
