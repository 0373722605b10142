"""Looks at the patients whose outcomes are still awaited, and keeps the reference that they are compared with."""

from datetime import date

import numpy as np

from dynupdate.config import Config
from dynupdate.data.extract import DAY, Extract
from dynupdate.job.intake import Intake
from dynupdate.ledger.record import Alert
from dynupdate.monitor.case_mix import ENOUGH, ENOUGH_FOR_REFERENCE, Mix, Reference, early_warnings
from dynupdate.scoring.model import Model

EARLY_WARNING = "early-warning"
_MOST_PERIODS = 12  # the newest are enough to warn, however many wait


def reference_after(
    config: Config, extract: Extract, intake: Intake, baseline: Model, periods: range, before: Reference | None
) -> Reference | None:
    """The newest cohort that is large enough, or the largest so far. The whole baseline counts as one."""
    size, chosen = before.patients if before else ENOUGH - 1, None
    for period in periods:
        parts = [each for each in intake.admitted if each <= period] if period == config.baseline_until else [period]
        patients = sum(len(intake.cohorts.cohort(each)) for each in parts)
        if patients >= ENOUGH_FOR_REFERENCE or patients > size:
            size, chosen = patients, (period, parts)
    if chosen is None:
        return before
    period, parts = chosen
    first, *rest = (Mix.of(extract.rows[each], baseline, intake.cohorts.cohort(each).x) for each in parts)
    label = "the baseline" if period == config.baseline_until else config.calendar.label(period)
    return sum(rest, first).as_reference(label, baseline.encoding)


def early_alerts(
    config: Config, extract: Extract, baseline: Model, reference: Reference | None, since: int, as_of: date
) -> list[Alert]:
    """From the rows of period `since` on that had arrived by `as_of`."""
    calendar, mixes = config.calendar, {}
    for period in sorted(each for each in extract.rows if since <= each <= calendar.containing(as_of))[-_MOST_PERIODS:]:
        rows = extract.rows[period]
        rows = rows if calendar.end(period) <= as_of else rows[rows[DAY] <= np.datetime64(as_of)]
        if len(rows):
            mixes[calendar.label(period)] = Mix.of(rows, baseline)
    return [Alert(kind=EARLY_WARNING, text=text) for text in early_warnings(mixes, reference, baseline.encoding.names)]
