import inspect
import subprocess
import sys

import pandas as pd
import pytest

from dynupdate import compare, load_config
from dynupdate.cli import study_commands
from dynupdate.study import simulate
from dynupdate.study.publish import FULL
from dynupdate.study.repeat import repeat
from tests.folder import Folder, attempt

ONE = ["--strategy", "intercept", "--interval", 1, "--window", 2]


def listed(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


def test_compare_writes_its_tables_and_logs_them_with_no_patient_and_no_model(tmp_path):
    project, out = Folder(tmp_path), tmp_path / "out"
    result = project.do("compare", *ONE, "--strategy", "never", "--through", "2021Q3", "--out", out, "--log")
    assert listed(out) == set(FULL)
    study = compare(
        load_config(project.path), strategies=["never", "intercept"], intervals=[1], windows=[2], through="2021Q3"
    )
    pd.testing.assert_frame_equal(pd.read_csv(out / "summary.csv"), study.summary)
    assert study.recommendation.config in result.out
    assert f"{study.summary.brier[1]:.5f}" in result.out

    client = project.client
    runs = {
        run.info.run_name: run
        for run in client.search_runs([client.get_experiment_by_name("risk (studies)").experiment_id])
    }
    parent, arm = runs["compare through 2021Q3"], runs["intercept, interval 1, window 2"]
    assert [run.info.status for run in runs.values()] == ["FINISHED"] * 3
    assert {each.path for each in client.list_artifacts(parent.info.run_id)} == set(FULL)
    assert arm.data.metrics["brier"] == study.summary.brier[1]
    points = client.get_metric_history(arm.info.run_id, "period_brier")
    assert [point.value for point in sorted(points, key=lambda point: point.step)] == study.periods.brier[3:].tolist()
    assert not client.search_registered_models()
    written = b"".join(
        path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path.name != "patients.csv"
    )
    assert b"P000" not in written
    assert project.frame.date.max().strftime("%F").encode() not in written

    project.do("compare", *ONE, "--as-published", "--no-report", "--out", out)
    assert listed(out) == {"summary.csv", "periods.csv"}, "the earlier report would contradict the new tables"
    assert pd.read_csv(out / "periods.csv").brier_difference[1] != 0


def test_no_report_needs_no_store_and_no_slow_library(tmp_path):
    Folder(tmp_path)
    command = [sys.executable, "-X", "importtime", "-m", "dynupdate", "compare", "--as-published", "--no-report"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pandas" in imported
    assert not imported & {"scipy.stats", "statsmodels", "matplotlib", "jinja2", "mlflow", "prefect", "joblib"}
    assert len(pd.read_csv(tmp_path / "study" / "summary.csv")) == 41
    assert listed(tmp_path) == {"dynupdate.toml", "patients.csv", "study"}


def test_compare_leaves_a_users_files_alone(tmp_path):
    project = Folder(tmp_path)
    (tmp_path / "report.html").write_text("mine")
    refused = project.attempt("compare", *ONE, "--out", tmp_path)
    assert (refused.code, "report.html, which dynupdate did not write" in refused.err) == (2, True)
    assert "summary.csv" not in listed(tmp_path)
    project.do("compare", *ONE, "--out", tmp_path, "--no-report")
    assert (tmp_path / "report.html").read_text() == "mine"
    (tmp_path / "summary.csv").write_text("edited")
    assert project.attempt("compare", *ONE, "--out", tmp_path, "--no-report").code == 2
    assert "is a file" in project.attempt("compare", "--out", tmp_path / "patients.csv" / "below").err


@pytest.mark.parametrize(
    ("out", "source", "config"),
    [
        ("a b", "a b/registry.csv", "a b/dynupdate.toml"),
        ("r.csv", "r.csv", "r.toml"),
        ("r.parquet", "r.parquet", "r.toml"),
    ],
)
def test_simulate_writes_a_registry_that_its_config_reads(tmp_path, out, source, config):
    assert attempt("simulate", "--out", tmp_path / out, "--volume", 5).code == 0
    design = ["--drift", "shock", "--seed", 3, "--volume", 100, "--event-rate", 0.3]
    assert attempt("simulate", "--out", tmp_path / out, *design).code == 0
    written = (pd.read_csv if source.endswith("csv") else pd.read_parquet)(tmp_path / source)
    assert written.true_risk.tolist() == pytest.approx(simulate.simulate_registry("shock", 3, 100, 0.3).true_risk)
    assert len(compare(load_config(tmp_path / config), strategies=["never"]).periods) == 24


def test_simulate_leaves_a_users_config_alone(tmp_path):
    before = Folder(tmp_path).path.read_text()
    assert attempt("simulate", "--out", tmp_path).code == 2
    assert (tmp_path / "dynupdate.toml").read_text() == before
    assert listed(tmp_path) == {"dynupdate.toml", "patients.csv"}


def test_simulate_repeats(tmp_path):
    design = ["--drift", "abrupt", "--seed", 3, "--volume", 100, "--event-rate", 0.3, "--as-published"]
    result = attempt("simulate", "--repeat", 2, *design, *ONE, "--workers", 1, "--out", tmp_path)
    arm = {"strategies": ["intercept"], "intervals": [1], "windows": [2]}
    expected = repeat(2, drift="abrupt", seed=3, volume=100, event_rate=0.3, as_published=True, **arm)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "arms.csv"), expected.summary)
    assert len(pd.read_csv(tmp_path / "histories.csv")) == 4
    assert result.out.index("intercept") < result.out.index("\nnever")


@pytest.mark.parametrize("options", [["--repeat", 0], ["--strategy", "refit"], ["--repeat", 2, "--workers", 0]])
def test_simulate_refuses(tmp_path, options):
    assert attempt("simulate", "--out", tmp_path, *options).code == 2
    assert not listed(tmp_path)


def test_the_help_keeps_up_with_the_simulator():
    defaults = inspect.signature(study_commands.simulate).parameters
    assert (defaults["volume"].default, defaults["event_rate"].default) == (simulate.VOLUME, simulate.EVENT_RATE)
    text = "".join(attempt("simulate", "--help").out.split())
    assert all(drift in text for drift in simulate.DRIFTS)
