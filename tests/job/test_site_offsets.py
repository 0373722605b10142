"""A model with sites, as a user runs, serves and exports it."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException

import dynupdate
from dynupdate.stats.logistic import expit
from tests.folder import Folder, patients

SITE = {"site": "hospital"}


def with_hospitals(periods=8):
    """Besides three large ones: one whose patients must wait for each other, and one with a lone patient."""
    frame, rng = patients(periods, size=240), np.random.default_rng(1)
    frame["hospital"] = rng.choice(["North", "South", "007"], len(frame))
    log_odds = -0.7 + 0.08 * (frame.age - 60) + frame.hospital.map({"North": 0.9, "South": -0.9, "007": 0.3})
    frame["outcome"] = (rng.random(len(frame)) < expit(log_odds.to_numpy())).astype(int)
    frame.loc[::240, "hospital"], frame.loc[1301, "hospital"], frame.loc[5::100, "hospital"] = "Small", "Zelda's", None
    return frame


def equations(folder):
    return [folder.equation(int(each.version)) for each in folder.versions()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("sites"), with_hospitals(), model=SITE)
    folder.do("run")
    return folder


@pytest.mark.parametrize("strategy", ["adaptive", "closed-test"])
def test_one_run_or_many_give_the_history_that_a_study_foretold(tmp_path, strategy):
    frame = with_hospitals(11)
    whole, stepwise = (Folder(tmp_path / name, frame, model=SITE, update={"strategy": strategy}) for name in "ab")
    whole.do("run")
    for period in ("2020Q4", "2021Q1", "2021Q4", "2022Q1", "2022Q3"):
        stepwise.do("backfill", "--through", period)
    assert stepwise.story() == whole.story() and equations(stepwise) == equations(whole)
    assert "small" in whole.equation().sites.by_name
    study = dynupdate.compare(dynupdate.load_config(whole.path), strategies=[strategy], intervals=[1], windows=[4])
    last = frame[frame.date >= "2022-07-01"]
    served = dynupdate.Project(whole.path).predict(last, on="2022-07-01").risk
    assert served.to_numpy() == pytest.approx(study.predictions(strategy)[last.id].to_numpy(), abs=1e-12)


def test_a_corrected_site_is_learnt_again(tmp_path):
    right = with_hospitals()
    wrong = right.assign(hospital=right.hospital.mask(right.index.isin(range(1000, 1100)), "Elsewhere"))
    folder = Folder(tmp_path, wrong, model=SITE)
    folder.do("backfill", "--through", "2021Q3")
    assert "elsewhere" in folder.equation().sites.by_name
    folder.save(right)
    folder.do("run")
    assert "elsewhere" not in folder.equation().sites.by_name


def test_a_strategy_that_takes_over_learns_the_sites_from_the_whole_history(tmp_path):
    folder = Folder(tmp_path, with_hospitals(11), model=SITE, update={"strategy": "never"})
    folder.do("backfill", "--through", "2022Q2")
    first = folder.equation().sites.offsets
    folder.configure(update={"strategy": "intercept", "window": 1})
    folder.do("run")
    errors = [
        {each.site: each.standard_error for each in offsets} for offsets in (first, folder.equation().sites.offsets)
    ]
    assert errors[1]["north"] < 0.8 * errors[0]["north"] and "small" in errors[1]


def test_a_site_is_matched_as_any_label_and_any_other_gets_the_pooled_risk(folder, tmp_path, monkeypatch):
    model, sites = folder.equation(), ["North", " NORTH ", "south", "007", "7", "New", "", None, "Zelda's"]
    asked = pd.DataFrame({"age": 60, "sex": "female", "hospital": sites})
    north, south, coded = (model.sites.by_name[name] for name in ("north", "south", "007"))
    assert north - south == pytest.approx(1.8, abs=0.4)
    pooled = model.named["Intercept"] + 60 * model.named["age"]
    expected = pytest.approx(expit(pooled + np.array([north, north, south, coded, coded, 0, 0, 0, 0])))

    project = dynupdate.Project(folder.path)
    asked.to_csv(tmp_path / "new.csv", index=False)
    assert list(project.predict(asked).risk) == expected
    assert list(project.predict(tmp_path / "new.csv").risk) == expected
    with pytest.raises(dynupdate.InputError, match="hospital"):
        project.predict(asked.drop(columns="hospital"))

    monkeypatch.setenv("MLFLOW_TRACKING_URI", folder.uri)
    served = mlflow.pyfunc.load_model("models:/risk@champion")
    assert list(served.predict(asked)) == expected
    with pytest.raises(MlflowException, match="needs the column `hospital`"):
        served.predict(asked.drop(columns="hospital"))


def test_the_export_has_the_offsets_and_a_new_model_does_not_drop_them_unasked(folder, tmp_path):
    table = dynupdate.Project(folder.path).export(out=tmp_path / "table.csv").set_index("term")
    assert table.coefficient["Site offset: hospital[north]"] == folder.equation().sites.by_name["north"]
    copy = Folder(tmp_path, folder.frame, model={"coefficients": "table.csv"})
    assert "Delete them to start from the pooled equation" in copy.attempt("check").err


@pytest.mark.parametrize("options", [(), ("--as-published",)])
def test_compare_sets_the_three_poolings_side_by_side(folder, tmp_path, options):
    printed = folder.do("compare", "--strategy", "refit", "--interval", 1, "--out", tmp_path, *options).out
    for text in (printed, next(tmp_path.rglob("*.html")).read_text()):
        assert "refit (pooled)" in text and "refit (separate)" in text


def test_a_lone_patients_site_is_stored_nowhere(folder):
    stored = b"".join(path.read_bytes() for path in (folder.folder / "mlruns").rglob("*") if path.is_file()).lower()
    assert b"north" in stored and b"zelda" not in stored


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"model": {"site": "Sex"}}, "take it out of `formula`"),
        ({"model": {"site": "outcome"}}, "which is the `outcome` column"),
        ({"model": SITE, "review": {"site": "region"}}, "list `region` in `subgroups`"),
        ({"model": {"site": "clinic"}}, "clinic"),
    ],
)
def test_a_site_that_cannot_be_one_is_refused(tmp_path, tables, message):
    result = Folder(tmp_path, with_hospitals(), **tables).attempt("check")
    assert result.code and message in result.err


def test_the_site_is_part_of_the_models_identity(folder):
    folder.configure(model={"site": None})
    refusal = folder.attempt("run").err
    folder.configure(model=SITE)
    assert "`site` has changed" in refusal
