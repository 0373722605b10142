"""What the commands share: the config option, tables on standard output, notes and progress on standard error."""

import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import typer

ConfigPath = Annotated[Path, typer.Option("--config", "-c", help="The config file.")]
DEFAULT_CONFIG = Path("dynupdate.toml")


def printable(text: str) -> str:
    """Without control characters, which would let a label or a reason steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def say(text: str = "") -> None:
    print(printable(text))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], under: Sequence[str] = ()) -> None:
    """Cells are shown as text, never as markup. Columns of numbers are right-aligned. `under` goes below each row."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    numeric = [all(re.fullmatch(r"[-+\d.,%]*", row[i]) for row in cells) for i in range(len(headers))]
    columns = [
        Column(h, justify="right" if n else "left", overflow="fold") for h, n in zip(headers, numeric, strict=True)
    ]
    drawn = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in cells:
        drawn.add_row(*row)
    console = Console(
        markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() and not under else 2000
    )
    with console.capture() as captured:
        console.print(drawn)
    for line, text in zip_longest(captured.get().splitlines(), ["", "", *under], fillvalue=""):
        print(line.rstrip() if line.strip("─-") else line[:120])
        for piece in textwrap.wrap(text, shutil.get_terminal_size().columns - 5):
            say(f"    {piece}")


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with (done, total). The bar shows on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
