"""The house style, and a chart as inline SVG. It needs no pyplot and no display, and gives the same bytes each time.

with canvas(HALF) as figure:
    figure.subplots().plot(x, y)
    return to_svg(figure, "What the chart shows")
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import StringIO
from typing import Any

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from dynupdate.report.palette import DISTINCT, FAINT, INK, MUTED
from dynupdate.report.plot import tick_step

# In inches. HALF charts stand side by side and stack on a phone; WIDE ones scroll there.
WIDE, HALF, SQUARE = (8.0, 3.2), (3.9, 2.7), (3.9, 3.7)

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, to be searched, copied and read aloud
    "svg.hashsalt": "dynupdate",
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],  # sets the layout; the page's own font, which is narrower, is shown
    "text.color": INK,
    "figure.constrained_layout.use": True,
    "axes.prop_cycle": cycler(color=DISTINCT),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b6bcc6",
    "axes.labelcolor": MUTED,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titlepad": 8,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": FAINT,
    "xtick.color": "#b6bcc6",
    "ytick.color": "#b6bcc6",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "legend.frameon": False,
}


@contextmanager
def canvas(size: tuple[float, float] = WIDE) -> Iterator[Figure]:
    """A figure in the house style, whatever the user's own settings. Call `to_svg` before leaving the block."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield Figure(figsize=size)


def to_svg(figure: Figure, description: str) -> Markup:
    """`description` is what a screen reader says."""
    drawn = StringIO()
    figure.savefig(drawn, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    opening, body = drawn.getvalue().partition("<svg ")[2].split(">", 1)
    box = opening.partition('viewBox="')[2].partition('"')[0]
    body = re.sub(r'<g id="[\w.]+"', "<g", body)  # ids such as axes_1 would recur in a page of many charts
    return Markup('<svg class="chart" viewBox="{}" role="img" aria-label="{}">').format(box, description) + Markup(body)


def period_axis(axes: Axes, labels: Sequence[str], most: int = 8) -> None:
    """Labels an x axis on which the periods stand at 0, 1, 2..., with up to `most` ticks in step with the years."""
    per_year = 4 if any("Q" in label for label in labels) else 12 if any("-" in label for label in labels) else 1
    step = tick_step(len(labels), per_year, most)
    axes.set_xticks(range(0, len(labels), step), labels[::step])
    axes.set_xlim(-0.7, len(labels) - 0.3)


def say_empty(axes: Axes, reason: str) -> None:
    """In place of a chart that has nothing to draw."""
    axes.set_axis_off()
    axes.text(0.5, 0.5, reason, color=MUTED, ha="center", va="center", transform=axes.transAxes)
