"""An arm's scores. Everything here is an aggregate."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np

from dynupdate.config.update import Policy
from dynupdate.monitor.profile import missing_because, too_few
from dynupdate.stats import metrics
from dynupdate.stats.intervals import around, z_for
from dynupdate.stats.logistic import Floats
from dynupdate.study.backtest import Course, History
from dynupdate.update.strategy import HELD, KEEP

_TOTALS = ("brier", "observed_over_expected")
GROUP_COLUMNS = ("patients", "events", "mean_risk", "event_rate")


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    course: Course
    pooled: dict[str, float]
    briers: Floats  # by period; NaN where there were no patients


def run_arms(history: History, policies: Sequence[Policy]) -> list[Result]:
    results = []
    for course in history.replay(policies):
        risks = history.risks(course)
        briers = [metrics.brier(cohort.y, p) for cohort, p in zip(history.scored, risks, strict=True)]
        results.append(Result(course, accuracy(history.y, np.concatenate(risks)) | counts(course), np.array(briers)))
    return results


def by_period(history: History, course: Course) -> list[dict[str, float | str]]:
    """As in the live job, a period with very few events gets no measure from which their risks could be worked out."""
    rows: list[dict[str, float | str]] = []
    for cohort, p in zip(history.scored, history.risks(course), strict=True):
        reason = missing_because(cohort.y) or ""
        shown = _TOTALS if len(cohort) > 1 else ()
        found = {key: nan if reason and key not in shown else x for key, x in accuracy(cohort.y, p).items()}
        rows.append({**found, "undefined_because": reason})
    return rows


def calibration_groups(history: History, course: Course) -> list[dict[str, float]]:
    """Tenths of risk, each joined to a neighbour until none of its counts is from 1 to 4."""

    def small(group: Floats) -> bool:
        return too_few(group[1], group[0] - group[1])

    groups: list[Floats] = []
    for group in np.column_stack(metrics.risk_groups(history.y, np.concatenate(history.risks(course)))):
        if groups and small(groups[-1]):
            group = group + groups.pop()
        groups.append(group)
    while len(groups) > 1 and small(groups[-1]):
        groups.append(groups.pop() + groups.pop())
    return [
        dict(zip(GROUP_COLUMNS, (int(n), int(events), expected / n, events / n), strict=True))
        for n, events, expected in groups
        if not too_few(events, n - events)
    ]


def accuracy(y: Floats, p: Floats) -> dict[str, float]:
    intercept, slope = metrics.calibration_line(y, p)
    auc, low, high = around(*metrics.auc_with_error(y, p), z_for(0.95), 0, 1)
    return {
        "brier": metrics.brier(y, p),
        "auc": auc,
        "auc_low": nan if low is None else low,
        "auc_high": nan if high is None else high,
        "hosmer_lemeshow": metrics.hosmer_lemeshow(y, p)[0],
        "calibration_intercept": intercept,
        "calibration_slope": slope,
        "calibration_in_the_large": metrics.calibration_in_the_large(y, p),
        "observed_over_expected": float(y.sum()) / expected if (expected := float(p.sum())) else nan,
    }


def counts(course: Course) -> dict[str, float]:
    return {
        "updates": sum(action not in (KEEP, HELD) for action in course.actions),
        "held": course.actions.count(HELD),
        "guarded": sum(course.guarded),
    }
