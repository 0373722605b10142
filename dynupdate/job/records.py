"""Turns what happened into records, ready for the ledger."""

import platform
from datetime import date
from functools import cache
from importlib.metadata import version
from typing import Any

from dynupdate.config import Config
from dynupdate.data.contract import RowFlow
from dynupdate.job.corrections import tally_of
from dynupdate.job.identity import fingerprint_of, identity_of, policy_of, settings_of
from dynupdate.job.plan import Plan
from dynupdate.ledger.entry import Entry
from dynupdate.ledger.history import History, last_of
from dynupdate.ledger.record import Alert, Record
from dynupdate.monitor.period import Evaluation
from dynupdate.scoring.model import Model
from dynupdate.stats.metrics import brier
from dynupdate.update.step import Step
from dynupdate.update.strategy import HELD


def following(history: History, line: list[Entry], **fields: Any) -> Entry:
    """The next entry. Unless `fields` say otherwise, it leaves things as the end of `line` has them."""
    unchanged: dict[str, Any] = {"champion": len(history.entries)}
    if line:
        done = last_of(line, "baseline", "period") or line[-1]
        unchanged = line[-1].model_dump(include={"champion", "challenger"}) | {"period": done.period}
    return Entry.model_validate({"number": len(history.entries), "action": fields["kind"]} | unchanged | fields)


def record_of(
    config: Config, entry: Entry, old: Model | None = None, new: Model | None = None, **details: Any
) -> Record:
    intervals = new and new.intervals()
    return Record(
        entry=entry,
        rule=config.update.in_words(),
        settings=settings_of(config),
        fingerprints={"config": fingerprint_of(config)} | _software(),
        old=_named(old),
        new=_named(new),
        intervals=dict(zip(new.encoding.names, intervals, strict=True)) if new and intervals else None,
        **details,
    )


def baseline_record(config: Config, history: History, plan: Plan) -> Record:
    assert plan.baseline
    entry = following(
        history,
        [],
        kind="baseline",
        period=config.calendar.label(config.baseline_until),
        reason=plan.baseline.reason,
        registers=True,
        in_force_from=date.min,
        patients=plan.baseline.flow.patients,
        events=plan.baseline.events,
        tally=tally_of(config.baseline_until, plan.extract, config),
        policy=policy_of(config),
        identity=identity_of(config),
    )
    return record_of(config, entry, new=plan.baseline.equation, flow=plan.baseline.flow)


def period_record(
    config: Config,
    history: History,
    plan: Plan,
    period: int,
    champion: Model,
    result: Step,
    evaluation: Evaluation,
) -> tuple[Record, Model | None]:
    """With the equation to register, if there is one."""
    assert plan.intake
    decision, proposal, scores = result.decision, result.decision.proposal, result.scores
    label, number, y = config.calendar.label(period), len(history.entries), scores.cohort.y
    candidate, outcome = None, dict[str, Any]()
    if proposal and (decision.promoted or decision.challenger):
        candidate = champion.with_coefficients(proposal.coefficients, proposal.standard_errors)
        outcome = {"registers": True, "parent": history.tip[-1].champion, "challenger": number}
    if decision.promoted:
        outcome |= {"champion": number, "challenger": None, "in_force_from": plan.intake.cohorts.in_force_from(period)}
    entry = following(
        history,
        history.tip,
        kind="period",
        period=label,
        action=decision.action,
        reason=decision.reason + _policy_change(history, config),
        patients=len(y),
        events=int(y.sum()),
        brier=brier(y, scores.in_force) if len(y) > 1 else None,  # a lone patient's would give their risk away
        baseline_brier=brier(y, scores.baseline) if len(y) > 1 else None,
        tally=tally_of(period, plan.extract, config),
        policy=policy_of(config),
        **outcome,
    )
    held = [Alert(kind="update-held", text=f"{label}: {decision.reason}")] * (
        decision.action == HELD and decision.guard
    )
    admitted = plan.intake.admitted.get(period)
    return record_of(
        config,
        entry,
        champion,
        candidate,
        tests=proposal.tests if proposal else (),
        inestimable=proposal.inestimable if proposal else (),
        guard=decision.guard,
        flow=admitted.flow if admitted else RowFlow(),
        evaluation=evaluation,
        alerts=(*held, *(alert for alert in plan.alerts if alert.kind != "note" and period == plan.periods[-1])),
    ), candidate


def _policy_change(history: History, config: Config) -> str:
    last = last_of(history.tip, "baseline", "period")
    then = last and last.policy
    changes = [
        f"{key} from {then[key]} to {now}"
        for key, now in policy_of(config).items()
        if then and then.get(key, now) != now
    ]
    return f" The policy changed with this period: {', '.join(changes)}." if changes else ""


def _named(equation: Model | None) -> dict[str, float] | None:
    return dict(zip(equation.encoding.names, equation.coefficients, strict=True)) if equation else None


@cache
def _software() -> dict[str, str]:
    packages = ("dynupdate", "numpy", "pandas", "scipy", "mlflow")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}
