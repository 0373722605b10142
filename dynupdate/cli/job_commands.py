"""The commands that run the job."""

import typer

app = typer.Typer()
