"""The commands that read a user's files or write one: init, check, predict and export."""

import io
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynupdate.cli.terminal import DEFAULT_CONFIG, ConfigPath, note, say, table
from dynupdate.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from dynupdate.config import Config
    from dynupdate.scoring.model import Model

app = typer.Typer()

Version = Annotated[int | None, typer.Option(help="This version, instead of the champion.")]
On = Annotated[
    datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="The model in force on this date.")
]
Out = Annotated[Path | None, typer.Option(help="Write to this file instead of standard output.")]


@app.command()
def init(
    extract: Annotated[Path, typer.Argument(help="A file of patients, or a quoted pattern for several.")],
    config: ConfigPath = DEFAULT_CONFIG,
    encoding: Annotated[str | None, typer.Option(help="Of a text file that is not UTF-8.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Of a workbook that has several like it.")] = None,
) -> None:
    """Draft a config and a prefect.yaml from an extract's columns."""
    from pydantic import ValidationError

    from dynupdate.config.data import FileSettings
    from dynupdate.draft.project_files import prefect_yaml
    from dynupdate.draft.survey import survey
    from dynupdate.draft.text import config_text, model_name

    if os.path.lexists(config):
        raise InputError(f"{config} already exists, and init never overwrites; move it, or name another with --config.")
    try:
        saved = FileSettings(encoding=encoding, sheet=sheet)
    except ValidationError:
        raise InputError('--encoding must name a text encoding, such as "cp1252" or "utf-16".') from None
    folder = config.absolute().parent
    inside = extract.absolute().is_relative_to(folder)
    source = Path(os.path.relpath(extract, folder) if inside or not extract.is_absolute() else extract).as_posix()
    text = config_text(source, saved, survey(str(extract), Path(), saved))
    folder.mkdir(parents=True, exist_ok=True)
    deployments = config.with_name("prefect.yaml")
    for path, content in ((config, text), (deployments, prefect_yaml(config.name, model_name(source), "quarter"))):
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(content)
            say(f"Wrote {path}.")
        except FileExistsError:
            say(f"Kept the {path} that was there.")
    edits = [f"`{line.split()[1]}`" for line in text.splitlines() if "# EDIT:" in line]
    say(f"Next: uncomment and set {', '.join(edits)} in {config}, look over `formula`, and run `dynupdate check`.")


@app.command()
def check(
    config: ConfigPath = DEFAULT_CONFIG,
    as_of: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="As if today were this date.")
    ] = None,
) -> None:
    """Dry-run the data contract and show the row flow by period. Nothing is stored."""
    from dynupdate.config import load_config
    from dynupdate.data.contract import RowFlow
    from dynupdate.job.check import check as run_check
    from dynupdate.job.plan import Request

    settings = load_config(config)
    result = run_check(settings, Request(as_of.date() if as_of else None))
    total = RowFlow.total(period.flow for period in result.periods)
    lines = [(period.label, period.flow, period.events, period.state) for period in result.periods]
    lines.append(("all", total, sum(period.events for period in result.periods), ""))
    table(
        ["period", "rows", "no outcome", "left out", "patients", "events", "state"],
        (
            [label, *(f"{n:,}" for n in (f.rows, f.unknown, sum(f.left_out.values()), f.patients, events)), state]
            for label, f, events, state in lines
        ),
    )
    for cause, count in total.left_out.items():
        say(f"Left out: {count:,} where {cause}.")
    for column in result.encoding.columns if result.encoding else ():
        if column.levels:
            say(f"`{column.name}` is a category: {column.levels[0]} (reference), {', '.join(column.levels[1:])}.")
        else:
            limits = column.rules.range or column.plausible
            say(
                f"`{column.name}` is a number"
                + (f", plausible from {limits[0]:g} to {limits[1]:g}." if limits else ".")
            )
    for text in result.notes:
        say(text)
    if result.problems:
        raise InputError(*result.problems)


@app.command()
def predict(
    file: Annotated[Path, typer.Argument(help="Patients to score: their ids and predictors.")],
    config: ConfigPath = DEFAULT_CONFIG,
    version: Version = None,
    on: On = None,
    out: Out = None,
) -> None:
    """Score a file. Writes CSV (id, risk, problem), one row out for each row in."""
    from dynupdate.data.predict import score_file

    settings, version, equation = _model(config, version, on)
    if out and out.exists() and file.exists() and out.samefile(file):
        raise InputError("--out is the file to be scored; name another.")
    columns = score_file(equation, file, settings.data)
    _write(columns, out, settings)
    rows, unscored = len(columns["risk"]), columns["risk"].null_count
    note(f"Version {version} scored {rows - unscored:,} of {rows:,} patients." + " See `problem`." * bool(unscored))


@app.command()
def export(config: ConfigPath = DEFAULT_CONFIG, version: Version = None, on: On = None, out: Out = None) -> None:
    """Write the equation as a CSV table of coefficients, which `coefficients` in a config reads back."""
    from dynupdate.model.coefficient_table import coefficient_table

    settings, version, equation = _model(config, version, on)
    _write(coefficient_table(equation), out, settings)
    note(f'Version {version} of "{settings.name}".')


def _model(path: Path, version: int | None, on: datetime | None) -> "tuple[Config, int, Model]":
    from dynupdate.config import load_config
    from dynupdate.job.queries import find_model

    if version is not None and on:
        raise InputError("Give --version or --on, not both.")
    config = load_config(path)
    return config, *find_model(config, version, on.date() if on else None)


def _write(columns: "dict[str, pa.Array]", out: Path | None, config: "Config") -> None:
    from dynupdate.data.spreadsheet import write_csv

    if out is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        write_csv(columns, sys.stdout)
        return
    inputs = [config.path.name, config.data.source, config.model.coefficients, config.model.examples]
    if out.resolve() in [(config.folder / name).resolve() for name in inputs if isinstance(name, str)]:
        raise InputError(f"--out would overwrite {out}, which the config reads; name another file.")
    try:
        with out.open("w", encoding="utf-8", newline="") as file:
            write_csv(columns, file)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
