from xml.etree import ElementTree

import pytest

from dynupdate.periods import Calendar
from dynupdate.report import page
from dynupdate.report.plot import Axis, Plot, period_axis

LABEL = '$5 <b>&"$ 漢'
UNIT = Axis(0, 1, [])


def red_shapes(plot):
    return [shape for shape in ElementTree.fromstring(plot.svg()).iter() if "red" in shape.attrib.values()]


def test_a_label_stays_text():
    axis = Axis(0, 1, [(0, LABEL)], LABEL)
    svg = ElementTree.fromstring(Plot(LABEL, axis, axis).svg())
    assert svg.get("aria-label") == LABEL
    assert [text.text for text in svg.findall("{*}text")] == [LABEL] * 5


@pytest.mark.parametrize(
    ("unit", "first", "last", "ticks"),
    [
        ("quarter", "2010Q1", "2014Q4", ["2010Q1", "2012Q1", "2014Q1"]),
        ("month", "2010-01", "2010-12", ["2010-01", "2010-04", "2010-07", "2010-10"]),
        ("year", "2010", "2010", ["2010"]),
    ],
)
def test_period_ticks_keep_step_with_the_year(unit, first, last, ticks):
    calendar = Calendar(unit)
    axis = period_axis([calendar.parse(first), calendar.parse(last)], calendar, most=4)
    assert [label for _, label in axis.ticks] == ticks


def test_only_values_beyond_an_axis_are_marked_and_at_its_edge():
    plot, edges = Plot("", UNIT, UNIT), Plot("", UNIT, UNIT)
    plot.mark_beyond([-5, 1e30, 0.5, 0.5, 0.5, 0.5], [0.5, 0.5, -1, float("inf"), 1, float("nan")], "red")
    edges.dots([0, 1, 0.5, 0.5], [0.5, 0.5, 0, 1], "red")
    places = [shape.get("d").partition("m")[0] for shape in red_shapes(plot)]
    assert places == red_shapes(edges)[0].get("d").split("h0")[:-1]


def test_a_line_stops_at_a_gap_and_a_lone_value_is_a_dot():
    plot = Plot("", Axis(0, 4, []), UNIT)
    plot.line(range(5), [0.1, 0.2, float("nan"), 0.3, None], "red")
    paths = [shape.get("d") for shape in red_shapes(plot)]
    assert sum(path.count("L") for path in paths) == sum(path.count("h0") for path in paths) == 1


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
