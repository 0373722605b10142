"""Generated models and patients, all simulated."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from dynupdate.config.data import DataSettings
from dynupdate.config.formula import parse_formula, reference_to
from dynupdate.model.freeze import freeze, learn_columns
from dynupdate.model.learn_fills import with_imputations
from dynupdate.scoring.columns import Rules
from dynupdate.scoring.encoding import Factor, Term
from dynupdate.scoring.model import Model
from dynupdate.scoring.sites import Offset, Sites
from dynupdate.serving.predict import score

RATE, WARD = "heart rate", 'ward\'s "name" <&>'
WARDS = ["=1+1", 'it\'s "A"; --', "a\\b {0} */", "Östra Straße", "ÉCOLE", "1-2", "01", "null", "*", "</row>", "жди"]
RULES = {
    "urea": Rules(missing=("-99", "not done", "99.9"), map=(("<1", "0.5"),), fill="learn"),
    RATE: Rules(fill="learn", range=(20, 250)),
    "smoker": Rules(map=(("no", "0"), ("yes", "1")), fill="learn"),
    "stage": Rules(map=(("4", "III"), ("IIIb", "III")), missing=("X",), fill="learn"),
    "sex": Rules(map=(("F", "female"), ("M", "male")), fill="female"),
    "visits": Rules(missing=("9",), map=(("8", "2"),), fill="1"),
}
ODD_NUMBERS = ["", " 7 ", "NA", "n/a", "NULL", ".", ".a", "a word", "-99", "99.9", "Not done.", "<1", "YES", "1e1", "8"]
ODD_LABELS = ["", "NULL", "Null", "NA", "nan", "?", "m", " f.", "iiib", "4", "4.0", "x", "unseen", "MALE\t", "2.0", "1"]
ODD_LABELS += ["ÖSTRA  STRASSE", "e\u0301cole", "ecole", "ЖДИ", "007", "7", "St.\xa0Mary.", "ÅRHUS", "arhus"]
EVERY_FUNCTION = (
    "log(vendor) + log1p(visits) + log2(urea) + log10(age) + sqrt(excess + 4) + square(excess) + exp(excess / 3)"
    " + abs(excess) + pmin(urea, 5) + pmax(excess, 0) + clip(age, 50, 70) + ifelse(excess > 0, log(excess), 0)"
    " + logit(vendor) + center(age) + scale(urea) + poly(age, 3) + bs(urea, df=6) + bs(age, knots=60, degree=1)"
    " + rcs(`heart rate`, 4) + ns(excess, 3) + I(urea^-0.5) + I(excess^3) + power(2, -visits) + log(urea, 3)"
    " + I(age > 65 & !smoker) + I(stage %in% c('II', 'III') | smoker == 1):age + sex * stage + C(grade)"
    f" + `{WARD}`"
)


@dataclass
class Case:
    name: str
    model: Model
    patients: pd.DataFrame  # a column is of numbers, or of texts with None for a gap

    @property
    def expected(self):
        scored = score(self.model, self.patients, DataSettings(source="none", horizon="30 days"))
        unquoted = scored.problem.str.replace(r"has (the|one of \d+) unseen level.*", "has an unseen level", regex=True)
        return scored.drop(columns="id").assign(problem=unquoted)


def simulated(size, random):
    sick = random.normal(size=size)

    def related(spread=1.0):
        return sick + spread * random.normal(size=size)

    return pd.DataFrame(
        {
            "age": (60 + 7 * related()).round(),
            "urea": np.exp(1.5 + 0.3 * related()),
            RATE: (85 + 10 * related()).round(),
            "excess": (1.5 * related()).round(),
            "visits": random.poisson(2, size).astype(float),
            "vendor": (1 / (1 + np.exp(-2 * related()))).round(2),
            "smoker": (related() > 0.5).astype(float),
            "stage": np.array(["I", "II", "III"])[np.digitize(related(), [-0.5, 0.8])],
            "sex": random.choice(["female", "male"], size),
            "grade": random.choice(["1", "2", "3"], size),
            WARD: random.choice(WARDS, size),
            "hospital": random.choice(["007", "St. Mary", "Århus", "new"], size),
        }
    )


def model_of(formula, random, rules=RULES, baseline=None):
    baseline, parsed = simulated(400, random) if baseline is None else baseline, parse_formula(formula)
    encoding = with_imputations(freeze(parsed, learn_columns(parsed, baseline, rules), baseline), baseline)
    gaps = [f"is_missing({reference_to(column.name)})" for column in encoding.columns if column.rules.fill]
    encoding = replace(encoding, terms=(*encoding.terms, *(Term(gap, (Factor(gap),)) for gap in gaps)))
    x, problems = encoding.encode(baseline)
    sizes = np.abs(x[problems.codes == 0]).max(axis=0, initial=1)  # so that no risk is all but 0 or 1
    return Model(encoding, tuple((random.normal(0, 0.5, len(sizes)) / sizes).tolist()))


def patients_for(random, as_text, size=100):
    frame = simulated(size, random)
    for name in frame:
        is_number = frame[name].dtype.kind == "f"
        cells = frame[name].astype(object)
        odd = [-99.0, 99.9, 9.0, 8.0, 0.0, 0.5, -1.0, 1e6, 20.0, 250.0] if is_number else ODD_LABELS
        if is_number and as_text:
            cells, odd = cells.map(repr).astype(object), [*map(repr, odd), *ODD_NUMBERS]
        for row in np.flatnonzero(random.random(size) < (0.3 if name == "hospital" else 0.05)):
            cells[row] = odd[random.integers(len(odd))]
        cells[random.random(size) < (0.3 if name in RULES else 0.01)] = None
        frame[name] = cells.astype(float) if is_number and not as_text else cells
    return frame


def expression(random, depth):
    """It often divides by 0, or takes the logarithm of 0 or less."""
    if not depth:
        return random.choice(["excess", "visits", "smoker", "vendor", "urea", "(visits - 2)", "(stage == 'II')"])
    shapes = ["({} + {})", "({} - {})", "({} * {})", "({} / {})", "({} / visits)", "log({})", "sqrt({})", "log1p({})"]
    shapes += ["exp(-abs({}))", "pmin({}, 3)", "pmax({}, {})", "clip({}, -2, 2)", "ifelse({} > 0.4321, {}, {})"]
    shapes += ["({})^2", "({})^0.5", "({})^-1", "power({}, visits)", "({} < 0.4321)", "(-{})", "logit({})"]
    return random.choice(shapes).format(*(expression(random, random.integers(depth)) for _ in range(3)))


@cache
def generated(seed):
    random = np.random.default_rng(seed)
    terms = [f"I(pmin(pmax({expression(random, 3)}, -9), 9) + {expression(random, 1)})" for _ in range(2)]
    others = ["rcs(age, 3)", "bs(urea, df=4):sex", "stage * smoker", "poly(`heart rate`, 2)", "C(grade)", f"`{WARD}`"]
    model = model_of(" + ".join([*terms, *random.choice(others, 2, replace=False)]), random)
    if seed % 3 == 0:
        cox = (-5.0, *(3 * each for each in model.coefficients[1:]))
        model = Model(model.encoding.with_cox_link(cox), (*cox, 1.0))
    return Case(f"generated_{seed}", model, patients_for(random, as_text=seed % 2))


@cache
def whole(as_text):
    random = np.random.default_rng(100)
    sites = Sites("hospital", (Offset("007", 0.3), Offset("st. mary", -0.4), Offset("århus", 0.2), Offset("null", 1)))
    earlier = (("risk_7_days", -1.0), ("risk_14_days", 0.2))
    model = replace(model_of(EVERY_FUNCTION, random), sites=sites, earlier=earlier, timing_slope=0.3)
    return Case("whole_text" if as_text else "whole", model, patients_for(random, as_text, size=200))


def assert_equal(found, expected):
    assert found["problem"].fillna("").tolist() == expected["problem"].tolist()
    for name in expected.columns.drop("problem"):
        np.testing.assert_allclose(found[name].astype(float), expected[name], rtol=0, atol=1e-9, err_msg=name)
