import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dynupdate import InputError
from dynupdate.config.formula import parse_formula
from dynupdate.model.learn_columns import checked, learn_column
from dynupdate.scoring.columns import Column, Problems, Rules, key_of


def read(column, cells, dtype=None):
    values = column.read(pd.Series(cells, dtype=dtype), problems := Problems(len(cells)))
    return [problems.causes[code] or value for value, code in zip(values.tolist(), problems.codes, strict=True)]


def learnt(cells):
    return learn_column("x", pd.Series(cells), Rules(), parse_formula("x"))


@pytest.mark.parametrize("dtype", ["float64", "float32", "object", "str", "category"])
def test_rules_act_alike_on_every_type(dtype):
    column = Column("x", rules=Rules(missing=("99.9",), range=(0, 10), map=(("01", "2"),), fill="5"))
    assert read(column, [1.0, 3.0, 99.9, None, 11.0], dtype) == [
        2,
        3,
        5,
        5,
        "`x` is outside its plausible range, 0 to 10",
    ]


@pytest.mark.parametrize("dtype", ["object", "str", "category"])
def test_labels(dtype):
    column = Column("x", levels=("a", "B c", "1"), rules=Rules(missing=("?",), map=(("z", "A"),)))
    assert read(column, [" A.", "b  C", "Z", "1.0", "?", ".", "01"], dtype) == [
        *[0, 1, 0, 2, "`x` is missing", "`x` is missing"],
        '`x` has the unseen level "01"',
    ]


def test_free_text_is_not_copied_out():
    assert set(read(Column("x", levels=("a",)), [f"note {i}" for i in range(9)])) == {"`x` has one of 9 unseen levels"}


@given(st.text())
def test_case_and_padding_never_matter(text):
    assert key_of(f" {text}\t") == key_of(text)


@given(st.floats(-1e6, 0), st.floats(1e-3, 1e6))
def test_the_plausible_range_is_one_and_a_half_widths_rounded_outwards(low, width):
    low -= 1.5
    floor, ceiling = learnt(np.linspace(low, low + width, 50)).plausible
    assert 1.499 < (low - floor) / width < 1.601
    assert 1.499 < (ceiling - low - width) / width < 1.601


def test_codes_in_the_baseline_do_not_become_plausible():
    column = learnt([*np.linspace(16, 99, 200), 999, 999])
    assert [type(value) for value in read(column, [-99, 200, 999])] == [str, float, str]


def test_numbers_mixed_with_text_need_a_decision():
    with pytest.raises(InputError, match=r"C\(x\)"):
        learnt(["1", "2", "3", "3a"])


@pytest.mark.parametrize(
    "column",
    [
        Column("x", rules=Rules(fill="high")),
        Column("x", rules=Rules(fill="11", range=(0, 10))),
        Column("x", ("a",), rules=Rules(fill="b")),
        Column("x", ("a",), rules=Rules(range=(0, 1))),
    ],
)
def test_rules_that_do_not_fit(column):
    with pytest.raises(InputError, match=r"data\.columns\.x"):
        checked(column)
