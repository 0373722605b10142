"""Observed against expected events so far, in the periods that have not matured."""

from datetime import date
from math import sqrt

import numpy as np

from dynupdate.config.review import ReviewSettings
from dynupdate.documents import Part
from dynupdate.stats.logistic import Floats, expit, fit
from dynupdate.stats.metrics import excess_events, z_for
from dynupdate.update.batches import FEWEST
from dynupdate.update.step import State
from dynupdate.update.target import Rows
from dynupdate.update.timeline import TIMING_YEARS, Timeline
from dynupdate.update.timing import Timing

_SMALLEST_CHANGE = 0.1  # of the expected events; at a large volume, smaller ones are significant and do not matter


class SoFar(Part):
    period: str
    patients: int
    observed: float
    expected: float  # by the models in force
    baseline_expected: float


class Provisional(Part):
    cut_off: date
    periods: tuple[SoFar, ...]
    warning: str | None = None


def provisional(past: Timeline, period: int, state: State, settings: ReviewSettings) -> Provisional | None:
    """As things stood when `period` matured. None with a bare flag, or while too few events show their timing."""
    pending = {later: rows for later, rows in enumerate(past.pending(), period + 1) if len(rows) >= FEWEST}
    if not pending or (timing := Timing.learn(past, period, state.baseline)) is None:
        return None
    shares = {later: timing.share_so_far(rows, rows.x @ state.baseline.vector) for later, rows in pending.items()}
    periods = [
        SoFar(
            period=past.calendar.label(later),
            patients=len(rows),
            observed=round(float(rows.weight @ rows.y), 1),
            expected=round(float(shares[later] @ state.risks_in_force(rows)), 1),
            baseline_expected=round(float(shares[later] @ rows.risks(state.baseline)), 1),
        )
        for later, rows in pending.items()
    ]
    warning = _warning(past, period, state, pending, shares, settings.false_alarm_rate)
    return Provisional(cut_off=past.calendar.cut_off(period), periods=tuple(periods), warning=warning)


def _warning(
    past: Timeline, period: int, state: State, pending: dict[int, Rows], shares: dict[int, Floats], rate: float
) -> str | None:
    """Tests each run of periods that ends with the newest, since the change may have begun in any of them.

    The yardstick is the baseline as recalibrated on recent matured periods: unlike the models in force, it has not
    learnt from these patients, and its own error is known.
    """
    per_year = past.calendar.per_year
    recent = past.between(period - TIMING_YEARS * per_year + 1, period)
    y, worth = np.concatenate([rows.y for rows in recent]), np.concatenate([rows.worth for rows in recent])
    offset = np.concatenate([rows.x @ state.baseline.vector for rows in recent])
    [shift] = fit(np.ones((len(y), 1)), y, offset=offset, weights=worth).coefficients
    totals, looks = np.zeros(4), []
    for later, rows in reversed(pending.items()):
        risks = expit(rows.x @ state.baseline.vector + shift)
        totals += rows.worth @ np.column_stack([rows.y, shares[later] * risks, risks, np.ones(len(rows))])
        observed, expected, in_the_end, patients = totals.tolist()
        # The yardstick rests on those of the recent events that came as early as these.
        variance = in_the_end / max(expected, 1e-9) / float(worth @ y)
        if abs(observed - expected) > _SMALLEST_CHANGE * expected:
            looks.append((abs(excess_events(observed, expected, patients, variance)), later, observed / expected))
    # The runs overlap, so together they count as about the square root of their number.
    if not looks or max(looks)[0] < z_for(1 - rate / per_year / sqrt(len(pending))):
        return None
    _, first, ratio = max(looks)
    return (
        f"Provisional: patients who arrived from {past.calendar.label(first)} on have so far had {abs(ratio - 1):.0%} "
        f"{'more' if ratio > 1 else 'fewer'} events than those of the last {TIMING_YEARS} matured years had "
        "by the same time, allowing for case mix. The risk, the timing of events or their reporting has changed."
    )
