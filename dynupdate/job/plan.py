"""The one planner, for `run`, `status`, `check` and `compare`: it reads the source and works out what is due.

It writes nothing, so bad input leaves the store unchanged.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING

import pandas as pd

from dynupdate.config import Config
from dynupdate.data.extract import Extract, Wanted, read_extract
from dynupdate.data.lag import Filling
from dynupdate.data.readiness import Reach, Waiting, first_waiting, reach_of
from dynupdate.errors import InputError
from dynupdate.job import redo
from dynupdate.job.corrections import check_population, compared, correction_alert, relearning
from dynupdate.job.early import early_alerts, reference_after
from dynupdate.job.identity import check_identity, source_of
from dynupdate.job.intake import Intake
from dynupdate.job.rules import check_new_rules
from dynupdate.ledger.entry import Entry
from dynupdate.ledger.history import History, baseline_of, last_of
from dynupdate.ledger.record import Alert, Record, Relearnt
from dynupdate.model.baseline import Baseline
from dynupdate.model.contract import learn_contract
from dynupdate.model.learn_columns import under_rules
from dynupdate.model.published import Published
from dynupdate.monitor.case_mix import Reference
from dynupdate.monitor.levels import check_levels
from dynupdate.update.strategies import UPDATERS
from dynupdate.update.timeline import TIMING_YEARS

if TYPE_CHECKING:
    from dynupdate.ledger.ledger import Ledger


@dataclass(frozen=True)
class Request:
    day: date | None = None
    through: str | None = None
    redo_from: str | None = None
    data: pd.DataFrame | None = field(default=None, repr=False)  # instead of the config's source
    dry: bool = False  # to look at the whole extract, and record nothing

    @property
    def as_of(self) -> date:
        """Never after today: naming a later day cannot make outcomes known."""
        return min(self.day or date.max, date.today())


@dataclass(frozen=True, repr=False, eq=False)
class Work:
    """What there is once the baseline has matured."""

    intake: Intake
    baseline: Baseline  # under today's rules for columns
    registered: bool  # else the baseline comes first
    before: Record | None  # of the last period, or the baseline, that is on record
    reach: Reach
    relearnt: Relearnt | None  # differs from `before`'s where corrected rows are to be learnt again
    source: str

    @property
    def reference(self) -> Reference | None:
        return self.before.reference if self.before else None


@dataclass(frozen=True, repr=False, eq=False)
class Plan:
    entries_seen: int  # the plan holds only while the ledger has this many
    extract: Extract
    waiting: Waiting
    alerts: list[Alert]
    work: Work | None = None
    periods: range = range(0)  # after the baseline
    breaches: dict[int, str] = field(default_factory=dict)  # later periods, which stop the run
    redo_from: str | None = None  # a redo to begin

    @property
    def problems(self) -> tuple[str, ...]:
        return tuple(self.breaches.values())


def read(
    config: Config,
    data: pd.DataFrame | None = None,
    *,
    since: int | None = None,
    labels: Collection[str] = (),
    fingerprints: bool = True,
) -> Extract:
    """The extract, from the source or from `data`. `labels` are the predictors known to be categories."""
    formula, published = config.model.parsed, Published.of(config)
    # A map onto words makes a category, and its keys are text: "01" is not "1".
    mapped = [name for name, rules in config.rules.items() if rules.maps_to_words]
    texts = {*formula.categories, *labels, *mapped, *(published.levels if published else ())}
    wanted = Wanted(formula.columns, texts, config.review.group_columns, since, fingerprints)
    extract = read_extract(config.data, config.folder, config.calendar, wanted, data)
    for column in config.review.group_columns:
        check_levels(column, [cohort.columns for cohort in extract.cohorts.values()])
    return extract


def pull(config: Config, request: Request, ledger: "Ledger | None") -> Plan:
    calendar, history = config.calendar, ledger.history if ledger else History()
    check_identity(config, history.line)
    limit = calendar.parse_end(request.through) if request.through else None
    if limit is not None and limit < config.baseline_until:
        raise InputError(f"{request.through} is within the baseline; name {config.model.baseline_until} or later.")
    redo_from = redo.first_period(config, history, request.redo_from, limit) if request.redo_from else None
    line = history.before(redo_from) if redo_from else history.tip

    # Where the record stands, and so which rows are needed.
    before = stored = encoding = frozen = None
    if ledger and (done := last_of(line, "baseline", "period")):
        before, stored = ledger.record(done), ledger.model(line[-1].champion).encoding
        encoding = under_rules(stored, config.rules)
        frozen = Baseline(
            replace(ledger.model(baseline_of(line).champion), encoding=encoding), baseline_of(line).reason
        )
    first = calendar.parse(before.entry.period) + 1 if before else config.baseline_until
    since = learnt_from = _earliest_learnt_from(config, before, first)
    if learnt_from is not None:  # new rules are tried on the last recorded period
        since = min(learnt_from, _earliest_reviewed(config, before, first), first if encoding == stored else first - 1)

    if since is not None and before and (config.data.timed or not before.screen):  # for the usual timing and rate
        since = min(since, first - TIMING_YEARS * calendar.per_year)

    if since is not None and before and before.screen:
        since = min([since, *before.screen.doubted])

    labels = [column.name for column in encoding.columns if column.levels] if encoding else ()
    fingerprints = bool(line) or not request.dry
    extract = read(config, request.data, since=None if request.dry else since, labels=labels, fingerprints=fingerprints)
    checked_since = None if config.data.check_history else since
    if ledger and redo_from and redo.repeats_the_last(config, ledger, redo_from, extract, checked_since):
        plan = pull(config, replace(request, redo_from=None), ledger)
        note = f"The redo from {redo_from} was already recorded with these rows and settings, so it is not begun again."
        return replace(plan, alerts=[Alert(kind="note", text=note), *plan.alerts])
    if stored and encoding:
        check_new_rules(config, stored, encoding, extract, first - 1)

    recorded = compared(line, extract, config, checked_since)
    acceptance = last_of(line, "accept")
    check_population(recorded, (ledger.record(acceptance).accepted or {}) if ledger and acceptance else {})
    changed = [each for each in recorded if each.then != each.now]

    reach = reach_of(extract, config.data, calendar, request.as_of, before.filling if before else Filling())
    waiting = first_waiting(extract, config.data, calendar, first, request.as_of, reach, baseline=before is None)
    last = waiting.period - 1 if limit is None else min(limit, waiting.period - 1)
    alerts = [Alert(kind="note", text=note) for note in extract.notes]
    relearnt = relearning(changed, before.relearnt if before else None, config)
    if before and relearnt != before.relearnt and last >= first and not (request.dry or since is None):
        extract = read(config, request.data, labels=labels)
    if changed:
        alerts.append(correction_alert(changed))
    work, breaches, start = None, {}, max(first, config.baseline_until + 1)
    if last >= first:
        _check_extract_reaches_back(config, history.line, extract, learnt_from)
    if last >= first or before:
        intake = Intake(config, extract, encoding or learn_contract(config, extract), last)
        work = Work(
            intake,
            frozen or intake.baseline(waiting.period - 1),
            bool(frozen),
            before,
            reach,
            relearnt,
            source_of(config, request.data is not None),
        )
        breaches = intake.breaches(range(start, last + 1))
        # A brought model may have been registered before any outcome could test it.
        if frozen and not config.model.fitted and extract.whole and last >= first:
            breaches |= {p: text for p, text in intake.contradictions(frozen.model, last).items() if p >= first}
        last = min(breaches, default=last + 1) - 1
    if work and not request.dry:
        reference = reference_after(work.intake, work.baseline.model, range(first, last + 1), work.reference)
        alerts += early_alerts(work.intake, work.baseline.model, reference, waiting.period, request.as_of)
    periods, breaches = range(start, last + 1), dict(sorted(breaches.items()))
    plan = Plan(len(history.entries), extract, waiting, alerts, work, periods, breaches, redo_from)
    if redo_from:
        _check_redo_reaches(config, history, last, limit, plan)
    return plan


def _earliest_learnt_from(config: Config, before: Record | None, first: int) -> int | None:
    """None where every row is needed: for the baseline, or to start an updater that has a memory."""
    updater = UPDATERS[config.update.strategy]
    if before is None or (updater.stateful and not before.entry.has_memory_of(updater.name)):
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
