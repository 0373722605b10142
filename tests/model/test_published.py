import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

import dynupdate
from dynupdate.data.spreadsheet import csv_chunks
from dynupdate.model.coefficient_table import coefficient_table
from tests.extracts import Registry
from tests.folder import patients

FRAME = patients().assign(
    stage=np.resize(["I", "II", "T1:N0"], 1200), flag=np.resize([True, False, False, False], 1200)
)
TRUE = {"Intercept": -5.5, "age": 0.08, "sex[male]": 0.5}
RISKS = expit(-5.5 + 0.08 * FRAME.age + 0.5 * (FRAME.sex == "male"))
STRATEGIES = ["never", "intercept", "intercept-slope", "refit", "closed-test"]


def export(registry, path):
    path.write_bytes(b"".join(csv_chunks(pa.table(coefficient_table(equation := registry.baseline())).to_pandas())))
    return equation


@pytest.mark.parametrize(
    "formula",
    [
        "age + sex + flag",
        'age * C(stage, reference="II") + sex:stage',
        "scale(age) + bs(age, df=4):sex + sex",
        'ns(age, 3) + I(sex == "male") + np.log(age):flag',
        "poly(center(age), 2) + `=cmd()`",
    ],
)
def test_an_export_brought_back_gives_the_same_risks_whatever_the_rows(tmp_path, formula):
    frame = FRAME.assign(**{"=cmd()": FRAME.sex})
    registry = Registry(tmp_path, frame, model={"formula": formula})
    original = export(registry, tmp_path / "table.csv")
    assert not any(line.startswith(("=", '"=')) for line in (tmp_path / "table.csv").read_text().splitlines())
    registry.save(frame[600:])
    registry.configure(model={"coefficients": "table.csv"})
    assert registry.baseline().risks(frame)[0] == pytest.approx(original.risks(frame)[0], rel=1e-12)


def test_and_the_same_history(tmp_path):
    registry = Registry(tmp_path, FRAME)
    export(registry, tmp_path / "table.csv")
    options = {"strategies": STRATEGIES, "intervals": [1], "windows": [1, 4]}
    fitted = dynupdate.compare(registry.config, **options).periods
    registry.configure(model={"coefficients": "table.csv"})
    pd.testing.assert_frame_equal(dynupdate.compare(registry.config, **options).periods, fitted)


@pytest.mark.parametrize(
    ("scale", "convert"),
    [("probability", lambda p: p), ("Percent", lambda p: 100 * p), ("log odds", lambda p: np.log(p / (1 - p)))],
)
def test_its_risks_as_a_score_give_the_same_recalibrations(tmp_path, scale, convert):
    registry = Registry(tmp_path, FRAME)
    options = {"strategies": STRATEGIES[:3], "intervals": [1], "windows": [2]}
    fitted = dynupdate.compare(registry.config, **options)
    registry.save(FRAME[["id", "date", "outcome"]].assign(risk=convert(registry.baseline().risks(FRAME)[0])))
    registry.configure(model={"formula": None, "score": "risk", "scale": scale})
    scored = dynupdate.compare(registry.config, **options)
    for strategy in STRATEGIES[1:3]:
        pd.testing.assert_series_equal(scored.predictions(strategy, 1, 2), fitted.predictions(strategy, 1, 2))


def test_what_a_score_can_and_cannot_do(tmp_path):
    model = {"formula": None, "score": "risk", "scale": "probability", "baseline_until": "2019Q4"}
    registry = Registry(tmp_path, FRAME.assign(risk=expit(np.log(RISKS / (1 - RISKS)) + 1)), model=model)
    study = dynupdate.compare(
        registry.config, strategies=["never", "adaptive", "closed-test"], intervals=[1], windows=[4]
    )
    brier = study.summary.set_index("strategy").brier
    assert max(brier["adaptive"], brier["closed-test"]) < brier["never"] - 0.02
    for strategy in ("refit", "shrunken-refit"):
        registry.configure(update={"strategy": strategy})
        assert "hides its predictors" in registry.refusal()


@pytest.mark.parametrize(
    ("intercept", "male"),
    [
        ("(Intercept)", "sexmale"),
        ("const", "sex[T.male]"),
        ("_cons", "C(sex)[T.Male]"),
        ("constant", "sex = male"),
        ("INTERCEPT", "factor(sex)male"),
        ("Intercept", "sex_male"),
        ("Intercept", "Sex: male"),
    ],
)
def test_spellings(tmp_path, intercept, male):
    registry = Registry(tmp_path, FRAME, model={"coefficients": {male: 0.5, intercept: -5.5, " Age": 0.08}})
    assert registry.baseline().risks(FRAME)[0] == pytest.approx(RISKS)


def test_a_table_from_r(tmp_path):
    (tmp_path / "r.csv").write_text(
        '"";"Estimate";"Std. Error"\n"(Intercept)";\N{MINUS SIGN}5,5;1\n"age";0,08;1\n"age\'";0,01;1\n'
        '"flagTRUE";0,1;1\n"sexmale";ref;\n'
        '"sexfemale";-0,5;1\n"I(age^2)";0,0001;1\n"I(age > 70)TRUE";0,2;1\n"sexfemale:flagTRUE";0,3;1\n',
        encoding="utf-8",
    )
    formula = "rcs(age, [40, 60, 80]) + flag * sex + I(age**2) + I(age > 70)"
    equation = Registry(tmp_path, FRAME, model={"formula": formula, "coefficients": "r.csv"}).baseline()
    patient = pd.DataFrame({"age": [50], "sex": ["female"], "flag": [True]})
    assert equation.risks(patient)[0] == pytest.approx(expit(-5.5 + 4 + 0.01 * 1000 / 1600 + 0.1 - 0.5 + 0.25 + 0.3))


@pytest.mark.parametrize(
    ("formula", "table", "said"),
    [
        ("age + sex", {"age": 0.08, "sex[male]": 0.5}, "lacks `Intercept`"),
        ("age + sex", TRUE | {"weight": 1}, "`weight`, which is not a term"),
        ("age + sex", TRUE | {"sexmale": 1}, "twice"),
        ("age + sex", {"Intercept": -5.5, "age": 0.08, "sex": 0.5}, "`sex` holds labels"),
        ("age + sex", {"Intercept": -5.5, "age": 0.08, "sex[M]": 0.5}, "reference level of `sex` is unclear"),
        ("age + sex + stage", TRUE | {"stage[II]": 0.1}, "reference level of `stage` is unclear"),
        ("scale(age)", {"Intercept": -1, "scale(age)": 0.8}, "write them out"),
        ("rcs(age, 3)", {"Intercept": -1, "rcs(age, 3)[1]": 0.8, "rcs(age, 3)[2]": 0.8}, "write them out"),
        ("scale(age, 50, 10)", {"Intercept": -1, "scale(age, 60, 10)": 0.8}, "not a term"),
        ("age + sex", TRUE | {"Intercept": 5.5, "age": -0.08}, "looks reversed"),
        ("age + sex", TRUE | {"Intercept": 0.5}, "mean risk is"),
    ],
)
def test_refusals(tmp_path, formula, table, said):
    assert said in Registry(tmp_path, FRAME, model={"formula": formula, "coefficients": table}).refusal()


def test_examples(tmp_path):
    (tmp_path / "examples.csv").write_text("age,sex,risk\n60,female,33%\n70,male,0.6457\n")
    registry = Registry(tmp_path, FRAME, model={"coefficients": TRUE, "examples": "examples.csv"})
    assert "2 example patients" in registry.dry_run().notes[0]
    registry.configure(model={"coefficients": TRUE | {"sex[male]": 0.55}})
    assert "examples.csv, row 3: the examples contradict" in registry.refusal()
    registry.configure(model={"examples_tolerance": 0.06})
    assert registry.baseline().coefficients[2] == 0.55
    registry.configure(model={"examples": None})
    registry.path.write_text(registry.path.read_text() + '\n[[model.examples]]\nage = 60\nsex = "x"\nrisk = 0.33')
    assert "unseen level" in registry.refusal()


def test_immature_outcomes_cannot_refuse_a_model_but_the_first_mature_ones_do(tmp_path):
    model = {"formula": None, "score": "risk", "scale": "probability", "baseline_until": "2019Q4"}
    registry = Registry(tmp_path, FRAME.assign(risk=1 - RISKS), model=model, data={"followed_until": "2020-04-01"})
    registry.do("run")
    assert registry.equation().coefficients == (0, 1, 0, 0, 0)
    registry.configure(data={"followed_until": "today"})
    for command in ("check", "run"):
        result = registry.attempt(command)
        assert (result.code, "reversed" in result.err) == (2, True)
    assert registry.history() == []
