"""Arguments in, tables and progress bars out. Commands import their work lazily, so that `--help` is quick."""

import gc
import os
import sys

import typer

from dynupdate.cli import data_commands, job_commands, record_commands, report_commands, server_commands, study_commands
from dynupdate.cli.terminal import note
from dynupdate.errors import SAFE_TO_SHOW, InputError, describe_unexpected

app = typer.Typer(
    help="Keep a clinical risk model accurate as patients and care change.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(data_commands.app)
app.add_typer(job_commands.app)
app.add_typer(record_commands.app)
app.add_typer(report_commands.app)
app.add_typer(study_commands.app)
app.add_typer(server_commands.app)


def main() -> None:
    # Matrices here are narrow, so BLAS threads cost more than they give.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000, 20, 100)  # collecting during MLflow's imports costs about a second
    try:
        app()
    except SAFE_TO_SHOW as error:
        note(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception as error:
        note(f"error: {describe_unexpected(error)}")
        sys.exit(1)
    finally:
        gc.freeze()  # spares the interpreter a last collection over every imported module
