"""The closed test (Vergouwe et al. 2017): the simplest update that a likelihood-ratio test against the refit accepts.

Its alpha holds per look, so over years it will change a model that has not drifted.
"""

from dataclasses import replace

from dynupdate.update.strategies import intercept, intercept_slope, never, refit
from dynupdate.update.strategy import LikelihoodRatio, Occasion, Proposal, Strategy

_SIMPLEST_FIRST = (
    ("current model", never.propose),
    ("new intercept", intercept.propose),
    ("new intercept and slope", intercept_slope.propose),
)


def propose(occasion: Occasion) -> Proposal:
    from scipy.special import chdtrc

    window = occasion.window
    chosen = full = refit.propose(occasion)
    rank, best = window.refit(occasion.current).rank, window.log_likelihood(full.coefficients)
    tests = []
    for parameters, (model, simpler) in enumerate(_SIMPLEST_FIRST):
        candidate = simpler(occasion)
        statistic, df = max(0.0, 2 * (best - window.log_likelihood(candidate.coefficients))), rank - parameters
        tests.append(LikelihoodRatio(model, statistic, df, float(chdtrc(df, statistic)) if df else 1.0))
        if tests[-1].p >= occasion.alpha:
            chosen = candidate
            break
    verdicts = "; ".join(
        f"the {test.model} is {'rejected' if test.p < occasion.alpha else 'not rejected'} "
        f"(chi-square {test.statistic:.2f}, df {test.df}, p {test.p:.3g})"
        for test in tests
    )
    return replace(
        chosen,
        reason=f"Against the refit, {verdicts}." + (f" {chosen.reason}" if tests[0].p < occasion.alpha else ""),
        converged=chosen.converged and full.converged,
        inestimable=tuple(dict.fromkeys(full.inestimable + chosen.inestimable)),
        tests=tuple(tests),
    )


STRATEGY = Strategy(propose)
