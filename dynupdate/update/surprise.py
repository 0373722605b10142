"""Sets a cohort aside if it is far from what the periods before it foretold, as a broken feed is.

What is foretold is the frozen baseline's risks, moved by a shift that follows the accepted periods. It needs nothing
of the updater, so a broken feed that an update had begun to learn cannot vouch for itself.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from dynupdate.scoring.model import Model
from dynupdate.stats.logistic import Floats, Prior, expit, fit
from dynupdate.stats.metrics import excess_events
from dynupdate.update.target import Rows
from dynupdate.update.timeline import TIMING_YEARS, Timeline
from dynupdate.update.timing import Timing

_USUAL_STEP = 0.8  # log odds; care does change by this much from one period to the next
_DRIFT = 0.3  # the standard deviation of a year's change in the shift
_UNKNOWN = 9.0  # the variance of the shift before any period
_BEYOND_CHANCE = 3.5  # standard errors from no change at all
_CLEARLY = 2.0  # standard errors beyond the usual step
_PROBABLY = 1.0  # the same for immature periods, which cost little to pass over


class Screen(NamedTuple):
    shift: float = 0.0
    variance: float = _UNKNOWN
    doubted: tuple[int, ...] = ()  # the latest periods, which wait to be confirmed
    dismissed: tuple[int, ...] = ()  # periods that later ones did not bear out; nothing learns from them
    reason: str = ""  # why the latest are doubted


def begin(timeline: Timeline, period: int, baseline: Model) -> Screen:
    """From the years before `period`, which are taken as sound."""
    screen = Screen()
    for each in range(period - TIMING_YEARS * timeline.calendar.per_year, period):
        screen = _accept(screen, timeline, each, baseline)
    return screen


def confirm(screen: Screen, timeline: Timeline, baseline: Model) -> Screen:
    """The doubted periods are real, so the shift starts afresh from them."""
    doubted, screen = screen.doubted, Screen(screen.shift, dismissed=screen.dismissed)
    for period in doubted:
        screen = _accept(screen, timeline, period, baseline)
    return screen


def examine(screen: Screen, timeline: Timeline, period: int, baseline: Model, max_shift: float) -> Screen:
    rows = timeline.rows(period)
    log_odds = rows.x @ baseline.vector + screen.shift
    reversal = _ranking(rows, log_odds) < -_BEYOND_CHANCE
    far = _far(rows, log_odds, np.ones(len(rows)), screen, max_shift, _CLEARLY)
    if screen.doubted and not (far or reversal) and len(rows):
        halfway = _change(Rows.joined([timeline.rows(each) for each in screen.doubted]), baseline, screen)[0] / 2
        far = bool(rows.worth @ (rows.y - expit(log_odds + halfway)) * halfway > 0)
    if not (far or reversal or (screen.doubted and not len(rows))):
        passed = Screen(screen.shift, screen.variance, dismissed=screen.dismissed + screen.doubted)
        return _accept(passed, timeline, period, baseline)

    screen = screen._replace(doubted=(*screen.doubted, period))
    doubted = Rows.joined([timeline.rows(each) for each in screen.doubted])
    log_odds, label = doubted.x @ baseline.vector + screen.shift, timeline.calendar.label
    span = f"since {label(screen.doubted[0])}" if len(screen.doubted) > 1 else f"in {label(period)}"
    observed, expected = doubted.weight @ doubted.y, expit(log_odds).sum()
    reason = f"{span} there were {observed:,.0f} events where earlier periods foretold about {expected:,.0f}"
    if _ranking(doubted, log_odds) < -_BEYOND_CHANCE:
        return screen._replace(reason=f"{reason}, and they came mostly to the patients at low risk")
    change, error = _change(doubted, baseline, screen)
    if len(screen.doubted) >= max(timeline.calendar.per_year, 2) and abs(change) - error <= max_shift:
        return confirm(screen, timeline, baseline)
    return screen._replace(reason=reason)


def doubted_so_far(screen: Screen, timeline: Timeline, period: int, baseline: Model, max_shift: float) -> list[int]:
    """The immature periods, from the first whose follow-up so far is surprising."""
    pending = timeline.pending()
    if timing := Timing.learn(timeline, period, baseline) if any(map(len, pending)) else None:
        for later, rows in enumerate(pending, period + 1):
            log_odds = rows.x @ baseline.vector
            shares = timing.share_so_far(rows, log_odds)
            if _far(rows, log_odds + screen.shift, shares, screen, max_shift, _PROBABLY):
                return list(range(later, period + len(pending) + 1))
    return []


def _far(rows: Rows, log_odds: Floats, shares: Floats, screen: Screen, max_shift: float, errors: float) -> bool:
    """`shares` are the parts of the risks that have had time to show."""

    def excess(step: float) -> float:
        expected = float(rows.worth @ (shares * expit(log_odds + step)))
        return excess_events(float(rows.worth @ rows.y), expected, float(rows.worth.sum()), screen.variance)

    if not len(rows) or abs(unmoved := excess(0)) < _BEYOND_CHANCE:
        return False
    way, step = np.sign(unmoved), max(_USUAL_STEP, max_shift - 0.7)
    return bool(way * excess(way * step) > errors)


def _ranking(rows: Rows, log_odds: Floats) -> float:
    """How far events go with high risk, in standard errors."""
    if not len(rows):
        return 0.0
    risk, outcome = (each - np.average(each, weights=rows.worth) for each in (log_odds, rows.y))
    spread = sqrt((rows.worth @ risk**2) * (rows.worth @ outcome**2) / rows.worth.sum())
    return float(rows.worth @ (risk * outcome)) / spread if spread > 1e-9 else 0.0


def _change(rows: Rows, baseline: Model, screen: Screen) -> tuple[float, float]:
    """From the shift to these rows, with its standard error."""
    shift, variance = _posterior(rows, baseline, screen.shift, _UNKNOWN)
    return shift - screen.shift, sqrt(variance + screen.variance)


def _accept(screen: Screen, timeline: Timeline, period: int, baseline: Model) -> Screen:
    variance = min(screen.variance + _DRIFT**2 / timeline.calendar.per_year, _UNKNOWN)
    rows = timeline.rows(period)
    if rows.events in (0, len(rows)) and abs(rows.y - expit(rows.x @ baseline.vector + screen.shift)).sum() >= 5:
        return screen._replace(variance=variance)  # one-sided beyond belief, though nothing is there to compare it with
    shift, variance = _posterior(rows, baseline, screen.shift, variance)
    return screen._replace(shift=shift, variance=variance)


def _posterior(rows: Rows, baseline: Model, mean: float, variance: float) -> tuple[float, float]:
    prior = Prior(np.array([mean]), np.array([[1 / variance]]))
    fitted = fit(rows.x[:, :1], rows.y, offset=rows.x @ baseline.vector, prior=prior, weights=rows.worth)
    return float(fitted.coefficients[0]), 1 / float(fitted.information[0, 0])
