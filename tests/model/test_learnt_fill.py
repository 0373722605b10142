"""`fill = "learn"`, on simulated patients."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks import missing
from dynupdate.ledger.packaging import model_files
from dynupdate.scoring.model import Model
from tests.extracts import Registry
from tests.folder import patients

LEARN = {"fill": "learn"}


@pytest.fixture(scope="module")
def model():
    return missing.fitted(missing.patients(1, 20_000), "learn", "learn")


def learnt(folder, frame, formula, *columns, **model):
    data = {"columns": dict.fromkeys(columns, LEARN)}
    return Registry(folder, frame, data=data, model={"formula": formula} | model).baseline()


def test_everyone_is_scored_in_calibration_and_better_than_with_any_constant():
    results = missing.compared(missing.patients(0, 40_000), missing.patients(2, 40_000))
    learn = results.loc["learn"]
    assert learn["scored"] == 1
    assert learn[["ratio with gaps", "ratio without"]].tolist() == pytest.approx([1, 1], abs=0.03)
    assert learn["Brier"] < results.Brier["best constants"] < results.Brier["medians"]


def test_a_patient_scores_the_same_alone_in_a_batch_from_json_and_when_served(model, tmp_path):
    import mlflow.pyfunc

    new = missing.patients(3, 40)
    risks = model.risks(new)[0]
    assert new[list(missing.LABS)].isna().all(axis=1).any() and "is_missing(urea)" in model.named
    assert [model.risks(new.iloc[[row]])[0][0] for row in range(40)] == pytest.approx(risks, rel=1e-12)
    assert Model.from_json(json.loads(json.dumps(model.to_json()))) == model
    (tmp_path / "model").mkdir()
    for path, text in model_files(model).items():
        (tmp_path / path).write_text(text, encoding="utf-8")
    assert mlflow.pyfunc.load_model(str(tmp_path / "model")).predict(new) == pytest.approx(risks, rel=1e-12)


def test_gaps_are_filled_with_the_conditional_mean_though_they_depend_on_the_others(tmp_path):
    rng, frame = np.random.default_rng(0), patients(periods=4, size=5000)
    covariance = np.array([[1, 0.6, 0.5], [0.6, 1, 0.7], [0.5, 0.7, 1]])
    frame[["a", "b", "c"]] = rng.multivariate_normal([0, 0, 0], covariance, len(frame))
    for name in "bc":
        frame[name] = frame[name].mask(rng.random(len(frame)) < np.where(frame.a < 0, 0.6, 0.1))
    encoding = learnt(tmp_path, frame, "a + b + c", "b", "c").encoding
    x = encoding.encode(pd.DataFrame({"a": [-1, -1], "b": [None, 1], "c": [None, None]}))[0]
    given_both = covariance[2, :2] @ np.linalg.solve(covariance[:2, :2], [-1, 1])
    assert x[:, 2:4].ravel() == pytest.approx([-0.6, -0.5, 1, given_both], abs=0.03)


def test_a_category_and_a_flag_are_filled_with_their_chances(tmp_path):
    rng, frame = np.random.default_rng(0), patients(periods=4, size=4000)
    frame["stage"] = rng.choice(["I", "II", "III"], len(frame), p=[0.5, 0.3, 0.2])
    frame["smoker"] = (rng.random(len(frame)) < np.where(frame.sex == "male", 0.4, 0.1)).astype(float)
    frame[["stage", "smoker"]] = frame[["stage", "smoker"]].mask(rng.random((len(frame), 2)) < 0.2)
    encoding = learnt(tmp_path, frame, "sex + stage + I(smoker > 0)", "stage", "smoker").encoding
    x, problems = encoding.encode(
        pd.DataFrame({"sex": ["male"] * 3, "stage": ["NA", "V", "I"], "smoker": [None, 0, 2]})
    )
    assert x[0, 2:5] == pytest.approx([0.3, 0.2, 0.4], abs=0.025)
    assert (problems.codes > 0).tolist() == [False, True, True]  # what is wrong is not a gap


def test_gaps_that_say_nothing_mostly_get_no_indicator(tmp_path):
    def has_indicator(seed):
        frame = patients(periods=4, seed=seed)
        frame["age"] = frame.age.mask(np.random.default_rng([1, seed]).random(len(frame)) < 0.3)
        return "is_missing(age)" in learnt(tmp_path, frame, "age + sex", "age").named

    assert sum(map(has_indicator, range(20))) <= 7


def test_a_published_model_gets_no_indicator(tmp_path):
    frame = patients()
    frame["age"] = frame.age.mask((frame.outcome == 0) & (frame.index % 2 == 0))
    published = {"Intercept": -5.5, "age": 0.08, "sex[male]": 0.5}
    model = learnt(tmp_path, frame, "age + sex", "age", coefficients=published)
    assert model.named == published and np.isfinite(model.risks(frame)[0]).all()


@pytest.mark.parametrize("formula", ["np.log(age)", "bs(age, df=4) * sex + rare + one", "rare", "one + age"])
def test_any_formula_scores_a_patient_of_whom_nothing_is_known(tmp_path, formula):
    frame = patients().assign(one="ward", rare=lambda frame: (frame.index == 3).astype(int))
    names = [name for name in ("age", "sex", "rare", "one") if name in formula]
    [risk] = learnt(tmp_path, frame, formula, *names).risks(pd.DataFrame({name: [None] for name in names}))[0]
    assert risk == pytest.approx(frame.outcome[:600].mean(), abs=0.06)


def test_an_extreme_patients_fill_stays_among_the_baselines_values(model):
    extreme = pd.DataFrame({"age": [18], "pulse": [20], "ward": ["general"], "urea": [None], "albumin": [70]})
    assert 2 < model.encoding.encode(extreme)[0][0, model.encoding.names.index("urea")] < 4
