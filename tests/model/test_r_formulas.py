"""Formulas in R's notation, against R itself, against formulaic's algebra, and against arithmetic done by hand."""

import ast
import json
import os
import subprocess
from contextlib import suppress
from random import Random

import numpy as np
import pandas as pd
import pytest
from formulaic.parser import DefaultFormulaParser

from dynupdate import InputError
from dynupdate.config.formula import parse_formula
from dynupdate.model.freeze import freeze, learn_columns

EXAMPLES = int(os.environ.get("DYNUPDATE_FUZZ_EXAMPLES", "300"))
SEED = int(os.environ.get("DYNUPDATE_FUZZ_SEED", "0"))
random = np.random.default_rng(3)
ROWS = pd.DataFrame(
    {
        "age": random.uniform(21, 89, 400).round(1),
        "bmi": random.normal(27, 4, 400).round(1),
        "dose": (random.gamma(3, 9, 400) * (random.random(400) > 0.3)).round(2),
        "sex": random.choice(["f", "m"], 400),
        "stage": random.choice(["a", "b", "c", "d"], 400),
        "grade": random.integers(1, 4, 400),
        "smoker": random.integers(0, 2, 400),
        "x.1": random.random(400),
    }
)


def encoding_of(text, rows=ROWS):
    formula = parse_formula(text)
    return freeze(formula, learn_columns(formula, rows, {}), rows)


def design(text):
    x, problems = encoding_of(text).encode(ROWS)
    assert not problems.counts()
    return x


SAME_COLUMNS = [
    "I(age > 65 & bmi < 30) + I(age > 65 | bmi < 25 & smoker == 1)",
    "I(!smoker) + I(!age > 50 & !(sex == 'm')) + I(smoker & age > 40)",
    "I(-age^2) + I(2^-grade^2) + I(bmi / (age / 100)^2) + log(age, 2) + log(bmi, base = 10) + log(x.1)",
    "I(stage %in% c('a', 'c')) + I(!grade %in% c(1, 3) | age > 80) + I('m' == sex)",
    "ifelse(age > 60 & sex == 'm', age - 60, 0) + pmin(age, 70, 3 * bmi) + pmax(bmi - 25, 0L)",
    "I(smoker == TRUE) + I(age * as.numeric(bmi > 30)) + factor(age > 50 | smoker)",
    "factor(grade) + relevel(factor(stage), ref = 'c') + as.factor(smoker)",
    "poly(age, 3, raw = TRUE) + scale(bmi, scale = FALSE) + scale(dose, center = TRUE, scale = TRUE)",
    "rcs(age, c(30, 50, 70)) + rms::rcs(dose, 5) + rcs(bmi)",
    "bs(age, knots = 50, Boundary.knots = c(20, 90))",
    "(age + bmi + dose + smoker + grade)^10",
    "age %in% sex + bmi * dose %in% smoker",
    "age %in% (bmi + dose) + (smoker + grade) / bmi",
    "age * bmi * sex - age:bmi:sex",
    "I(age > 65):bmi",
    "I(age > 65) * bmi",
    "age:bmi + age:stage",
    "age:stage + age:bmi",
    "age:sex + age:stage + age:bmi:I(dose > 9)",
]
SAME_CURVES = [
    "poly(age, 3) + splines::bs(bmi, df = 5)",
    "ns(age, df = 4, Boundary.knots = c(30, 80))",
    "ns(age, knots = c(40, 60), Boundary.knots = c(20, 90)):sex + sex",
    "I(age > 65):stage",
    "sex:stage + sex:factor(grade)",
]


def in_r(script, rows, folder):
    rows.to_csv(folder / "rows.csv", index=False)
    start = "suppressMessages({library(rms); library(splines)}); rows <- read.csv('rows.csv')"
    (folder / "script.R").write_text(f"{start}\n{script}")
    subprocess.run(["Rscript", "script.R"], cwd=folder, check=True, capture_output=True)


@pytest.mark.slow
def test_designs_equal_those_of_r(tmp_path):
    conditions = [f"I(0 + ({condition(Random(seed), 3)[0]}))" for seed in range(100)]
    formulas = [*SAME_COLUMNS, *conditions, *SAME_CURVES]
    lines = [
        f"write.csv(model.matrix(~ {text}, rows), '{i}.csv', row.names = FALSE)" for i, text in enumerate(formulas)
    ]
    in_r("\n".join(lines), ROWS, tmp_path)
    for i, text in enumerate(formulas):
        ours, theirs = design(text), pd.read_csv(tmp_path / f"{i}.csv").to_numpy()
        if text in SAME_CURVES:
            for one, other in (ours, theirs), (theirs, ours):
                assert one @ np.linalg.lstsq(one, other)[0] == pytest.approx(other, abs=1e-4), text
        else:
            assert ours.shape == theirs.shape, text
            for column in theirs.T:
                assert np.isclose(ours, column[:, None], rtol=1e-4, atol=1e-3).all(axis=0).any(), text


def test_a_category_drops_its_reference_where_an_earlier_interaction_holds_the_rest():
    assert [term.name for term in encoding_of("age:bmi + age:sex").terms] == ["Intercept", "age:bmi", "age:sex[m]"]
    assert len(encoding_of("age:sex + age:bmi").terms) == 4


def knots_of(name, count, rows):
    call = ast.parse(encoding_of(f"rcs({name}, {count})", rows).terms[1].factors[0].expression, mode="eval").body
    return ast.literal_eval(call.keywords[0].value)


@pytest.mark.slow
@pytest.mark.parametrize("size", [60, 400])
def test_knots_equal_those_of_rms(tmp_path, size):
    rows = ROWS[["age", "dose"]].assign(
        capped=ROWS.age.clip(upper=70), both=ROWS.age.clip(35, 70), few=ROWS.age // 10, tied=ROWS.dose // 5
    )[:size]
    script = "lapply(rows, function(x) lapply(3:7, function(k) unname(rcspline.eval(x, nk = k, knots.only = TRUE))))"
    in_r(f"jsonlite::write_json({script}, 'knots.json', digits = NA)", rows, tmp_path)
    for name, expected in json.loads((tmp_path / "knots.json").read_text()).items():
        for count, knots in enumerate(expected, 3):
            assert knots_of(name, count, rows) == pytest.approx(knots, rel=1e-5), (name, count)


def test_a_heap_of_zeros_gets_one_knot_beside_it():
    rows = pd.DataFrame({"dose": [0] * 300 + list(range(1, 701))})
    assert knots_of("dose", 5, rows) == pytest.approx([1, 36.9, 246.3, 455.7, 665.1])


@pytest.mark.parametrize(
    ("text", "products"),
    [
        ("I((a>1)&(b<2)|(c==3)) + np.log( d )", [("I((a > 1) & (b < 2) | (c == 3))",), ("np.log(d)",)]),
        ("b:a + a + b + a:b", [("a",), ("b",), ("b", "a")]),
        ("~ 1 + `heart rate` + + {a+1} + class", [("Q('heart rate')",), ("a + 1",), ("Q('class')",)]),
        ("a + b %in% a", [("a",), ("a", "b")]),
        ("C(a, reference='x'):log(`b c`) + rcs(d, [1., 2e1])", [("rcs(d, [1.0, 20.0])",), ("a", "log(Q('b c'))")]),
    ],
)
def test_the_products_that_identify_a_stored_model(text, products):
    assert parse_formula(text).products == products


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("age + is.na(bmi)", 'fill = "learn"'),
        ("I(age > 1 && bmi > 2)", "write `&`"),
        ("I(50 < age < 70)", "join comparisons"),
        ("age^2", "inside I"),
        ("age > 65", "inside I"),
        ("stage %in% c('a', 'b')", "inside I"),
        ("I(1 + grade %in% c(1, 2))", "in brackets"),
        ("max(age, 50)", "pmax"),
        ("scale(age, center = FALSE)", "not TRUE or FALSE"),
        ("scale(age, FALSE, TRUE)", "not TRUE or FALSE"),
        ("relevel(factor(grade), 2)", "ref="),
        ("factor(stage, levels = c('b', 'a'))", "relevel"),
        ("as.numeric(stage)", "condition only"),
        ("age + offset(bmi)", "not allowed"),
        ("age + (1 | stage)", "cannot stand there"),
        ("rcs(smoker, 3)", "too few different values"),
    ],
)
def test_what_cannot_have_its_meaning_in_r_is_refused(text, said):
    with pytest.raises(InputError, match=said):
        encoding_of(text)


def condition(random, depth):
    """A condition with only the brackets that R needs, its values, and how tightly it binds."""
    if not depth or random.random() < 0.2:
        limit = random.randint(20, 60)
        text, values = random.choice(
            [
                (f"age > {limit}", ROWS.age > limit),
                (f"-bmi^2 / 20 + {limit} <= 0", limit - ROWS.bmi * ROWS.bmi / 20 <= 0),
                ("stage %in% c('a', 'd')", ROWS.stage.isin(["a", "d"])),
                ("sex != 'm'", ROWS.sex != "m"),
                ("smoker", ROWS.smoker == 1),
            ]
        )
        return text, values, 3
    binding = random.randrange(3)
    (left, x), (right, y) = [
        (text if tightness >= binding else f"({text})", values)
        for text, values, tightness in (condition(random, depth - 1), condition(random, depth - 1))
    ]
    return *[(f"{left} | {right}", x | y), (f"{left}&{right}", x & y), (f"!{left}", ~x)][binding], binding


def test_any_condition_binds_as_in_r():
    random = Random(SEED)
    for _ in range(EXAMPLES // 3):
        text, expected, _ = condition(random, 4)
        assert (design(f"I({text})")[:, 1] == expected).all(), text


def sum_of_terms(random, depth):
    if not depth or random.random() < 0.2:
        return random.choice(["a", "b", "c", "d", "log(e)"])
    left, right = sum_of_terms(random, depth - 1), sum_of_terms(random, depth - 1)
    text = random.choice([*(f"{left} {sign} {right}" for sign in "++*:/-"), f"({left} + f + g)**2"])
    return random.choice([text, f"({text})"])


def test_any_algebra_of_terms_gives_formulaics_products_in_its_order():
    random, compared = Random(SEED), 0
    for _ in range(EXAMPLES):
        text = sum_of_terms(random, 3)
        try:
            products = parse_formula(text).products
        except InputError as error:
            assert "both sides" in str(error) or "power" in str(error), text  # an operand that a `-` has emptied
            continue
        terms = sorted(DefaultFormulaParser(feature_flags=set()).get_terms(text).root, key=lambda term: term.degree)
        assert products == [tuple(factor.expr for factor in term.factors) for term in terms[1:]], text
        compared += 1
    assert compared > 0.9 * EXAMPLES


PIECES = [
    *"()[]{},+-*/:^&|!<>=~`'\"%.#$\\ \0\N{MICRO SIGN}\N{SUPERSCRIPT TWO}",
    *["age", "sex", "I(", "C(", "c(", "Q(", "rcs(", "bs(", "ns(", "poly(", "scale(", "%in%", "TRUE", "None", "in"],
    *["0", "1", "-1", "2.5", "1e999", "9" * 400, "1j", "'a'", "''", "[]", "knots=", "flat_beyond=", "bounds=", ", 3"],
]


def test_any_slip_of_the_pen_is_read_or_refused_and_never_crashes():
    random, read = Random(SEED), 0
    for _ in range(3 * EXAMPLES):
        text = random.choice(random.choice(SAME_COLUMNS + SAME_CURVES).split(" + "))
        for _ in range(random.randint(0, 3)):
            place = random.randrange(len(text) + 1)
            text = text[:place] + random.choice([*PIECES, ""]) + text[place + random.choice([0, 0, 1, 3, 6]) :]
        with suppress(InputError):
            if set(parse_formula(text).columns) <= set(ROWS):
                encoding = encoding_of(text)
                x, problems = encoding.encode(ROWS)
                assert np.isfinite(x[problems.codes == 0]).all(), text
                read += 1
    assert read > EXAMPLES / 3
