"""One run of the job: every period that is ready and not yet recorded, in order."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from dynupdate.config import Config
from dynupdate.errors import InputError, UnavailableError, describe_unexpected
from dynupdate.job import records as drafts
from dynupdate.job import redo
from dynupdate.job.alerts import standing_alerts
from dynupdate.job.decisions import follow_alias
from dynupdate.job.plan import Plan, Request, pull
from dynupdate.job.queries import entry_row, reading
from dynupdate.job.reporting import refresh_overview
from dynupdate.job.reviewer import Reviewer, attachments_of
from dynupdate.job.rules import under_rules
from dynupdate.job.stages import Stage, directly
from dynupdate.ledger.history import History, last_of, serving_from
from dynupdate.ledger.ledger import FAILURE_TAG, Ledger
from dynupdate.ledger.location import locate
from dynupdate.ledger.overview import published_count
from dynupdate.ledger.record import DRIFT_ALARM, Alert, Record
from dynupdate.ledger.store import store_errors
from dynupdate.ledger.writer import Writer, writing
from dynupdate.scoring.model import Model
from dynupdate.update.state import Memory, State
from dynupdate.update.step import step

T = TypeVar("T")


@dataclass(frozen=True)
class RunResult:
    """What a run did. It holds no patient data, so a flow may return it."""

    name: str
    champion: int | None
    waiting: str
    recorded: list[dict[str, Any]] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    problems: tuple[str, ...] = ()  # why it stopped before the last ready period


@dataclass(frozen=True)
class Hooks:
    stage: Stage = directly
    progress: Callable[[int, int], None] = lambda done, total: None
    on_wait: Callable[[], None] = lambda: None
    on_alert: Callable[[Alert], None] = lambda alert: None


def run_job(config: Config, request: Request, hooks: Hooks) -> RunResult:
    with ExitStack() as stack:

        def connect(create: bool) -> Ledger | None:
            return stack.enter_context(reading(config, create=create))

        def first_pull() -> tuple[Ledger | None, Plan]:
            with store_errors(locate(config)):
                ledger = connect(create=False)
                return ledger, pull(config, request, ledger)

        ledger, plan = hooks.stage("pull", config.name, first_pull)
        if plan.baseline is None and not (ledger and ledger.history.entries):
            return _outcome(config, plan, History(), [], hooks)
        ledger = ledger or connect(create=True)
        assert ledger
        try:
            with store_errors(ledger.store.location), writing(ledger, hooks.on_wait) as writer:
                return _Run(config, request, hooks, writer, plan).complete()
        except InputError:
            raise  # `status` finds these again by itself, so the store can stay unchanged
        except Exception as error:
            _note_failure(ledger, error)
            raise


class _Run:
    def __init__(self, config: Config, request: Request, hooks: Hooks, writer: Writer, plan: Plan) -> None:
        self.config, self.request, self.hooks, self.writer, self.plan = config, request, hooks, writer, plan
        self.ledger = writer.ledger
        self.records: list[Record] = []

    def complete(self) -> RunResult:
        config = self.config
        for entry in self.ledger.history.line[published_count(self.ledger) :]:  # left by a run that was killed
            self._keep(self.ledger.record(entry))
        self._follow_alias()
        if self.plan.entries_seen != len(self.ledger.history.entries):  # someone wrote while we read the source
            self.plan = self._stage("pull", config.name, partial(pull, config, self.request, self.ledger))
        plan = self.plan
        if plan.redo_from:
            self._begin_redo(plan.redo_from)
        reviewer = Reviewer(config, self.ledger, plan)
        if plan.baseline:
            record = reviewer.completed(drafts.baseline_record(config, self.ledger.history, plan))
            self._commit(record, plan.baseline.equation)
        self._amend_contract()

        state = None
        for done, period in enumerate(plan.periods):
            self.hooks.progress(done, len(plan.periods))
            redoing = self.ledger.history.branch is not None
            if (moved := self._follow_alias()) and redoing:
                raise InputError("Someone moved `champion` in MLflow, so the redo was given up. Ask for it again.")
            if moved or state is None:
                self._amend_contract()
                state = self._restore(period)
            state = self._process(period, state, reviewer)
        self._follow_alias()
        self._stage("report", config.name, partial(refresh_overview, config, self.writer, self.records))
        self.writer.recover()  # a step that was retried may have left a run behind
        self.writer.set_tag(FAILURE_TAG, None)
        return _outcome(config, plan, self.ledger.history, self.records, self.hooks)

    def _process(self, period: int, state: State, reviewer: Reviewer) -> State:
        config, plan, label = self.config, self.plan, self.config.calendar.label(period)
        assert plan.intake
        cohorts, champion = plan.intake.cohorts, self._champion()
        evaluation = self._stage("evaluate", label, lambda: reviewer.evaluate(period, state))
        result = self._stage("update", label, lambda: step(state, cohorts, period, config.update))
        record, candidate = drafts.period_record(
            config, self.ledger.history, plan, period, champion, result, evaluation
        )
        self._commit(reviewer.completed(record), candidate, result.state.memory)
        return result.state

    def _commit(self, record: Record, equation: Model | None = None, memory: Memory | None = None) -> None:
        subject = record.entry.period
        record = self._stage("log", subject, partial(self.writer.log, record, equation, memory, attachments_of(record)))
        self._stage("promote", subject, partial(self.writer.promote, record))
        self._keep(record)

    def _keep(self, record: Record) -> None:
        self.records.append(record)
        for alert in record.alerts:
            if alert not in self.plan.alerts:
                self.hooks.on_alert(alert)

    def _follow_alias(self) -> bool:
        records = follow_alias(self.config, self.writer)
        for record in records:
            self._keep(record)
        return bool(records)

    def _champion(self) -> Model:
        return self.ledger.equation(self.ledger.history.tip[-1].champion)

    def _restore(self, period: int) -> State:
        """The state in which the last recorded period, and any decisions since, left things."""
        ledger, line = self.ledger, self.ledger.history.tip
        baseline, done = last_of(line, "baseline"), last_of(line, "baseline", "period")
        assert baseline and done

        def coefficients(model: int) -> Any:
            return np.array(ledger.equation(model).coefficients)

        serving = serving_from(line, self.config.calendar.start(period))
        since = line[line.index(done) :]
        # Making the challenger champion agrees with the strategy; any other move overrules it.
        overruled = any(
            entry.kind in ("rollback", "alias", "redo") and entry.in_force_from and entry.champion != before.challenger
            for before, entry in pairwise(since)
        )
        return State(
            coefficients(baseline.champion),
            tuple((day, coefficients(model)) for day, model in serving),
            ledger.memory(done),
            overruled,
        )

    def _begin_redo(self, start: str) -> None:
        history, through = self.ledger.history, self.config.calendar.label(self.plan.periods.stop - 1)
        before = history.before(start) or history.line  # with nothing kept, the new baseline follows at once
        entry = drafts.following(history, before, **redo.opening(history, start, through))
        if not self.writer.has_version(version := history.versions[entry.champion]):
            raise InputError(f"The redo would build on version {version}, which was deleted; choose another period.")
        self._commit(drafts.record_of(self.config, entry))

    def _amend_contract(self) -> None:
        history, champion = self.ledger.history, self._champion()
        amended = replace(champion, encoding=under_rules(champion.encoding, self.config.rules))
        if amended == champion:
            return
        pairs = zip(champion.encoding.columns, amended.encoding.columns, strict=True)
        columns = ", ".join(f"`{new.name}`" for old, new in pairs if old != new)
        entry = drafts.following(
            history,
            history.tip,
            kind="contract",
            reason=f"The config's rules for {columns} changed. The coefficients did not.",
            registers=True,
            champion=len(history.entries),
            parent=history.entries[history.tip[-1].champion].parent,
            in_force_from=max(date.today(), serving_from(history.tip, date.max)[-1][0]),
        )
        self._commit(drafts.record_of(self.config, entry, champion, amended), amended)

    def _stage(self, verb: str, subject: str, work: Callable[[], T]) -> T:
        return self.hooks.stage(verb, subject, store_errors(self.ledger.store.location)(work))


def _outcome(config: Config, plan: Plan, history: History, records: list[Record], hooks: Hooks) -> RunResult:
    standing = [*plan.alerts, *standing_alerts(history, plan.waiting)]
    for alert in standing:
        hooks.on_alert(alert)
    past = [alert for record in records for alert in record.alerts if alert.kind != DRIFT_ALARM]
    if periods := [record for record in records if record.evaluation]:  # a long backfill's old alarms would bury these
        past += [Alert(kind=DRIFT_ALARM, text=text) for text in periods[-1].last_years_alarms(config.calendar)]
    return RunResult(
        config.name,
        history.versions[history.line[-1].champion] if history.line else None,
        plan.waiting.reason,
        [entry_row(record.entry, history) for record in records],
        list(dict.fromkeys([*past, *standing])),
        plan.problems,
    )


def _note_failure(ledger: Ledger, error: Exception) -> None:
    """For `status`. The store may be what failed, so this may too."""
    cause = str(error) if isinstance(error, UnavailableError) else describe_unexpected(error, private=True)
    with suppress(Exception):
        text = f"The run at {datetime.now(UTC):%Y-%m-%d %H:%M} UTC failed. {cause}"
        ledger.store.client.set_registered_model_tag(ledger.name, FAILURE_TAG, text[:2000])
