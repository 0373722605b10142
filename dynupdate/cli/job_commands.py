"""The commands that run the job."""

import os
from datetime import date
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynupdate.cli.history_table import show_history
from dynupdate.cli.terminal import DEFAULT_CONFIG, ConfigPath, note, progress, say, table
from dynupdate.errors import InputError

if TYPE_CHECKING:
    from dynupdate.job.run import RunResult

app = typer.Typer()

AsOf = Annotated[
    date | None,
    typer.Option(parser=date.fromisoformat, metavar="YYYY-MM-DD", help="Act as on this day. Default: today."),
]
UsePrefect = Annotated[
    bool | None,
    typer.Option("--prefect/--no-prefect", help="Run as a Prefect flow. Default: if a Prefect API is configured."),
]


@app.command()
def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to set it up.")] = Path()) -> None:
    """Set up a simulated lung-transplant registry and run its 24 quarters through Prefect."""
    from dynupdate.config import load_config
    from dynupdate.draft.project_files import write_demo
    from dynupdate.job.queries import history

    path = write_demo(folder)
    note("Running 24 simulated quarters through Prefect; its server takes some seconds to start.")
    outcome = _execute("backfill", path, prefect=True)
    rows = history(load_config(path))
    show_history(rows, reasons=False)
    ours, never = (sum(row[key] * row["patients"] for row in rows) for key in ("brier", "baseline_brier"))
    patients = sum(row["patients"] for row in rows)
    say(
        f"\nOver {patients:,} simulated patients the Brier score was {ours / patients:.5f} with updating and "
        f"{never / patients:.5f} with never updating: a gain of {1 - ours / never:.2%}."
    )
    option = "" if folder == Path() else f' --config "{path}"'
    say(f"The champion is version {outcome.champion}. Open the MLflow UI with: dynupdate ui{option}")


@app.command()
def run(config: ConfigPath = DEFAULT_CONFIG, as_of: AsOf = None, prefect: UsePrefect = None) -> None:
    """Process every period that has matured and is not yet recorded."""
    _show(_execute("update", config, prefect, as_of=as_of))


@app.command()
def backfill(
    config: ConfigPath = DEFAULT_CONFIG,
    through: Annotated[str | None, typer.Option(metavar="PERIOD", help="Stop after this period.")] = None,
    redo_from: Annotated[
        str | None, typer.Option(metavar="PERIOD", help="Recompute from here with today's data and policy.")
    ] = None,
    as_of: AsOf = None,
    prefect: UsePrefect = None,
) -> None:
    """Process past periods up to a named one, or recompute recorded ones."""
    _show(_execute("backfill", config, prefect, as_of=as_of, through=through, redo_from=redo_from))


@app.command()
def fleet(
    folder: Annotated[Path, typer.Argument(help="Holds one config for each model.")],
    deployment: Annotated[
        str | None, typer.Option(metavar="FLOW/NAME", help="Run on Prefect's workers, through this update deployment.")
    ] = None,
    at_once: Annotated[int | None, typer.Option(min=1, help="Models side by side. Default: one per core.")] = None,
    as_of: AsOf = None,
) -> None:
    """Update many models side by side; one that fails does not stop the rest."""
    _quieten_prefect()
    from dynupdate.flows import fleet_flow
    from dynupdate.flows.launch import prefect_api

    with progress("Updating the fleet"), prefect_api():
        rows = fleet_flow(str(folder.absolute()), deployment, at_once, as_of)
    table(list(rows[0]), [list(row.values()) for row in rows])
    if any(row["Result"] == "failed" for row in rows):
        raise typer.Exit(1)


@cache
def note_waiting() -> None:
    note("Another run is at work on this model; waiting for it.")


def _execute(
    flow: str, path: Path, prefect: bool | None, *, as_of: date | None = None, **options: str | None
) -> "RunResult":
    from dynupdate.config import load_config
    from dynupdate.job.plan import Request
    from dynupdate.job.run import Hooks, run_job

    config = load_config(path)
    _quieten_prefect()
    with progress(f"Updating {config.name}") as advance:
        hooks = Hooks(progress=advance, on_wait=note_waiting)
        if not (_prefect_api_is_configured() if prefect is None else prefect):
            return run_job(config, Request(as_of, options.get("through"), options.get("redo_from")), hooks)
        from dynupdate.flows import backfill_flow, update_flow
        from dynupdate.flows.launch import prefect_api
        from dynupdate.flows.update import caller_hooks

        caller_hooks.set(hooks)
        with prefect_api():
            if flow == "update":
                return update_flow(str(config.path), as_of)
            return backfill_flow(str(config.path), as_of=as_of, **options)


def _quieten_prefect() -> None:
    """The command reports for itself. Prefect's server still gets the logs."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


def _prefect_api_is_configured() -> bool:
    """Importing Prefect costs a second, so it is asked only if one of its sources of settings mentions an API."""
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml"))
    mentions = {profiles: b"api_url", Path(".env"): b"prefect_api_url", Path("prefect.toml"): b"url"}
    mentions[Path("pyproject.toml")] = b"tool.prefect"
    if not os.environ.get("PREFECT_API_URL") and not any(
        path.is_file() and word in path.read_bytes().lower() for path, word in mentions.items()
    ):
        return False
    from dynupdate.flows.launch import configured_api

    return configured_api() is not None


def _show(outcome: "RunResult") -> None:
    if outcome.recorded:
        show_history(outcome.recorded)
    else:
        say("Nothing is due.")
    if outcome.champion:
        say(f"The champion of {outcome.name} is version {outcome.champion}.")
    for text in dict.fromkeys([*(alert.text for alert in outcome.alerts), outcome.waiting]):
        note(text)
    if outcome.problems:
        raise InputError(*outcome.problems)
