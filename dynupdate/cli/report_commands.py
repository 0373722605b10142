"""The command that writes the committee report."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from dynupdate.cli.terminal import DEFAULT_CONFIG, ConfigPath, say
from dynupdate.errors import InputError

app = typer.Typer()


@app.command()
def report(
    config: ConfigPath = DEFAULT_CONFIG,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path("report.html"),
) -> None:
    """Write the committee report: one offline, printable HTML file, from the stored aggregates alone."""
    from dynupdate.config import load_config
    from dynupdate.job.reporting import report_of

    if out.is_file() and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out would overwrite {out}, which is not a web page; name a file that ends in .html.")
    page = report_of(load_config(config), date.today())
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Name another file with --out.") from None
    say(f"The report is in {out}.")
