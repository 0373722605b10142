"""What a strategy is given and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass

from dynupdate.stats.logistic import Floats
from dynupdate.update.cohorts import Cohorts
from dynupdate.update.state import Memory, State
from dynupdate.update.window import Window

KEEP = "keep"
HELD = "held"


@dataclass(frozen=True)
class Occasion:
    """An update that is due."""

    current: Floats  # the champion's coefficients
    window: Window
    alpha: float
    lead: float  # periods from this one to the middle of the time that the update will serve
    memory: Memory | None = None
    interval: int = 1  # periods that the update will serve


@dataclass(frozen=True)
class LikelihoodRatio:
    """A simpler model tested against the refit."""

    model: str
    statistic: float
    df: int
    p: float


@dataclass(frozen=True)
class Proposal:
    action: str  # KEEP, or the kind of update
    coefficients: Floats
    reason: str
    standard_errors: Floats | None = None
    converged: bool = True
    inestimable: tuple[str, ...] = ()
    tests: tuple[LikelihoodRatio, ...] = ()


@dataclass(frozen=True)
class Strategy:
    propose: Callable[[Occasion], Proposal]
    windowed: bool = True  # fits a window by maximum likelihood
    needs_predictors: bool = False  # a vendor's score is not enough
    learn: Callable[[State, Cohorts, int], Memory] | None = (
        None  # absorbs every period, whether an update is due or not
    )
