from xml.etree import ElementTree

import matplotlib
import pytest

from dynupdate.report import figures, page
from dynupdate.report.plot import Axis, Plot

LABEL = '$5 <b>&"$ 漢'


def chart():
    with figures.canvas(figures.HALF) as figure:
        axes = figure.subplots()
        axes.plot([1, 2], "o")
        axes.set_title(LABEL)
        return figures.to_svg(figure, LABEL)


def test_a_label_stays_text():
    svg = ElementTree.fromstring(chart().replace("xlink:", ""))
    assert svg.get("aria-label") == LABEL
    assert LABEL in [text.text for text in svg.iter("text")]


def test_a_chart_is_the_same_whatever_the_users_style():
    with matplotlib.rc_context({"lines.linestyle": ":", "axes.facecolor": "red"}):
        styled = chart()
    assert styled == chart()


@pytest.mark.parametrize(
    ("labels", "ticks"),
    [
        ([f"{2010 + i // 4}Q{i % 4 + 1}" for i in range(20)], ["2010Q1", "2012Q1", "2014Q1"]),
        ([f"2010-{month:02}" for month in range(1, 13)], ["2010-01", "2010-04", "2010-07", "2010-10"]),
        (["2010"], ["2010"]),
    ],
)
def test_period_ticks_keep_step_with_the_year(labels, ticks):
    with figures.canvas() as figure:
        figures.period_axis(axes := figure.subplots(), labels, 4)
        assert [label.get_text() for label in axes.get_xticklabels()] == ticks


def test_a_band_stops_at_a_gap_and_a_lone_interval_still_shows():
    plot = Plot("", Axis(0, 4, []), Axis(0, 1, []))
    plot.band(range(4), [0.1, 0.2, None, 0.3], [0.5, 0.6, None, 0.7], "red")
    shapes = [shape for shape in ElementTree.fromstring(plot.svg()).iter() if shape.get("opacity")]
    assert [(shape.get("fill"), shape.get("stroke")) for shape in shapes] == [("red", None), (None, "red")]


def test_numbers():
    assert [page.signed(x) for x in (0.25, -0.25, -1e-9, float("nan"))] == [
        "+0.250",
        "\u22120.250",
        "0.000",
        page.MISSING,
    ]
    assert (page.whole(14_000_000), page.number(3.9e10), page.percent(0.178)) == ("14,000,000", "3.9e+10", "17.8%")
    assert (page.p_value(0.0002), page.p_value(0.05), page.p_value(None)) == ("<0.001", "0.050", page.MISSING)
