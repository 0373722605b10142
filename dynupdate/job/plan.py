"""The pull: reads the source and works out what is due. It writes nothing, so bad input leaves the store unchanged."""

from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, Any

from dynupdate.baseline import Baseline, build_baseline
from dynupdate.config import Config
from dynupdate.data.extract import Extract
from dynupdate.data.readiness import Waiting, first_waiting
from dynupdate.documents import digest
from dynupdate.errors import InputError
from dynupdate.intake import Intake, take_in
from dynupdate.job.corrections import changed_entries, correction_alert
from dynupdate.job.outlook import early_alerts, reference_after
from dynupdate.model.equation import Encoding
from dynupdate.model.learn_columns import checked
from dynupdate.records.entry import BY_A_PERSON, MEMORY, Entry
from dynupdate.records.history import History, last_of
from dynupdate.records.record import Alert, Record
from dynupdate.review.levels import check_levels
from dynupdate.updating.strategies import STRATEGIES

if TYPE_CHECKING:
    from dynupdate.tracking.ledger import Ledger


@dataclass(frozen=True)
class Request:
    day: date | None = None
    through: str | None = None
    redo_from: str | None = None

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
    redo_from = _redo_start(config, request, history, limit)
    line = history.before(redo_from) if redo_from else history.tip
    done = last_of(line, "baseline", "period")
    first = calendar.parse(done.period) + 1 if done else config.baseline_until

    encoding = under_rules(ledger.equation(line[-1].champion).encoding, config) if ledger and done else None
    before = ledger.record(done) if ledger and done else None
    since = _earliest_needed(config, before, first)
    extract = config.read(since=since, labels=[c.name for c in encoding.columns if c.levels] if encoding else ())
    for column in config.review.group_columns:
        check_levels(column, extract.rows.values())
    checked_since = None if config.data.check_history else since
    if ledger and redo_from and _already_redone(config, ledger, redo_from, extract, checked_since):
        plan = pull(config, replace(request, redo_from=None), ledger)
        note = f"The redo from {redo_from} was already recorded with these rows and settings, so it is not begun again."
        return replace(plan, alerts=[Alert(kind="note", text=note), *plan.alerts])

    waiting = first_waiting(extract, config.data, calendar, first, request.as_of, baseline=done is None)
    last = waiting.period - 1 if limit is None else min(limit, waiting.period - 1)
    changed = changed_entries(line, extract, config, checked_since)
    notes = [Alert(kind="note", text=note) for note in extract.notes]
    plan = Plan(len(history.entries), extract, waiting, [*notes, correction_alert(changed)] if changed else notes)
    if last >= first:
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


def check_identity(config: Config, line: list[Entry]) -> None:
    if (baseline := last_of(line, "baseline")) is None:
        return
    then, now = baseline.identity or {}, identity_of(config)
    if changed := [key for key in then | now if then.get(key) != now.get(key)]:
        raise InputError(
            *(
                f'`{key}` has changed from "{then.get(key, "")}" to "{now.get(key, "")}", which would make '
                f'"{config.name}" a different model. Change it back, or give the new model its own `name`.'
                for key in changed
            )
        )


def identity_of(config: Config) -> dict[str, str]:
    """A long formula is known by its start and its digest, so that the entry fits the ledger."""
    return {
        key: value if len(value) <= 600 else f"{value[:500]}… {digest(value)}"
        for key, value in config.identity().items()
    }


def under_rules(encoding: Encoding, config: Config) -> Encoding:
    """The encoding with the config's present rules for its columns."""
    rules = config.rules
    return replace(encoding, columns=tuple(checked(replace(c, rules=rules[c.name])) for c in encoding.columns))


def policy_of(config: Config) -> dict[str, Any]:
    return config.update.model_dump() | {"window": config.update.window_size}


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


def _earliest_needed(config: Config, before: Record | None, first: int) -> int | None:
    """None where every row is needed: for the baseline, or to start a strategy that has a memory."""
    if before is None or (STRATEGIES[config.update.strategy].learn and MEMORY not in before.entry.digests):
        return None
    carried = before.evaluation and before.evaluation.carried
    waiting = carried.earliest_needed(first, config.review, config.calendar.per_year) if carried else first
    return min(waiting, first - config.update.window_size + 1)


def _redo_start(config: Config, request: Request, history: History, limit: int | None) -> str | None:
    if not request.redo_from:
        return None
    start = max(config.calendar.parse(request.redo_from), config.baseline_until)
    done = last_of(history.line, "baseline", "period")
    if done is None or start > config.calendar.parse(done.period):
        recorded = f"the last recorded period is {done.period}" if done else "nothing is recorded yet"
        raise InputError(f"Cannot redo from {request.redo_from}: {recorded}. Run `backfill` without --redo-from.")
    if limit is not None and limit < start:
        raise InputError(f"--through {request.through} is before --redo-from {request.redo_from}; swap or change them.")
    return config.calendar.label(start)


def _already_redone(config: Config, ledger: "Ledger", start: str, extract: Extract, since: int | None) -> bool:
    """Whether this request repeats the last redo, as it does when that was killed and is run again."""
    tip = ledger.history.tip
    redo = last_of(tip, "redo")
    if redo is None or redo.period != start:
        return False
    later = [entry for entry in tip if entry.number > redo.number]
    encodings = [ledger.equation(entry.champion).encoding for entry in later if entry.tally][:1]
    return (
        not changed_entries(later, extract, config, since)
        and all(entry.kind not in BY_A_PERSON and entry.policy in (None, policy_of(config)) for entry in later)
        and all(encoding == under_rules(encoding, config) for encoding in encodings)
    )


def _check_redo_reaches(config: Config, history: History, last: int, limit: int | None, plan: Plan) -> None:
    """A redo that stopped short would take the champion back in time unasked."""
    recorded = config.calendar.parse(history.line[-1].period)
    if last < (recorded if limit is None else min(limit, recorded)):
        causes = plan.problems or (plan.waiting.reason,)
        raise InputError(*(f"The redo was not begun, because it could not finish. {cause}" for cause in causes))
