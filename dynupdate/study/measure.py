"""An arm's scores. Everything here is an aggregate."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np

from dynupdate.config.update import Policy
from dynupdate.monitor.period import missing_because, period_measures
from dynupdate.stats.logistic import Floats
from dynupdate.stats.metrics import Measure, Sample, measures, risk_groups
from dynupdate.study.backtest import Backtest, Course
from dynupdate.update.batches import too_few
from dynupdate.update.updater import HELD, KEEP, Updater

GROUP_COLUMNS = ("patients", "events", "mean_risk", "event_rate")
_CALIBRATION = ("calibration_intercept", "calibration_slope", "calibration_in_the_large", "observed_over_expected")


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    course: Course
    pooled: dict[str, float]
    briers: Floats  # by period; NaN where there were no patients


def run_arms(backtest: Backtest, arms: Sequence[tuple[Updater, Policy]]) -> list[Result]:
    results = []
    for course in backtest.replay(arms):
        samples = backtest.samples(course)
        counts = {
            "updates": sum(action not in (KEEP, HELD) for action in course.actions),
            "held": course.actions.count(HELD),
            "guarded": sum(course.guarded),
        }
        pooled = _columns(measures(Sample.joined(samples), 0.95)) | counts
        results.append(Result(course, pooled, np.array([sample.brier for sample in samples])))
    return results


def by_period(backtest: Backtest, course: Course) -> list[dict[str, object]]:
    return [
        {
            **_columns(period_measures(each, 0.95)),
            "undefined_because": missing_because(each.y) or "",
        }
        for each in backtest.samples(course)
    ]


def calibration_groups(backtest: Backtest, course: Course) -> list[dict[str, float]]:
    """Tenths of risk, each joined to a neighbour until it has enough patients."""
    groups: list[Floats] = []
    everyone = Sample.joined(backtest.samples(course))
    for group in np.column_stack(risk_groups(everyone)):
        if groups and too_few(groups[-1][0]):
            group = group + groups.pop()
        groups.append(group)
    while len(groups) > 1 and too_few(groups[-1][0]):
        groups.append(groups.pop() + groups.pop())
    return [
        dict(zip(GROUP_COLUMNS, (int(n), round(events), expected / n, events / n), strict=True))
        for n, events, expected in groups
        if not too_few(n)
    ]


def _columns(found: dict[str, Measure]) -> dict[str, float]:
    values = {name: measure.value for name, measure in found.items()}
    if (auc := found.get("auc")) and auc.low is not None and auc.high is not None:
        values |= {"auc_low": auc.low, "auc_high": auc.high}
    return {
        name: values.get(name, nan)
        for name in ("brier", "auc", "auc_low", "auc_high", "hosmer_lemeshow", *_CALIBRATION)
    }
