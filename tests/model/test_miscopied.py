import numpy as np
import pytest
from scipy.special import expit

from tests.extracts import Registry
from tests.folder import patients

FRAME = patients()
MALE = FRAME.sex == "male"
RISKS = expit(-5.5 + 0.08 * FRAME.age + 0.5 * MALE)


def test_a_table_as_a_journal_prints_it(tmp_path):
    table = "Variable,Beta\nConstant,\N{EN DASH} 20\N{MIDDLE DOT}2\nln(age),4\N{MIDDLE DOT}8\n"
    (tmp_path / "table.csv").write_text(table, encoding="utf-8")
    registry = Registry(tmp_path, model={"formula": "log(age)", "coefficients": "table.csv"})
    assert registry.baseline().coefficients == (-20.2, 4.8)


def test_the_effect_of_true_needs_a_column_of_one_and_zero(tmp_path):
    model = {"coefficients": {"Intercept": -5.5, "age": 0.08, "sexTRUE": 0.5}}
    registry = Registry(tmp_path, FRAME.assign(sex=MALE + 1), model=model)
    assert "other than 1 and 0" in registry.refusal()
    registry.configure(data={"columns": {"sex": {"map": {"1": "0", "2": "1"}}}})
    assert registry.baseline().risks(registry.frame)[0] == pytest.approx(RISKS)


def test_unknown_is_not_taken_for_the_reference(tmp_path):
    frame = FRAME.assign(sex=np.where(FRAME.index % 40, "male", "Unknown"))
    model = {"coefficients": {"Intercept": -5.5, "age": 0.08, "sex[male]": 0.5}}
    assert "reference level of `sex` is unclear" in Registry(tmp_path, frame, model=model).refusal()


def test_probabilities_declared_as_log_odds(tmp_path):
    model = {"formula": None, "score": "risk", "scale": "log-odds"}
    assert 'scale = "probability"' in Registry(tmp_path, FRAME.assign(risk=RISKS), model=model).refusal()
