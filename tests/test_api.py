"""The Python API, against the command line."""

import io
import json
import os
import subprocess
import sys
from datetime import date
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest

import dynupdate
from dynupdate import InputError, Project, StoppedError
from dynupdate.files import write_file
from dynupdate.ledger.store import open_store
from tests.folder import Folder, attempt, patients


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its store was filled from a DataFrame, while the source was missing."""
    folder = Folder(tmp_path_factory.mktemp("api"), update={"strategy": "intercept"})
    (folder.folder / "patients.csv").unlink()
    Project(folder.path).backfill(through="2021Q2", data=folder.frame)
    Project(dynupdate.load_config(folder.path)).run(data=folder.frame)
    folder.save(folder.frame)
    return folder


def test_a_dataframe_gives_the_history_of_the_same_rows_in_a_file(folder, tmp_path):
    other = Folder(tmp_path, update={"strategy": "intercept"})
    before = Project(other.path).history()
    other.do("run")
    history, rows = Project(folder.path).history(), other.history()
    assert list(history.columns) == list(before.columns) == list(rows[0]) and before.empty
    for key in ("period", "patients", "brier", "action", "version"):
        assert history[key].tolist() == [row[key] for row in rows]


def test_status_takes_a_day_in_any_form(folder):
    project = Project(folder.path)
    first, *others = (project.status(as_of=day) for day in ("2021-08-01", date(2021, 8, 1), pd.Timestamp("2021-08-01")))
    assert others == [first, first] and type(first.champion) is int
    assert first.in_force < first.champion == folder.aliases()["champion"]
    with pytest.raises(InputError, match="2024-03-31"):
        project.status(as_of="01/08/2021")


def test_predict_scores_a_dataframe_as_the_command_scores_its_file(folder, tmp_path):
    frame = patients().sample(40, random_state=0)
    frame.loc[frame.index[:2], "age"] = [np.nan, 9000]
    frame.loc[frame.index[2], "sex"] = "neither"
    frame.to_csv(tmp_path / "new.csv", index=False)
    text = io.StringIO(folder.do("predict", tmp_path / "new.csv").out)
    expected = pd.read_csv(text, dtype={"risk": str}).astype({"risk": float}).fillna({"problem": ""})
    project = Project(folder.path)
    pd.testing.assert_frame_equal(project.predict(tmp_path / "new.csv"), expected, check_exact=True)
    pd.testing.assert_frame_equal(project.predict(frame), expected.set_axis(frame.index), check_exact=True)
    assert expected.risk.isna().tolist() == [True] * 3 + [False] * 37


def test_predict_keeps_each_row_of_a_dataframe_with_its_id(folder):
    project, frame = Project(folder.path), patients().head(3)
    assert project.predict(frame.set_index("id")).merge(frame, on="id").id.tolist() == frame.id.tolist()
    assert project.predict(frame.drop(columns="id")).id.tolist() == [1, 2, 3]
    assert project.predict(frame.reindex([0, 99, 2])).risk.isna().to_dict() == {0: False, 99: True, 2: False}
    assert project.predict(frame.assign(id=[2**60 + 1, 2, 3])).id[0] == 2**60 + 1
    assert list(project.predict(frame.head(0))) == ["id", "risk", "problem"]
    with pytest.raises(InputError, match="no column `age`"):
        project.predict(frame.drop(columns="age"))
    with pytest.raises(InputError, match="not a dict"):
        project.predict({"age": [60]})


def test_bad_data_raise_and_the_periods_before_stay_recorded(tmp_path):
    project, frame = Project(Folder(tmp_path).path), patients()
    frame.loc[frame.date >= "2021-07-01", "age"] = np.nan
    with pytest.raises(InputError, match="`age`"):
        project.check(data=frame)
    with pytest.raises(StoppedError, match="2021Q3") as stop:
        project.run(data=frame)
    assert stop.value.result.recorded[-1]["period"] == project.history().period.iloc[-1] == "2021Q2"


def test_an_edit_to_the_config_takes_effect(tmp_path):
    folder = Folder(tmp_path)
    project = Project(folder.path)
    folder.configure(update={"promotion": "review"})
    assert project.config.update.promotion == "review"


def test_init_drafts_the_same_config_from_a_dataframe_as_from_its_file(tmp_path):
    patients().to_csv(tmp_path / "patients.csv", index=False)
    drafts = [
        Project.init(patients(), tmp_path / "a.toml"),
        Project.init(tmp_path / "patients.csv", tmp_path / "b.toml"),
    ]
    assert drafts[0].config.read_text() == drafts[1].config.read_text()
    assert drafts[0].to_edit == ["horizon"]


@pytest.mark.slow
def test_a_fleet_goes_on_past_a_model_that_fails(tmp_path):
    Folder(tmp_path / "a", name="a")
    Folder(tmp_path / "b", patients().drop(columns="age"), name="b")
    rows = Project.fleet(tmp_path, as_of="2021-09-01")
    assert rows["Result"].tolist() == ["done", "failed"] and rows["New periods"].tolist() == [2, 0]
    assert "`age`" in rows["Attention"][1]


@pytest.mark.slow
def test_the_demo(tmp_path):
    assert len(Project.demo(tmp_path).history()) == 24


def test_simulate_has_the_commands_defaults(tmp_path):
    Project.simulate(out=tmp_path / "a")
    attempt("simulate", "--out", tmp_path / "b")
    assert (tmp_path / "a" / "registry.csv").read_bytes() == (tmp_path / "b" / "registry.csv").read_bytes()


def test_the_version():
    assert attempt("--version").out.split() == ["dynupdate", dynupdate.__version__]
    assert dynupdate.__version__ == version("dynupdate")


def test_a_failed_write_keeps_the_earlier_file_and_a_good_one_its_permissions(tmp_path):
    def disk_fills():
        yield b"half"
        raise OSError(28, "No space left on device")

    path = tmp_path / "risks.csv"
    path.write_text("earlier")
    path.chmod(0o600)
    with pytest.raises(InputError, match="No space"):
        write_file(path, disk_fills())
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"risks.csv": "earlier"}
    write_file(path, [b"later"])
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("later", 0o600)


CALLER = """
import json, logging, os, sys
import mlflow

def settings():
    loggers = {name: logging.getLogger(name).level for name in ("", "mlflow", "mlflow.store.db.utils", "alembic")}
    uris = {"tracking": mlflow.get_tracking_uri(), "registry": mlflow.get_registry_uri()}
    variables = {name: value for name, value in os.environ.items() if "MLFLOW" in name}
    return {**variables, **loggers, **uris, "run": mlflow.active_run().info.run_id}

mlflow.set_tracking_uri(sys.argv[1])
mlflow.start_run()
before = settings()
import dynupdate
project = dynupdate.Project(sys.argv[2])
project.backfill("2021Q1")
project.predict(project.config.folder / "patients.csv")
project.compare(strategies=["never"], out=project.config.folder / "study", report=False, log=True)
after = settings()
print(json.dumps(sorted(key for key in before | after if before.get(key) != after.get(key))))
"""


@pytest.mark.slow
def test_a_caller_keeps_their_mlflow_settings(tmp_path):
    theirs = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW", "PREFECT"))}
    theirs |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3"}
    ours = Folder(tmp_path, store={"uri": "sqlite:///ours.db"})
    command = [sys.executable, "-c", CALLER, f"sqlite:///{tmp_path}/theirs.db", ours.path]
    done = subprocess.run(command, env=theirs, cwd=tmp_path, stdout=subprocess.PIPE, check=True)
    assert json.loads(done.stdout.splitlines()[-1]) == []


def test_mlflows_retries_are_off_until_the_last_store_closes(folder, monkeypatch):
    monkeypatch.setenv(name := "MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
    before, config = dict(os.environ), dynupdate.load_config(folder.path)
    first = open_store(config)
    first.__enter__()
    with pytest.raises(KeyboardInterrupt), open_store(config):
        first.__exit__(None, None, None)  # as another thread might
        assert os.environ[name] == "0"
        raise KeyboardInterrupt
    assert os.environ == before


def test_reading_patients_needs_neither_mlflow_nor_prefect(tmp_path):
    script = """
import sys, dynupdate.cli
assert "pandas" not in sys.modules
project = dynupdate.Project()
project.check(), project.status(), project.compare(strategies=["never"], out="study", report=False)
assert not {"mlflow", "prefect"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=Folder(tmp_path).folder, check=True)


def test_a_config_made_in_code_needs_no_source_and_keeps_its_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = {"data": {"horizon": "30 days"}, "model": {"formula": "age", "baseline_until": "2020Q4"}}
    project = dynupdate.Project(dynupdate.Config(name="m", **tables))
    champion = project.backfill("2021Q1", data=patients()).champion
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/theirs.db")
    status = project.status()
    assert status.champion == champion == 2 and not [each for each in status.alerts if each.kind == "run-failed"]
    with pytest.raises(dynupdate.InputError, match="`source`"):
        project.run()
