"""The command that writes a version out for other systems."""

from pathlib import Path
from typing import Annotated

import typer

import dynupdate
from dynupdate.cli.data_commands import On, Version, print_csv
from dynupdate.cli.terminal import DEFAULT_CONFIG, ConfigPath, note

app = typer.Typer()


@app.command()
def export(
    config: ConfigPath = DEFAULT_CONFIG,
    version: Version = None,
    on: On = None,
    out: Annotated[
        Path | None, typer.Option(help="A .sql, .R, .pmml or .xlsx file for the whole model; a .csv for the table.")
    ] = None,
    dialect: Annotated[
        str | None, typer.Option(help="For SQL: postgresql (default), sqlserver, oracle, mariadb, sqlite or duckdb.")
    ] = None,
    table: Annotated[str | None, typer.Option(help="For SQL: the table to score. Default: patients.")] = None,
) -> None:
    """Write the whole model as SQL, R, PMML or a workbook, or else its table of coefficients as CSV."""
    project = dynupdate.Project(config)
    coefficients = project.export(version=version, on=on, out=out, dialect=dialect, table=table)
    if out is None:
        print_csv(coefficients)
    note(f'Version {coefficients.attrs["version"]} of "{project.config.name}".')
