"""A finished study. Only `predictions` gives anything about one patient."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dynupdate.config import Config
from dynupdate.errors import InputError
from dynupdate.stats.logistic import Floats
from dynupdate.stats.paired import holm, not_beaten, paired_difference, wilcoxon
from dynupdate.study import measure, tables
from dynupdate.study.arms import NEVER, Arm
from dynupdate.study.backtest import History
from dynupdate.study.prepare import Prepared
from dynupdate.study.recommend import Recommendation, recommend
from dynupdate.study.workers import Workers


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    config: Config
    prepared: Prepared
    arms: list[Arm]  # those that were asked for
    results: dict[Arm, measure.Result]  # of those and of never, the yardstick
    notes: list[str]
    workers: int | None = None

    def __repr__(self) -> str:
        return f"<Study of {self.config.name}: {len(self.arms)} arms, {self.labels[0]} to {self.labels[-1]}>"

    @property
    def history(self) -> History:
        return self.prepared.history

    @property
    def as_published(self) -> bool:
        return self.history.cohorts.as_published

    @property
    def baseline_reason(self) -> str:
        return self.prepared.baseline

    @property
    def delay(self) -> int:
        """Whole periods between one that is learnt from and the first that its update serves."""
        first = self.history.periods.start
        return self.history.cohorts.serves_from(first) - first - 1

    @cached_property
    def labels(self) -> list[str]:
        return [self.history.cohorts.calendar.label(period) for period in self.history.periods]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each arm, pooled over all periods."""
        return self._asked(self.summary_with_never)

    @cached_property
    def periods(self) -> pd.DataFrame:
        """One row for each arm and period."""
        return self._asked(self._periods)

    def predictions(self, strategy: str, interval: int = 1, window: int | None = None) -> pd.Series:
        """By id, the risk that one arm gave each scored patient after the baseline."""
        arm = Arm.named(strategy, interval, window)
        if arm not in self.results:
            raise InputError(f"The study has no arm {arm}; `summary` lists those that it has.")
        with threadpool_limits(1):
            risks = self.history.risks(self.results[arm].course)
        return pd.Series(np.concatenate(risks), self.prepared.ids, name="risk")

    @cached_property
    def recommendation(self) -> Recommendation:
        briers = dict(zip(self.results, self._briers, strict=True))
        tied = [arm for arm, kept in zip(self.results, self.summary_with_never["among_best"], strict=True) if kept]
        return recommend(briers, tied, self.history.patients, self.config.update, as_published=self.as_published)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The paper's other tables, by file name. They always include never."""
        history, summary, periods = self.history, self.summary_with_never, self._periods
        courses = [result.course for result in self.results.values()]
        seconds = history.seconds(len(courses))
        spread = Workers(self.workers)
        scores = spread.map(measure.by_period, history, courses, seconds=2 * seconds, threads=history.long)
        groups = spread.map(measure.calibration_groups, history, courses, seconds=seconds / 10, threads=True)
        calibration = [arm._asdict() | row for arm, rows in zip(self.results, groups, strict=True) for row in rows]
        by_period = pd.DataFrame([row for rows in scores for row in rows])
        choices = tables.closed_test_choices(periods)
        return {
            "table1-by-interval": tables.by_interval(summary),
            "table2-by-window": tables.by_window(summary),
            "table3-parameters": tables.parameters(periods, len(history.baseline)),
            "table4-closed-test-by-interval": tables.by_interval(choices),
            "table5-closed-test-by-window": tables.by_window(choices),
            "wilcoxon": tables.pairs(dict(zip(self.results, self._briers, strict=True))),
            "metrics-by-period": periods[[*Arm._fields, "period", "patients", "brier_difference"]].join(by_period),
            "cohorts": tables.cohorts(history),
            "calibration": pd.DataFrame(calibration, columns=[*Arm._fields, *measure.GROUP_COLUMNS]),
        }

    @cached_property
    def summary_with_never(self) -> pd.DataFrame:
        differences = self._briers - self.results[NEVER].briers
        mean, margin = paired_difference(differences, self.history.patients)
        p = np.array([wilcoxon(row) for row in differences])
        return pd.DataFrame([arm._asdict() | result.pooled for arm, result in self.results.items()]).assign(
            brier_difference=mean,
            brier_difference_low=mean - margin,
            brier_difference_high=mean + margin,
            wilcoxon_p_vs_never=p,
            holm_p_vs_never=holm(p),
            among_best=not_beaten(self._briers, self.history.patients),
        )

    @cached_property
    def _briers(self) -> Floats:
        """By arm and period."""
        return np.array([result.briers for result in self.results.values()])

    @cached_property
    def _periods(self) -> pd.DataFrame:
        arms, courses = len(self.results), [result.course for result in self.results.values()]
        rows = pd.DataFrame(list(self.results)).loc[np.arange(arms).repeat(len(self.labels))]
        # A lone patient's Brier score would give their risk away.
        briers = np.where([len(cohort) > 1 for cohort in self.history.scored], self._briers, np.nan)
        return rows.reset_index(drop=True).assign(
            period=self.labels * arms,
            patients=[len(cohort) for cohort in self.history.scored] * arms,
            events=[int(cohort.y.sum()) for cohort in self.history.scored] * arms,
            brier=briers.ravel(),
            brier_difference=(briers - self.results[NEVER].briers).ravel(),
            action=[action for course in courses for action in course.actions],
            guarded=[guarded for course in courses for guarded in course.guarded],
            reason=[reason for course in courses for reason in course.reasons],
        )

    def _asked(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.copy() if NEVER in self.arms else table[table["strategy"] != "never"].reset_index(drop=True)
