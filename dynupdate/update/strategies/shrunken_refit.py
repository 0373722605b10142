"""Move from the recalibrated model towards the refit by max(0, 1 - df / chi-square) (after Steyerberg et al. 2004)."""

from dataclasses import replace

from dynupdate.update.strategies import intercept, intercept_slope
from dynupdate.update.strategy import Occasion, Proposal, Strategy


def propose(occasion: Occasion) -> Proposal:
    window = occasion.window
    recalibrated, full = intercept_slope.propose(occasion), window.refit(occasion.current)
    statistic = 2 * (window.log_likelihood(full.coefficients) - window.log_likelihood(recalibrated.coefficients))
    df = full.rank - 2
    share = 1 - df / statistic if statistic > df > 0 else 0.0
    blend = recalibrated.coefficients + share * (full.coefficients - recalibrated.coefficients)
    levelled = intercept.propose(replace(occasion, current=blend))
    return Proposal(
        "shrunken-refit",
        levelled.coefficients,
        f"{recalibrated.reason} Effects then move {share:.0%} of the way to the refit "
        f"(chi-square {max(statistic, 0):.2f}, df {max(df, 0)}).",
        converged=recalibrated.converged and full.converged and levelled.converged,
        inestimable=recalibrated.inestimable + full.inestimable,
    )


STRATEGY = Strategy(propose, needs_predictors=True)
