"""Whatever is written is read back as it was meant, or is refused; it is never read as something else."""

import re
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
from hypothesis import example, given
from hypothesis import strategies as st

from dynupdate.data.cells import Gatherer, doubts_about_numbers, joined
from dynupdate.data.dates import Dates
from dynupdate.data.findings import Findings

DAYS = st.lists(st.dates(date(1972, 1, 1), date(2060, 12, 31)), min_size=1, max_size=6)
PLAIN = ["%Y-%m-%d", "%Y/%m/%d", "%Y. %m. %d.", "%Y%m%d", "%d%b%Y", "%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y"]
EITHER = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%Y", "%d. %m. %Y"]
DECLARED = ["%d-%b-%y", "%m/%d/%y", "%d.%m.%y", "%d%m%Y", "%y%m%d", "%Y-%d-%m"]
TIMES = ["", " 9:15", "T23:59:59.5-11:00", ":00:00:00", " 09.15.00.000000000 AM", " 11:59 p.m.", " 08:00 CET", " 09.15"]
NOISE = st.text("0123456789-/.,: +eETZqm'\t\0²٣\N{MINUS SIGN}\N{NO-BREAK SPACE}", max_size=14) | st.text(max_size=6)


def days_of(texts, date_format=None, **options):
    """None if the column is refused."""
    dates, findings = Dates("date", date_format, **options), Findings()
    findings.saw("file", np.zeros(len(dates.read(pa.array(texts, pa.string()))), np.int32))
    days = dates.days(dates.orders, findings, required=True)
    return None if findings.problems else days.tolist()


def numbers_of(texts, decimal=None, cut=0):
    column = Gatherer("x", decimal, number=True)
    parts = [column.read(pa.array(part, pa.string())) for part in (texts[:cut], texts[cut:]) if part]
    return None if doubts_about_numbers([column]) else column.numbers(joined(parts)).tolist()


@given(DAYS, st.sampled_from(PLAIN + EITHER + DECLARED), st.sampled_from(TIMES), st.booleans(), st.booleans())
def test_a_date_is_read_as_written_or_refused(days, pattern, time, declared, unpadded):
    texts = [day.strftime(pattern) + time for day in days]
    if unpadded and pattern not in ("%Y%m%d", "%y%m%d"):
        texts = [re.sub(r"^0", "", text) for text in texts]
    if declared or pattern in DECLARED:
        assert days_of(texts, pattern) == days
    elif pattern in PLAIN or any(day.day > 12 for day in days):
        assert days_of(texts) == days
    else:
        assert days_of(texts) in (days, None)


@given(DAYS, st.sampled_from(PLAIN), st.sampled_from(["%m/%d/%y", "%d-%b-%y", "days since 1960-01-01"]))
def test_a_format_for_another_column_spoils_no_plain_date(days, pattern, other):
    assert days_of([day.strftime(pattern) for day in days], other) == days


@given(DAYS, st.sampled_from(PLAIN + EITHER), NOISE, st.integers(0, 20), st.sampled_from([None, *DECLARED]))
def test_a_damaged_date_is_refused_or_takes_its_day_from_the_text(days, pattern, noise, place, date_format):
    text = days[0].strftime(pattern)
    text = text[:place] + noise + text[place:]
    if (read := days_of([text], date_format, months=12)) and text.isascii():
        assert f"{read[0].year % 100:02}" in text or date_format
        assert read[0].day == 1 or str(read[0].day) in text


def written(amount, mark, group, minus):
    return f"{amount:,f}".translate({ord("."): mark, ord(","): group, ord("-"): minus})


AMOUNTS = st.lists(
    st.builds(lambda digits, places: Decimal(digits).scaleb(-places), st.integers(-(10**9), 10**9), st.integers(0, 4)),
    min_size=1,
    max_size=6,
)
STYLES = st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " "), (",", "\u202f")])


@example([Decimal(1000), Decimal(10**6)], (",", "."), "-", 0)
@example([Decimal(10**6)], (".", ","), "-", 0)
@given(AMOUNTS, STYLES, st.sampled_from("-\N{MINUS SIGN}"), st.integers(0, 3))
def test_a_number_is_read_as_written_or_refused(amounts, style, minus, cut):
    texts, meant = [written(amount, *style, minus) for amount in amounts], list(map(float, amounts))
    assert numbers_of(texts, style[0], cut) == meant
    # Nothing tells 1.234 from a decimal, unless the column has a decimal comma, a second point, or hundreds.
    told = any("," in text or text.count(".") > 1 or re.fullmatch(r"\D?[1-6]\d\d", text) for text in texts)
    if style[1] != "." or told:
        assert numbers_of(texts, None, cut) in (meant, None)


@given(st.lists(NOISE, min_size=1, max_size=4), st.sampled_from([None, ".", ","]))
def test_noise_is_no_number_or_the_one_that_its_digits_spell(texts, decimal):
    for text, number in zip(texts, numbers_of(texts, decimal) or (), strict=False):
        if np.isfinite(number) and number and text.isascii() and "e" not in text.lower():
            assert re.sub(r"\D", "", text).strip("0") == re.sub(r"\D|e.*", "", repr(number)).strip("0")
