"""Hands the review the patients and the models that it needs, period after period."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from dynupdate.config import Config
from dynupdate.data.extract import ID
from dynupdate.job.early import reference_after
from dynupdate.job.plan import Plan
from dynupdate.ledger.history import last_of, serving_from
from dynupdate.ledger.ledger import Ledger
from dynupdate.ledger.record import DRIFT_ALARM, Alert, Record
from dynupdate.monitor.alarms import in_words
from dynupdate.monitor.blocks import Scored
from dynupdate.monitor.impact import impact_of
from dynupdate.monitor.levels import Levels, read_levels
from dynupdate.monitor.period import Carried, Evaluation, evaluate
from dynupdate.report.period_chart import CHART, period_chart
from dynupdate.scoring.columns import Rules, key_of
from dynupdate.stats.logistic import Floats, logit
from dynupdate.update.state import State
from dynupdate.update.step import Scores


class Reviewer:
    """It starts from the last record before the plan's periods, so one run or many give the same results."""

    def __init__(self, config: Config, ledger: Ledger, plan: Plan) -> None:
        self.config, self.ledger, self.plan = config, ledger, plan
        before = plan.before
        self.carried = before.evaluation.carried if before and before.evaluation else Carried()
        self.reference = before.reference if before else None
        self._scored: dict[int, Scored] = {}

    def evaluate(self, period: int, state: State) -> Evaluation:
        assert self.plan.intake
        settings, per_year = self.config.review, self.config.calendar.per_year
        earliest = self.carried.earliest_needed(period, settings, per_year)
        self._scored = {each: scored for each, scored in self._scored.items() if each >= earliest}
        self._scored[period] = self._score(period, state)
        champion = logit(Scores(state, self.plan.intake.cohorts.cohort(period)).champion)
        return evaluate(period, self._earlier, champion, self.carried, settings, per_year)

    def completed(self, record: Record) -> Record:
        """The record of the baseline or of a period, with the rest of its review."""
        config, plan = self.config, self.plan
        assert plan.intake and plan.encoding
        period, alarms, impact = config.calendar.parse(record.entry.period), [], None
        baseline = plan.baseline.equation if plan.baseline else self.ledger.equation(self._baseline())
        self.reference = reference_after(
            config,
            plan.extract,
            plan.intake,
            replace(baseline, encoding=plan.encoding),
            range(period, period + 1),
            self.reference,
        )
        if record.evaluation:
            self.carried = record.evaluation.carried
            texts = (f"{record.entry.period}: {in_words(*alarm)}" for alarm in record.evaluation.alarms)
            alarms = [Alert(kind=DRIFT_ALARM, text=text) for text in texts]
        if record.old and record.new:
            old, new = np.array(list(record.old.values())), np.array(list(record.new.values()))
            impact = impact_of(plan.intake.cohorts.cohort(period), old, new, config.review.thresholds)
        additions = {"reference": self.reference, "impact": impact, "alerts": (*record.alerts, *alarms)}
        return record.model_copy(update=additions)

    def _baseline(self) -> int:
        entry = last_of(self.ledger.history.tip, "baseline")
        assert entry
        return entry.champion

    def _earlier(self, period: int) -> Scored:
        if period not in self._scored:
            serving = serving_from(self.ledger.history.tip, self.config.calendar.start(period))
            last_day = self.config.calendar.end(period)
            models = tuple((day, self._coefficients(model)) for day, model in serving if day <= last_day)
            self._scored[period] = self._score(period, State(self._coefficients(self._baseline()), models))
        return self._scored[period]

    def _coefficients(self, model: int) -> Floats:
        return np.array(self.ledger.equation(model).coefficients)

    def _score(self, period: int, state: State) -> Scored:
        assert self.plan.intake
        scores, columns = Scores(state, self.plan.intake.cohorts.cohort(period)), self.config.review.group_columns
        levels, secrets = dict.fromkeys(columns, Levels(np.empty(0, np.intp), {})), np.empty(0, np.uint64)
        if columns and len(scores.cohort):
            rows, kept = self.plan.extract.rows[period], self.plan.intake.admitted[period].kept
            rules = {key_of(name): each for name, each in self.config.rules.items()}
            levels = {name: read_levels(rows[name][kept], rules.get(key_of(name), Rules())) for name in columns}
            ids = rows[ID][kept].astype(str).to_numpy()  # as text, whatever the file's format
            secrets = pd.util.hash_array(ids, categorize=False) ^ scores.cohort.days.view(np.uint64)
        log_odds = {"in_force": logit(scores.in_force), "baseline": logit(scores.baseline)}
        return Scored(period, scores.cohort.y, log_odds, levels, secrets)


def attachments_of(record: Record) -> Mapping[str, str]:
    return {CHART: period_chart(record)} if record.evaluation else {}
