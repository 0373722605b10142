"""An arm's scores. Everything here is an aggregate."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np

from dynupdate.stats import metrics
from dynupdate.stats.logistic import Floats
from dynupdate.study.history import Course, History
from dynupdate.updating.policy import Policy
from dynupdate.updating.strategy import HELD, KEEP

SMALLEST_GROUP = 5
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
    return [
        accuracy(cohort.y, p) | {"undefined_because": metrics.undefined_because(cohort.y) or ""}
        for cohort, p in zip(history.scored, history.risks(course), strict=True)
    ]


def calibration_groups(history: History, course: Course) -> list[dict[str, float]]:
    """Tenths of risk, each joined to a neighbour until it is too large to describe one person."""
    groups: list[Floats] = []
    for group in np.column_stack(metrics.risk_groups(history.y, np.concatenate(history.risks(course)))):
        if groups and min(groups[-1][0], group[0]) < SMALLEST_GROUP:
            group = group + groups.pop()
        groups.append(group)
    return [
        dict(zip(GROUP_COLUMNS, (int(n), int(events), expected / n, events / n), strict=True))
        for n, events, expected in groups
        if n >= SMALLEST_GROUP
    ]


def accuracy(y: Floats, p: Floats) -> dict[str, float]:
    intercept, slope = metrics.calibration_line(y, p)
    auc, error = metrics.auc_with_error(y, p)
    return {
        "brier": metrics.brier(y, p),
        "auc": auc,
        "auc_low": float(np.maximum(auc - 1.959964 * error, 0)),
        "auc_high": float(np.minimum(auc + 1.959964 * error, 1)),
        "hosmer_lemeshow": metrics.hosmer_lemeshow(y, p)[0],
        "calibration_intercept": intercept,
        "calibration_slope": slope,
        "calibration_in_the_large": metrics.calibration_in_the_large(y, p),
        "observed_expected": float(y.sum()) / expected if (expected := float(p.sum())) else nan,
    }


def counts(course: Course) -> dict[str, float]:
    return {
        "updates": sum(action not in (KEEP, HELD) for action in course.actions),
        "held": course.actions.count(HELD),
        "guarded": sum(course.guarded),
    }
