"""The strategies, by the name that the config uses. A new one is a file in this folder and a line in this table."""

from dynupdate.updating.strategies import (
    adaptive,
    closed_test,
    intercept,
    intercept_slope,
    never,
    refit,
    shrunken_refit,
)
from dynupdate.updating.strategy import Strategy

STRATEGIES: dict[str, Strategy] = {
    "never": Strategy(never.propose, windowed=False),
    "intercept": Strategy(intercept.propose),
    "intercept-slope": Strategy(intercept_slope.propose),
    "refit": Strategy(refit.propose, needs_predictors=True),
    "closed-test": Strategy(closed_test.propose),
    "shrunken-refit": Strategy(shrunken_refit.propose, needs_predictors=True),
    "adaptive": Strategy(adaptive.propose, windowed=False, learn=adaptive.learn),
}
