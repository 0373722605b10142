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
_PROBABLY = 1.25  # standard errors beyond the usual step
_FLIP_EVIDENT = 7.0  # the log likelihood ratio for outcomes that are coded the other way round


class Screen(NamedTuple):
    shift: float = 0.0
    variance: float = _UNKNOWN
    doubted: tuple[int, ...] = ()  # the latest periods, which wait to be confirmed
    dismissed: tuple[int, ...] = ()  # periods that later ones did not bear out; nothing learns from them
    reason: str = ""  # why the latest are doubted
    earlier: tuple[float, ...] = ()  # the shift after each accepted period of the last years


def begin(timeline: Timeline, period: int, baseline: Model) -> Screen:
    """From the years before `period`, which are taken as sound."""
    screen = Screen()
    for each in range(period - TIMING_YEARS * timeline.calendar.per_year, period):
        screen = _accept(screen, timeline, each, baseline)
    return screen


def confirm(screen: Screen, timeline: Timeline, baseline: Model) -> Screen:
    """The doubted periods are real, so the shift starts afresh from them."""
    doubted, screen = screen.doubted, screen._replace(variance=_UNKNOWN, doubted=(), reason="")
    for period in doubted:
        screen = _accept(screen, timeline, period, baseline)
    return screen


def examine(screen: Screen, timeline: Timeline, period: int, baseline: Model, max_shift: float) -> Screen:
    rows = timeline.rows(period)
    log_odds = rows.x @ baseline.vector + screen.shift
    far, flipped = _far(rows, log_odds, screen, max_shift, _PROBABLY), _flipped(rows, log_odds)
    if far and not flipped and (back := _way_back(screen, rows, baseline)):
        screen, far = back, False
    if screen.doubted and not (far or flipped) and len(rows):
        far = _like_the_doubted(screen, timeline, rows, baseline)
    if not (far or flipped or (screen.doubted and not len(rows))):
        return _accept(dismiss(screen), timeline, period, baseline)

    screen = screen._replace(doubted=(*screen.doubted, period))
    doubted = Rows.joined([timeline.rows(each) for each in screen.doubted])
    log_odds, label = doubted.x @ baseline.vector + screen.shift, timeline.calendar.label
    span = f"since {label(screen.doubted[0])}" if len(screen.doubted) > 1 else f"in {label(period)}"
    observed, expected = doubted.weight @ doubted.y, expit(log_odds).sum()
    reason = f"{span} there were {observed:,.0f} events where earlier periods foretold about {expected:,.0f}"
    if _flipped(doubted, log_odds):
        return screen._replace(reason=f"{reason}, and they came mostly to the patients at low risk")
    change, error = _change(doubted, baseline, screen)
    lasting = len(screen.doubted) >= max(timeline.calendar.per_year, 2) and abs(change) - error <= max_shift
    usual_after_all = not _far(doubted, log_odds, screen, max_shift, 0.5)
    return confirm(screen, timeline, baseline) if lasting or usual_after_all else screen._replace(reason=reason)


def dismiss(screen: Screen) -> Screen:
    return screen._replace(doubted=(), reason="", dismissed=screen.dismissed + screen.doubted)


def _way_back(screen: Screen, rows: Rows, baseline: Model) -> Screen | None:
    """A return to a recent level is no surprise: the periods between may have been the broken ones."""
    shift = screen.shift + _change(rows, baseline, screen)[0]
    near = [place for place, then in enumerate(screen.earlier) if abs(shift - then) < abs(shift - screen.shift) / 3]
    return dismiss(screen)._replace(variance=_UNKNOWN, earlier=screen.earlier[: near[-1]]) if near else None


def _like_the_doubted(screen: Screen, timeline: Timeline, rows: Rows, baseline: Model) -> bool:
    """More than like the periods before them."""
    doubted = Rows.joined([timeline.rows(each) for each in screen.doubted])
    log_odds = rows.x @ baseline.vector + screen.shift
    if _flipped(doubted, doubted.x @ baseline.vector + screen.shift):
        return _evidence_of_a_flip(rows, log_odds) > 0
    halfway = _change(doubted, baseline, screen)[0] / 2
    return bool(rows.worth @ (rows.y - expit(log_odds + halfway)) * halfway > 0)


def _flipped(rows: Rows, log_odds: Floats) -> bool:
    ranking = _ranking(rows, log_odds)
    return ranking < -_BEYOND_CHANCE or (ranking < -_PROBABLY and _evidence_of_a_flip(rows, log_odds) > _FLIP_EVIDENT)


def _evidence_of_a_flip(rows: Rows, log_odds: Floats) -> float:
    return float(rows.worth @ ((1 - 2 * rows.y) * log_odds))


def doubted_so_far(screen: Screen, timeline: Timeline, period: int, baseline: Model, max_shift: float) -> list[int]:
    """The immature periods, from the first whose follow-up so far is surprising."""
    pending = timeline.pending()
    if timing := Timing.learn(timeline, period, baseline) if any(map(len, pending)) else None:
        for later, rows in enumerate(pending, period + 1):
            log_odds = rows.x @ baseline.vector
            shares = timing.share_so_far(rows, log_odds)
            if _far(rows, log_odds + screen.shift, screen, max_shift, _PROBABLY, shares):
                return list(range(later, period + len(pending) + 1))
    return []


def _far(
    rows: Rows, log_odds: Floats, screen: Screen, max_shift: float, errors: float, shares: Floats | float = 1
) -> bool:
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
    earlier = (*screen.earlier, round(shift, 3))[-TIMING_YEARS * timeline.calendar.per_year :]
    return screen._replace(shift=shift, variance=variance, earlier=earlier)


def _posterior(rows: Rows, baseline: Model, mean: float, variance: float) -> tuple[float, float]:
    prior = Prior(np.array([mean]), np.array([[1 / variance]]))
    fitted = fit(rows.x[:, :1], rows.y, offset=rows.x @ baseline.vector, prior=prior, weights=rows.worth)
    return float(fitted.coefficients[0]), 1 / float(fitted.information[0, 0])
