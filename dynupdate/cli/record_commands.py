"""The commands that read the record, and those by which a person adds to it."""

import json
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynupdate.cli.history_table import show_history
from dynupdate.cli.job_commands import AsOf, note_waiting
from dynupdate.cli.terminal import DEFAULT_CONFIG, ConfigPath, say

if TYPE_CHECKING:
    from dynupdate.job.decisions import Choice

app = typer.Typer()

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
By = Annotated[str, typer.Option(metavar="NAME", help="Who decides.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why.")]
Reviewed = Annotated[int | None, typer.Option(help="The version that was reviewed; refused if it was superseded.")]


@app.command()
def status(config: ConfigPath = DEFAULT_CONFIG, as_json: AsJson = False, as_of: AsOf = None) -> None:
    """Show the champion, the challenger, and what waits until when."""
    from dynupdate.config import load_config
    from dynupdate.job.status import status as find_status

    found = find_status(load_config(config), as_of or date.today())
    if as_json:
        print(json.dumps(found, indent=2))
        return
    last, decision = found["last_period"], (found["decisions"] or [None])[-1]
    lines = {
        "Model": f"{found['name']}, in {found['store']}",
        "Policy": found["policy"],
        "Champion": f"version {found['champion']}" if found["champion"] else "none yet; `dynupdate run` creates it",
        "In force": found["in_force"] != found["champion"] and found["in_force"] and f"version {found['in_force']}",
        "Challenger": found["challenger"] and f"version {found['challenger']}",
        "Last period": last and f"{last['period']}, {last['action']}. {last['reason']}",
        "Last decision": decision and "{action} by {by} at {at}: {reason}".format(**decision),
        "Next": found["waiting"] and found["waiting"]["reason"],
    }
    for label, text in lines.items():
        if text:
            say(f"{label + ':':15}{text}")
    for alert in found["alerts"]:
        say(f"! {alert['kind'].replace('-', ' ').capitalize()}: {alert['text']}")


@app.command()
def history(config: ConfigPath = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """List each period's decision, oldest first."""
    from dynupdate.config import load_config
    from dynupdate.job.queries import history as find_history

    rows = find_history(load_config(config))
    if as_json:
        print(json.dumps(rows, indent=2))
    elif rows:
        show_history(rows)
    else:
        say("No period is recorded yet; `dynupdate status` says what waits.")


@app.command()
def approve(by: By, reason: Reason, version: Reviewed = None, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Make the challenger the champion."""
    _decide(config, "approve", by, reason, version)


@app.command()
def reject(by: By, reason: Reason, version: Reviewed = None, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Turn the challenger down."""
    _decide(config, "reject", by, reason, version)


@app.command()
def rollback(
    by: By,
    reason: Reason,
    to: Annotated[int | None, typer.Option(metavar="VERSION", help="Default: the champion's parent.")] = None,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Make an earlier champion the champion again."""
    _decide(config, "rollback", by, reason, to)


def _decide(path: Path, choice: "Choice", by: str, reason: str, version: int | None) -> None:
    from dynupdate.config import load_config
    from dynupdate.job.decisions import decide

    row = decide(load_config(path), choice, by, reason, version, note_waiting)
    say(f"Recorded: {choice} by {row['by']} at {row['at']}. The champion is version {row['version']}.")
