from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dynupdate.errors import InputError
from dynupdate.periods import Calendar, Span

units = st.sampled_from(["month", "quarter", "year"])
days = st.dates(date(1900, 1, 1), date(2200, 1, 1))


@given(units, days)
def test_periods_are_those_of_pandas(unit, day):
    calendar, expected = Calendar(unit), pd.Period(day, unit[0].upper())
    period = calendar.containing(day)
    assert (calendar.label(period), calendar.end(period)) == (str(expected), expected.end_time.date())
    assert calendar.parse(str(expected)) == period == calendar.periods_of(np.array([day], "datetime64[D]"))[0]


@given(units, days, st.integers(0, 30), st.integers(0, 400))
def test_an_update_serves_from_the_first_period_that_starts_after_maturity(unit, day, months, delay):
    calendar = Calendar(unit, Span(months), Span(0, delay))
    period = calendar.containing(day)
    assert calendar.matures(period) >= Span(months).after(day) + timedelta(delay)
    first = calendar.serves_from(period)
    assert calendar.start(first - 1) <= calendar.matures(period) < calendar.start(first)


@pytest.mark.parametrize(
    ("horizon", "serves"), [("1 year", "2011Q2"), ("6 Months", "2010Q4"), ("30 days", "2010Q3"), ("0 days", "2010Q2")]
)
def test_when_the_update_of_2010q1_serves(horizon, serves):
    calendar = Calendar("quarter", Span.parse(horizon))
    assert calendar.label(calendar.serves_from(calendar.parse("2010q1"))) == serves


def test_a_label_of_another_unit_serves_only_where_the_periods_end_together():
    assert Calendar("month").parse_end("2009Q3") == Calendar("month").parse("2009-09")
    assert Calendar("year").parse_end("2009Q4") == Calendar("year").parse("2009")
    with pytest.raises(InputError, match="does not name a year"):
        Calendar("year").parse_end("2009Q3")
