"""Estimate every coefficient afresh. It forgets the current model, so it overfits unless the window is large."""

from dynupdate.update.strategy import Occasion, Proposal, Strategy


def propose(occasion: Occasion) -> Proposal:
    window = occasion.window
    fitted = window.refit(occasion.current)
    reason = (
        f"All {len(window.terms)} coefficients are refitted on {window.patients:,} patients, {window.events:,} events."
    )
    return Proposal("refit", fitted.coefficients, reason, fitted.standard_errors, fitted.converged, fitted.inestimable)


STRATEGY = Strategy(propose, needs_predictors=True)
