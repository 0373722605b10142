"""Looks at the patients whose outcomes are still awaited, and keeps the reference that they are compared with."""

from datetime import date

import numpy as np

from dynupdate.job.intake import Intake
from dynupdate.ledger.record import Alert
from dynupdate.monitor.case_mix import ENOUGH, ENOUGH_FOR_REFERENCE, Mix, Reference, early_warnings
from dynupdate.scoring.model import Model

_MOST_PERIODS = 12  # the newest are enough to warn, however many wait


def reference_after(intake: Intake, baseline: Model, periods: range, before: Reference | None) -> Reference | None:
    """The newest cohort that is large enough, or the largest so far. The whole baseline counts as one."""
    size, chosen = before.patients if before else ENOUGH - 1, None
    for period in periods:
        if (patients := intake.flow(period).patients) >= ENOUGH_FOR_REFERENCE or patients > size:
            size, chosen = patients, period
    if chosen is None:
        return before
    parts, label = [chosen], intake.config.calendar.label(chosen)
    if chosen == intake.config.baseline_until:
        parts, label = [each for each in intake.admitted if each <= chosen], "the baseline"
    first, *rest = (Mix.of(intake.extract.cohorts[p].columns, baseline, intake.admitted[p].rows.x) for p in parts)
    return sum(rest, first).as_reference(label, baseline.encoding)


def early_alerts(intake: Intake, baseline: Model, reference: Reference | None, since: int, as_of: date) -> list[Alert]:
    """From the rows of period `since` on that had arrived by `as_of`."""
    calendar, cohorts, mixes = intake.config.calendar, intake.extract.cohorts, {}
    for period in [each for each in cohorts if since <= each <= calendar.containing(as_of)][-_MOST_PERIODS:]:
        columns, arrived = cohorts[period].columns, cohorts[period].follow_up.arrival <= np.datetime64(as_of)
        if arrived.any():
            mixes[calendar.label(period)] = Mix.of(columns if arrived.all() else columns[arrived], baseline)
    return [
        Alert(kind="early-warning", text=text) for text in early_warnings(mixes, reference, baseline.encoding.names)
    ]
