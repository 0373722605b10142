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


def accuracy(y: Floats, p: Floats) -> dict[str, float]:
    intercept, slope = metrics.calibration_line(y, p)
    return {
        "brier": metrics.brier(y, p),
        "auc": metrics.auc(y, p),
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
