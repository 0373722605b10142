"""The pull: reads the source and works out what is due. It writes nothing, so bad input leaves the store unchanged."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING

import pandas as pd

from dynupdate.config import Config
from dynupdate.data.extract import Extract
from dynupdate.data.readiness import Waiting, first_waiting
from dynupdate.errors import InputError
from dynupdate.job import redo
from dynupdate.job.corrections import changed_entries, correction_alert
from dynupdate.job.early import early_alerts, reference_after
from dynupdate.job.identity import check_identity
from dynupdate.job.intake import Intake, take_in
from dynupdate.job.rules import check_new_rules, under_rules
from dynupdate.ledger.entry import MEMORY, Entry
from dynupdate.ledger.history import History, last_of
from dynupdate.ledger.record import Alert, Record
from dynupdate.model.baseline import Baseline, build_baseline
from dynupdate.monitor.levels import check_levels
from dynupdate.scoring.model import Encoding
from dynupdate.update.strategies import STRATEGIES

if TYPE_CHECKING:
    from dynupdate.ledger.ledger import Ledger


@dataclass(frozen=True)
class Request:
    day: date | None = None
    through: str | None = None
    redo_from: str | None = None
    data: pd.DataFrame | None = field(default=None, repr=False)  # instead of the config's source

    @property
    def as_of(self) -> date:
        """Never after today: naming a later day cannot make outcomes known."""
        return min(self.day or date.max, date.today())


@dataclass(frozen=True, repr=False, eq=False)
class Plan:
    entries_seen: int  # the plan holds only while the ledger has this many
    extract: Extract
    waiting: Waiting
    alerts: list[Alert]
    periods: range = range(0)
    encoding: Encoding | None = None
    intake: Intake | None = None
    baseline: Baseline | None = None  # to register first
    redo_from: str | None = None  # a redo to begin
    problems: tuple[str, ...] = ()  # of the periods after `periods`, which stop the run
    before: Record | None = None  # of the last period, or the baseline, before `periods`


def pull(config: Config, request: Request, ledger: "Ledger | None") -> Plan:
    calendar, history = config.calendar, ledger.history if ledger else History()
    check_identity(config, history.line)
    limit = calendar.parse_end(request.through) if request.through else None
    if limit is not None and limit < config.baseline_until:
        raise InputError(
            f"--through {request.through} is inside the baseline; name {config.model.baseline_until} or later."
        )
    redo_from = redo.first_period(config, history, request.redo_from, limit) if request.redo_from else None
    line = history.before(redo_from) if redo_from else history.tip
    done = last_of(line, "baseline", "period")
    first = calendar.parse(done.period) + 1 if done else config.baseline_until

    stored = ledger.equation(line[-1].champion).encoding if ledger and done else None
    encoding = stored and under_rules(stored, config.rules)
    before = ledger.record(done) if ledger and done else None
    learnt_from = _earliest_learnt_from(config, before, first)
    since = (
        None
        if learnt_from is None
        else min(learnt_from, _earliest_reviewed(config, before, first), first - (encoding != stored))
    )
    extract = config.read(
        request.data, since=since, labels=[c.name for c in encoding.columns if c.levels] if encoding else ()
    )
    for column in config.review.group_columns:
        check_levels(column, extract.rows.values())
    checked_since = None if config.data.check_history else since
    if ledger and redo_from and redo.repeats_the_last(config, ledger, redo_from, extract, checked_since):
        plan = pull(config, replace(request, redo_from=None), ledger)
        note = f"The redo from {redo_from} was already recorded with these rows and settings, so it is not begun again."
        return replace(plan, alerts=[Alert(kind="note", text=note), *plan.alerts])

    if stored and encoding:
        check_new_rules(config, stored, encoding, extract, first - 1)

    waiting = first_waiting(extract, config.data, calendar, first, request.as_of, baseline=done is None)
    last = waiting.period - 1 if limit is None else min(limit, waiting.period - 1)
    changed = changed_entries(line, extract, config, checked_since)
    notes = [Alert(kind="note", text=note) for note in extract.notes]
    plan = Plan(len(history.entries), extract, waiting, [*notes, correction_alert(changed)] if changed else notes)
    if last >= first:
        _check_extract_reaches_back(config, history.line, extract, learnt_from)
        baseline = None if encoding else build_baseline(config, extract, as_of=request.as_of)
        encoding = baseline.equation.encoding if baseline else encoding
        assert encoding
        intake = take_in(config, extract, encoding, last)
        breaches = {period: text for period, text in intake.breaches.items() if period >= first}
        last = min(breaches, default=last + 1) - 1
        plan = replace(plan, intake=intake, baseline=baseline, problems=tuple(breaches.values()))
    if redo_from:
        _check_redo_reaches(config, history, last, limit, plan)
    periods = range(first + (done is None), last + 1)
    plan = replace(plan, periods=periods, encoding=encoding, redo_from=redo_from, before=before)
    return replace(plan, alerts=[*plan.alerts, *_early_warnings(config, plan, ledger, line, request.as_of)])


def _early_warnings(config: Config, plan: Plan, ledger: "Ledger | None", line: list[Entry], as_of: date) -> list[Alert]:
    recorded = last_of(line, "baseline")
    frozen = plan.baseline.equation if plan.baseline else ledger and recorded and ledger.equation(recorded.champion)
    if not frozen or not plan.encoding:
        return []
    frozen, reference = replace(frozen, encoding=plan.encoding), plan.before.reference if plan.before else None
    if plan.intake:
        planned = range(plan.periods.start - bool(plan.baseline), plan.periods.stop)
        reference = reference_after(config, plan.extract, plan.intake, frozen, planned, reference)
    return early_alerts(config, plan.extract, frozen, reference, plan.waiting.period, as_of)


def _earliest_learnt_from(config: Config, before: Record | None, first: int) -> int | None:
    """None where every row is needed: for the baseline, or to start a strategy that has a memory."""
    if before is None or (STRATEGIES[config.update.strategy].learn and MEMORY not in before.entry.digests):
        return None
    return first - config.update.window_size + 1


def _earliest_reviewed(config: Config, before: Record | None, first: int) -> int:
    carried = before and before.evaluation and before.evaluation.carried
    return carried.earliest_needed(first, config.review, config.calendar.per_year) if carried else first


def _check_extract_reaches_back(config: Config, line: list[Entry], extract: Extract, needed: int | None) -> None:
    """An export of the latest patients alone must not pass for a registry whose earlier periods were empty."""
    calendar, starts = config.calendar, min(extract.tallies)
    had_rows = [calendar.parse(entry.period) for entry in line if entry.tally and entry.tally.rows]
    if not (had_rows and extract.whole):
        return
    unrecorded = calendar.parse(line[-1].period) + 1
    if lacking := [each for each in (*had_rows, unrecorded) if each < starts and (needed is None or each >= needed)]:
        since = "the baseline's first" if needed is None else calendar.label(lacking[0])
        raise InputError(
            f"The extract starts in {calendar.label(starts)}, but this run needs the rows from {since} on. Export "
            "those too, or point `source` at every period's file with a pattern."
        )


def _check_redo_reaches(config: Config, history: History, last: int, limit: int | None, plan: Plan) -> None:
    """A redo that stopped short would take the champion back in time unasked."""
    recorded = config.calendar.parse(history.line[-1].period)
    if last < (recorded if limit is None else min(limit, recorded)):
        causes = plan.problems or (plan.waiting.reason,)
        raise InputError(*(f"The redo was not begun, because it could not finish. {cause}" for cause in causes))
