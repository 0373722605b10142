"""No polynomial runs wild beyond the values that it was fitted on."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from dynupdate.config.formula import parse_formula
from dynupdate.model.freeze import freeze, learn_columns, tamed
from dynupdate.scoring.model import Model
from dynupdate.stats.logistic import fit

random = np.random.default_rng(2)
ROWS = pd.DataFrame({"creatinine": random.lognormal(0.1, 0.5, 3000).clip(0.3, 4.93), "sex": ["f", "m"] * 1500})
Y = (random.random(3000) < expit(-2 + 1.8 * np.log(ROWS.creatinine))).astype(float).to_numpy()
RARE = pd.DataFrame({"creatinine": [5, 8, 10], "sex": "m"})


def fitted(encoding):
    return Model(encoding, ()).with_coefficients(fit(encoding.encode(ROWS)[0], Y).coefficients)


def frozen(text, rows=ROWS):
    formula = parse_formula(text)
    return freeze(formula, learn_columns(formula, ROWS, {}), rows)


@pytest.mark.parametrize("text", ["bs(creatinine, df=5)", "poly(creatinine, 4) + sex"])
def test_a_curve_stays_level_beyond_the_baseline(text):
    model = fitted(frozen(text))
    risks = model.risks(RARE)[0]
    assert "flat_beyond=[0.3, 5.0]" in model.encoding.names[1]
    assert 0.3 < risks[0] == risks[1] == risks[2] < 0.97


def test_a_curve_that_was_stored_without_limits_gets_them_and_keeps_its_risks():
    text = "poly(creatinine, 4, center=1, scale=1) + sex * bs(log(creatinine), knots=[0], bounds=[-2, 2])"
    stored = fitted(frozen(text, ROWS[:0]))
    model = Model(tamed(stored.encoding, ROWS), stored.coefficients)
    assert (model.risks(ROWS)[0] == stored.risks(ROWS)[0]).all()
    assert not 0.001 < stored.risks(RARE)[0][2] < 0.999
    assert model.risks(RARE)[0] == pytest.approx(stored.risks(RARE)[0][0], abs=0.05)
    assert model.encoding.terms == frozen(text).terms
    assert tamed(model.encoding, ROWS[:50]) == model.encoding
