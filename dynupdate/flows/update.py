"""The update flow and the backfill flow. Each period's tasks read: evaluate, update, log, promote."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from datetime import date
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from prefect import Task, flow, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from dynupdate.flows.events import emit, emit_champion
from dynupdate.flows.privacy import safe_errors
from dynupdate.job.run import Hooks, RunResult
from dynupdate.job.stages import directly
from dynupdate.ledger.record import Alert
from dynupdate.project import Project
from dynupdate.project.updating import StoppedError
from dynupdate.report import markdown

T = TypeVar("T")

# The command line's progress bar. As a parameter, Prefect would try to store it.
caller_hooks: ContextVar[Hooks] = ContextVar("caller_hooks")
_work: ContextVar[Callable[[], Any]] = ContextVar("work")


@flow(name="dynupdate-update", persist_result=False)
def update_flow(config: str = "dynupdate.toml", as_of: date | None = None) -> RunResult:
    """Process every period that has matured and is not yet recorded."""
    return _run(config, as_of=as_of)


@flow(name="dynupdate-backfill", persist_result=False)
def backfill_flow(
    config: str = "dynupdate.toml", through: str | None = None, redo_from: str | None = None, as_of: date | None = None
) -> RunResult:
    """Process past periods up to `through`, or recompute recorded ones from `redo_from`."""
    return _run(config, through=through, redo_from=redo_from, as_of=as_of)


def _run(path: str, **options: Any) -> RunResult:
    name = Path(path).name
    try:
        with safe_errors():
            project = Project(path)
            name = project.config.name
            hooks = replace(caller_hooks.get(Hooks()), stage=_as_task, on_alert=partial(_announce, name))
            return _summarise(project.backfill(hooks=hooks, **options))
    except Exception as error:
        if isinstance(error, StoppedError):
            _summarise(error.result)
        _announce(name, Alert(kind="run-failed", text=str(error)))
        raise


def _as_task(verb: str, subject: str, work: Callable[[], T]) -> T:
    token = _work.set(work)
    try:
        result: T = _task(verb)(subject)()
        return result
    finally:
        _work.reset(token)


@cache
def _task(verb: str) -> Task[[str], Any]:
    def call(subject: str) -> Any:
        with safe_errors():
            result = directly(verb, subject, _work.get(), get_run_logger().warning)
        return lambda: result  # Prefect looks inside what a task returns, but not inside a function

    return Task(call, name=verb, task_run_name=f"{verb} {{subject}}", cache_policy=NO_CACHE, persist_result=False)


def _announce(name: str, alert: Alert) -> None:
    if alert.kind == "note":
        get_run_logger().info("%s", alert.text)
        return
    get_run_logger().warning("%s", alert.text)
    emit(name, alert.kind, alert.text)


def _summarise(result: RunResult) -> RunResult:
    if result.champion and any(row["in_force_from"] or row["action"] == "redo" for row in result.recorded):
        emit_champion(result.name, result.champion)
    columns = ("period", "patients", "events", "brier", "action", "version", "reason")
    rows = [[round(x, 4) if isinstance(x := row.get(key), float) else x for key in columns] for row in result.recorded]
    notes = dict.fromkeys([*result.problems, *(alert.text for alert in result.alerts), result.waiting])
    parts = [
        f"# {markdown.text(result.name)}",
        f"The champion is version {result.champion}." if result.champion else "There is no champion yet.",
        markdown.table([key.capitalize() for key in columns], rows) if rows else "Nothing was due.",
        "\n".join(f"- {markdown.text(note)}" for note in notes),
    ]
    create_markdown_artifact("\n\n".join(parts), description=f"Decisions for {markdown.text(result.name)}")
    return result
