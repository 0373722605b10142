"""The study of Schnellinger, Yang and Kimmel (2021) on any registry: every arm through the live job's own step."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dynupdate.config import Config
from dynupdate.errors import InputError
from dynupdate.stats.paired import holm, not_beaten, paired_difference, wilcoxon
from dynupdate.study.arms import NEVER, Arm, grid, in_order
from dynupdate.study.history import History
from dynupdate.study.measure import Result, run_arms
from dynupdate.study.prepare import Prepared, prepare
from dynupdate.study.spread import Progress, Spread
from dynupdate.updating.strategies import STRATEGIES


def compare(
    config: Config,
    data: pd.DataFrame | None = None,
    *,
    strategies: Iterable[str] | None = None,
    intervals: Iterable[int] | None = None,
    windows: Iterable[int] | None = None,
    as_published: bool = False,
    through: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> "Study":
    """What each strategy, interval and window would have done. It never touches the model registry.

    `data` stands in for the config's source. `as_published` is the paper's design, with no outcome delay and no
    guards. `cluster` is the address of a Dask scheduler, to which the encoded rows are then sent.
    """
    spread = Spread(workers, cluster, progress)
    arms, notes = grid(config, strategies, intervals, windows, as_published=as_published)
    prepared = prepare(config, data, through, as_published=as_published)
    history, every = prepared.history, in_order([NEVER, *arms])
    teams = _teams(every)
    policies = [[arm.policy(config.update) for arm in team] for team in teams]
    done = spread.map(run_arms, history, policies, seconds=_seconds(history, every), threads=_long(history))
    results = {
        arm: result for team, each in zip(teams, done, strict=True) for arm, result in zip(team, each, strict=True)
    }
    return Study(config, prepared, arms, {arm: results[arm] for arm in every}, [*notes, *prepared.notes], workers)


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    config: Config
    prepared: Prepared
    arms: list[Arm]  # those that were asked for
    results: dict[Arm, Result]  # of those and of never, the yardstick
    notes: list[str]
    workers: int | None = None

    def __repr__(self) -> str:
        return f"<Study of {self.config.name}: {len(self.arms)} arms, {self.labels[0]} to {self.labels[-1]}>"

    @property
    def history(self) -> History:
        return self.prepared.history

    @cached_property
    def labels(self) -> list[str]:
        return [self.history.cohorts.calendar.label(period) for period in self.history.periods]

    @cached_property
    def briers(self) -> np.ndarray:
        """By arm and period."""
        return np.array([result.briers for result in self.results.values()])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each arm, pooled over all periods."""
        return self._asked(self.summary_with_never)

    @cached_property
    def summary_with_never(self) -> pd.DataFrame:
        differences = self.briers - self.results[NEVER].briers
        mean, margin = paired_difference(differences, self.history.patients)
        p = np.array([wilcoxon(row) for row in differences])
        return pd.DataFrame([arm._asdict() | result.pooled for arm, result in self.results.items()]).assign(
            brier_difference=mean,
            brier_difference_low=mean - margin,
            brier_difference_high=mean + margin,
            wilcoxon_p_vs_never=p,
            holm_p_vs_never=holm(p),
            among_best=not_beaten(self.briers, self.history.patients),
        )

    @cached_property
    def periods(self) -> pd.DataFrame:
        """One row for each arm and period."""
        return self._asked(self.periods_with_never)

    @cached_property
    def periods_with_never(self) -> pd.DataFrame:
        arms, courses = len(self.results), [result.course for result in self.results.values()]
        rows = pd.DataFrame(list(self.results)).loc[np.arange(arms).repeat(len(self.labels))]
        return rows.reset_index(drop=True).assign(
            period=self.labels * arms,
            patients=[len(cohort) for cohort in self.history.scored] * arms,
            events=[int(cohort.y.sum()) for cohort in self.history.scored] * arms,
            brier=self.briers.ravel(),
            brier_difference=(self.briers - self.results[NEVER].briers).ravel(),
            action=[action for course in courses for action in course.actions],
            guarded=[guarded for course in courses for guarded in course.guarded],
            reason=[reason for course in courses for reason in course.reasons],
        )

    def predictions(self, strategy: str, interval: int = 1, window: int | None = None) -> pd.Series:
        """By id, the risk that one arm gave each scored patient after the baseline."""
        arm = Arm.named(strategy, interval, window)
        if arm not in self.results:
            raise InputError(
                f"The study has no arm {arm.strategy}, interval {arm.interval}, window {arm.window}; "
                "`summary` lists those that it has."
            )
        risks = self.history.risks(self.results[arm].course)
        return pd.Series(np.concatenate(risks), self.prepared.ids, name="risk")

    def _asked(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.copy() if NEVER in self.arms else table[table["strategy"] != "never"].reset_index(drop=True)


def _teams(arms: list[Arm]) -> list[list[Arm]]:
    """Arms that may refit on the same window work together, since that fit is the costly part. Longest first."""
    teams: dict[tuple[int, str], list[Arm]] = {}
    for arm in arms:
        refits = STRATEGIES[arm.strategy].windowed and arm.strategy not in ("intercept", "intercept-slope")
        teams.setdefault((-arm.window, "" if refits else arm.strategy), []).append(arm)
    return [teams[key] for key in sorted(teams)]


def _seconds(history: History, arms: list[Arm]) -> float:
    return len(arms) * (3e-4 * len(history.periods) + 5e-8 * len(history.y) * (5 + len(history.baseline)))


def _long(history: History) -> bool:
    return len(history.y) > 4000 * len(history.periods)
