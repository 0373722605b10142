"""The formula language against statsmodels' fits, and against input that should not run."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from formulaic import model_matrix

from dynupdate import InputError
from dynupdate.config.formula import parse_formula
from dynupdate.model.freeze import freeze, learn_columns
from dynupdate.scoring.model import Model
from dynupdate.stats.logistic import fit

random = np.random.default_rng(1)
ROWS = pd.DataFrame(
    {
        "age": random.uniform(21.37, 88.91, 900),
        "heart rate": random.normal(80, 9, 900),
        "sex": random.choice(["f", "m"], 900),
        "stage": random.choice(["a", "b", "c"], 900),
        "grade": random.integers(1, 4, 900),
    }
)
Y = (random.random(900) < ROWS.age / 150).to_numpy(float)


def encoding_of(text):
    formula = parse_formula(text)
    return freeze(formula, learn_columns(formula, ROWS, {}), ROWS)


def fitted(text):
    encoding = encoding_of(text)
    return Model(encoding, ()).with_coefficients(fit(encoding.encode(ROWS)[0], Y).coefficients)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("age + sex + stage + `heart rate`", None),
        ("np.log(age) + I(age**2 / 100) + np.sqrt(grade)", None),
        ("age * sex + sex * stage", None),
        ("sex:stage + age:sex", None),
        ("(age + sex + C(grade))**2", None),
        ("sex / stage", None),
        ("scale(age) + center(grade):sex", None),
        ("poly(age, 3)", None),
        ("bs(age, df=5) + sex", None),
        ("bs(age, knots=[40, 60], degree=2)", None),
        ("I(age > 65) + np.maximum(age - 50, 0)", "I(1 * (age > 65)) + np.maximum(age - 50, 0)"),
        ('I(stage == "B") + C(sex, reference="m")', 'I(1 * (stage == "b")) + sex'),
        (
            "rcs(age, [30, 50, 60, 80])",
            "cr(age, knots=[50, 60], lower_bound=30, upper_bound=80, extrapolation='extend') - 1",
        ),
    ],
)
def test_risks_equal_those_of_formulaic_and_statsmodels(ours, theirs):
    expected = sm.GLM(Y, np.asarray(model_matrix(theirs or ours, ROWS), float), sm.families.Binomial()).fit().mu
    assert fitted(ours).risks(ROWS)[0] == pytest.approx(expected, abs=1e-5)


def test_a_risk_does_not_depend_on_the_other_rows_or_on_storage():
    equation = fitted("scale(age) + bs(`heart rate`, df=4) + ns(age, 3):sex + stage")
    stored = Model.from_json(json.loads(json.dumps(equation.to_json())))
    assert stored == equation
    assert stored.risks(ROWS[5:6].astype(str))[0] == pytest.approx(equation.risks(ROWS)[0][5:6])


def test_stored_bounds_are_round():
    encoding = encoding_of("bs(age, knots=[50]) + ns(age, knots=[50])")
    assert encoding.columns[0].plausible == (2, 195)
    assert "bounds=[0.0, 100.0]" in encoding.names[1]
    assert "knots=[20.0, 50.0, 90.0]" in encoding.names[-1]


def test_an_undefined_term_is_a_problem_of_its_row():
    risks, problems = fitted("np.log(age - 10)").risks(pd.DataFrame({"age": [9, 10, 50]}))
    assert np.isnan(risks).tolist() == [True, True, False]
    assert problems.counts() == {"`np.log(age - 10)` is undefined": 2}


CODE = [
    "__import__('os').mkdir('ran')",
    "np.save('ran', age)",
    "age.__class__.__init__()",
    "(lambda: age)()",
    "[x for x in age]",
]
GREEDY = [
    "poly(age, 1e9, center=0, scale=1)",
    "bs(age, knots=[1], bounds=[0, 2], degree=1e6)",
    "poly(age, 1, center=0, scale=1) * age",
    "poly(poly(age, 30, center=0, scale=1), 30, center=0, scale=1)",
    "[age, age] * age",
    "rcs(age, knots=age)",
    "'a' * 10**10",
    "np.exp(age, age)",
]


@pytest.mark.parametrize("expression", CODE + GREEDY)
def test_neither_a_config_nor_a_stored_equation_runs_code_or_takes_the_memory(expression, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        encoding_of(f"I({expression})")
    document = json.loads(json.dumps(fitted("age").to_json()))
    document["encoding"]["terms"][1]["factors"][0]["expression"] = expression
    with pytest.raises((ValueError, TypeError)):
        Model.from_json(document).risks(ROWS)
    assert not list(tmp_path.iterdir())


def test_a_stored_equation_with_too_many_terms():
    document = json.loads(json.dumps(fitted("age").to_json()))
    document["encoding"]["terms"] *= 200
    with pytest.raises(ValueError, match="250 terms"):
        Model.from_json(document)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("y ~ age", "drop the `~`"),
        ("age - 1", "needs an intercept"),
        ("age +", "cannot be used"),
        ("age^2", r"\*\*"),
        ("I(9**9**9**9)", "uses no column"),
        ("(" + "+".join(f"x{i}" for i in range(40)) + ")**9", "limit of 250"),
        ("*".join(f"x{i}" for i in range(40)), "limit of 250"),
        ("+".join(f"x{i}" for i in range(300)), "limit of 250"),
        ("bs(age, df=30):bs(`heart rate`, df=30)", "limit of 250"),
        ("(" * 3000 + "age" + ")" * 3000 + "+", "cannot be used"),
        ("np.log(sex)", "holds no numbers"),
        ('C(sex, reference="x")', "no level"),
        ("C(age)", "900 different labels"),
    ],
    ids=range(13),
)
def test_refusals(text, said):
    with pytest.raises(InputError, match=said):
        encoding_of(text)
