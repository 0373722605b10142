"""The contract refuses what is impossible, and scores what is only rare."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dynupdate import InputError, load_config
from dynupdate.config.formula import parse_formula
from dynupdate.job.plan import Request, pull
from dynupdate.ledger.formats import read_document
from dynupdate.model.learn_columns import learn_column
from dynupdate.scoring.columns import Problems, Rules
from dynupdate.scoring.model import Model
from tests.extracts import Registry, changed
from tests.folder import patients

RNG = np.random.default_rng(0)
SIZE = 2000
COLUMNS = {
    "flag": RNG.binomial(1, 0.1, SIZE),
    "unraised flag": np.zeros(SIZE),
    "sex as 1 and 2": RNG.integers(1, 3, SIZE),
    "age": np.clip(RNG.normal(60, 16, SIZE), 16, 97).round(),
    "pressure": RNG.normal(125, 20, SIZE).round(),
    "creatinine": RNG.lognormal(0, 0.4, SIZE).round(2),
    "coma scale": np.clip(RNG.normal(13, 4, SIZE), 3, 15).round(),
    "coma scale in a severe cohort": np.clip(RNG.normal(7, 2.6, SIZE), 3, 15).round(),
    "admissions": RNG.poisson(0.6, SIZE),
    "troponin": RNG.lognormal(3, 2, SIZE),
    "base excess": RNG.normal(-2, 4, SIZE).round(),
}
# The kind; values that are impossible; values that are only rare.
EXPECTED = {
    "flag": ("flag", [2, -1, 0.5, 9], [0, 1]),
    "unraised flag": ("flag", [2, -1], [1]),
    "sex as 1 and 2": ("flag", [0, 3, 9], [1, 2]),
    "age": ("positive measurement", [-1, 300, 999], [12, 108]),
    "pressure": ("positive measurement", [0, -1, 999], [30, 290]),
    "creatinine": ("positive measurement", [-1, 0, 88], [0.15, 9]),
    "coma scale": ("bounded score", [30, 16, 0, 2], [3, 15]),
    "coma scale in a severe cohort": ("positive measurement", [30, 0], [3, 15]),
    "admissions": ("count", [-1, 99], [0, 11]),
    "troponin": ("positive measurement", [-1], [0.001, 50_000]),
    "base excess": ("measurement", [-99, 999], [-30, -1, 0, 25]),
}


def learnt(cells, formula="x", **rules):
    return learn_column("x", pd.Series(cells), Rules(**rules), parse_formula(formula))


def scored(column, cells):
    column.read(pd.Series(cells), problems := Problems(len(cells)))
    return problems.codes == 0


@pytest.mark.parametrize("name", COLUMNS)
def test_the_impossible_is_refused_and_the_rare_is_scored(name):
    column, (kind, impossible, rare) = learnt(COLUMNS[name]), EXPECTED[name]
    assert column.kind == kind
    assert not scored(column, impossible).any()
    assert scored(column, rare).all() and scored(column, COLUMNS[name]).all()


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize(
    ("name", "stray"),
    [("age", 300), ("age", -1), ("pressure", 0), ("creatinine", -1), ("coma scale", 30), ("flag", 9), ("flag", -1)],
)
def test_a_stray_in_the_baseline_does_not_become_possible(name, stray, rows):
    assert learnt([*COLUMNS[name], *[stray] * rows]) == learnt(COLUMNS[name])


@pytest.mark.parametrize("seed", range(20))
def test_a_long_tail_or_a_rare_dose_is_no_stray(seed):
    rng = np.random.default_rng(seed)
    for values in (rng.lognormal(0, 2, 500), rng.lognormal(0, 1, 500) * (rng.random(500) < 0.04), rng.pareto(2, 500)):
        assert (~scored(learnt(values), values)).sum() <= 2


def test_a_small_baseline_may_lack_the_top_of_a_scale():
    apgar = np.repeat([2, 4, 5, 6, 7, 8, 9], [1, 2, 3, 5, 12, 60, 170])
    assert scored(learnt(apgar), [10, 11]).tolist() == [True, False]


def test_a_range_in_the_config_overrides_the_kind():
    assert scored(learnt(COLUMNS["flag"], range=(0, 3)), [0.5, 2, 4]).tolist() == [True, True, False]


@given(st.integers(0, 10_000), st.floats(-3, 3))
def test_no_limit_is_a_patients_measurement(seed, power):
    values = np.random.default_rng(seed).lognormal(0, 0.5, 300) * 10**power
    column = learnt(values)
    assert all(limit == float(f"{limit:.3g}") and limit not in values for limit in column.plausible)
    assert (~scored(column, values)).sum() <= 1


@pytest.mark.parametrize("marker", ["NA", "n/a", ".a", "#NULL!", "(null)", "[NULL]", "?"])
def test_a_gap_marker_is_missing_in_a_category_and_among_numbers(marker):
    category, flag = learnt(["male", "female", marker] * 9), learnt(["0", "1", marker] * 9)
    assert (category.levels, flag.kind) == (("female", "male"), "flag")
    for column in (category, flag):
        column.read(pd.Series([marker]), problems := Problems(1))
        assert problems.counts() == {"`x` is missing": 1}


def test_signs_and_the_null_genotype_are_labels():
    assert learnt(["+", "-", "null", "None"] * 9).levels == ("+", "-", "None", "null")


@pytest.mark.parametrize("label", ["NA", "seen by Dr Okafor"])
def test_only_the_config_makes_a_marker_or_a_rare_label_a_level(label):
    cells = ["a", "b"] * 20 + [label] * 4
    assert learnt(cells).levels == ("a", "b")
    for column in (
        learnt(cells, map=((label, label),)),
        learnt(cells, fill=label),
        learnt(cells, f"I(x == '{label}')"),
    ):
        assert label in column.levels and scored(column, [label]).all()


def test_a_few_words_do_not_make_a_flag_a_category():
    with pytest.raises(InputError, match="mixes numbers and text"):
        learnt(["0", "1"] * 100 + ["unk", "ND", "refused"] * 5)


@pytest.mark.parametrize(("rows", "quoted"), [(4, False), (5, True)])
def test_an_unseen_label_is_stored_only_if_five_have_it(tmp_path, rows, quoted):
    result = Registry(tmp_path, changed(patients(), "sex", dict.fromkeys(range(700, 700 + rows), "Okafor"))).dry_run()
    [(cause, count)] = result.periods[4].flow.left_out.items()
    assert (count, "okafor" in cause) == (rows, quoted)


def test_a_first_format_equation_keeps_its_meaning():
    text = (Path(__file__).parents[1] / "formats/1/equation.json").read_text(encoding="utf-8")
    model = Model.from_json(read_document("equation", text))
    again = Model.from_json(json.loads(json.dumps(model.to_json())))
    frame = pd.DataFrame({"age": ["170", ".a", "60"], "sex": ["male", "male", "NA"]})
    assert again == model and model.encoding.needs_tightening
    assert model.risks(frame)[1].counts() == {"`age` is not a number": 1, '`sex` has the unseen level "na"': 1}
    with_level = replace(model.encoding.columns[1], levels=("NA", "male"), kind="category")
    assert scored(with_level, ["NA", "N/A"]).tolist() == [True, False]


@pytest.mark.parametrize("case", ["age-300", "gap-markers-as-levels"])
def test_a_spoilt_baseline_gives_the_clean_ones_model(shared, case):
    spoilt, clean = (
        pull(load_config(shared / "cases" / case / f"{name}.toml"), Request(dry=True), None).work.baseline.model
        for name in ("dynupdate", "clean")
    )
    assert spoilt.named == pytest.approx(clean.named)


@pytest.mark.parametrize("name", ["aids2", "cardiacsurgery", "colon", "ist", "censored/dialysis"])
def test_the_public_cohorts_lose_no_row_and_no_period(shared, name):
    plan = pull(load_config(shared / "data" / f"{name}.toml"), Request(dry=True), None)
    assert plan.periods and not plan.breaches and not plan.work.intake.timeline.holds
    assert not any(each.flow.left_out for each in plan.work.intake.admitted.values())
