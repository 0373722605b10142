"""What really served. The patients are simulated, the horizon is 30 days, and the clock is set for each run."""

import os
import subprocess
import sys
from datetime import date, datetime
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import time_machine

from dynupdate import Project, load_config
from dynupdate.job.queries import find_model
from dynupdate.ledger.writer import Writer
from tests import released
from tests.folder import Folder, patients


def on(day):
    return time_machine.travel(datetime.fromisoformat(f"{day} 12:00").astimezone())


def registry(folder, **tables):
    frame = patients()
    frame["date"] += pd.to_timedelta(np.arange(len(frame)) % 3 * 30, unit="D")  # over the whole quarter
    return Folder(folder, frame, **{"update": {"strategy": "intercept"}} | tables)


def run_on(project, *days):
    for day in days:
        with on(day):
            project.do("run")


def versions_on(project, *days):
    return [find_model(load_config(project.path), on=date.fromisoformat(day))[0] for day in days]


def brier(project, quarter, versions):
    """With each patient scored by the version that had last taken over, by its first day, when they arrived."""
    cohort = project.frame[project.frame.date.dt.to_period("Q") == quarter]
    risks = np.full(len(cohort), np.nan)
    for day, version in versions.items():
        risks = np.where(cohort.date >= day, project.equation(version).risks(cohort)[0], risks)
    return pytest.approx(((risks - cohort.outcome) ** 2).mean(skipna=False), abs=1e-12)


def headline(project):
    return {row["period"]: row["brier"] for row in project.history()}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """2021Q1 is processed as soon as it matures. 2021Q2 is processed late, after its nominal 1 October."""
    project = registry(tmp_path_factory.mktemp("live"))
    run_on(project, "2021-02-01", "2021-05-01", "2021-10-20", "2022-02-01")
    return project


def test_on_a_day_the_version_is_the_one_that_the_alias_pointed_at(live):
    days = ("2020-06-01", "2021-04-30", "2021-05-01", "2021-05-15", "2021-10-19", "2021-10-20", "2022-02-01")
    assert versions_on(live, *days) == [1, 1, 2, 2, 2, 3, 5]
    assert live.status("--as-of", "2021-05-15")["in_force"] == 2


def test_the_headline_scores_each_patient_by_the_version_that_served_them(live):
    assert headline(live)["2021Q2"] == brier(live, "2021Q2", {"2021-04-01": 1, "2021-05-01": 2})
    assert headline(live)["2021Q4"] == brier(live, "2021Q4", {"2021-10-01": 2, "2021-10-20": 3})
    [run] = [run for run in live.runs() if run.info.run_name == "2021Q2"]
    assert run.data.metrics["brier"] == pytest.approx(headline(live)["2021Q2"], abs=1e-12)


@pytest.mark.parametrize("strategy", ["intercept", pytest.param("adaptive", marks=pytest.mark.slow)])
def test_the_schedule_changes_no_equation_and_no_decision(live, tmp_path, strategy):
    if strategy == "adaptive":
        live = registry(tmp_path / "live", update={"strategy": strategy})
        run_on(live, "2021-02-01", "2021-05-01", "2021-10-20", "2022-02-01")
    late = registry(tmp_path / "late", update={"strategy": strategy})
    run_on(late, "2022-02-01")
    assert [row | {"brier": 0} for row in late.story()] == [row | {"brier": 0} for row in live.story()]
    assert late.equation() == live.equation() and headline(late) != headline(live)
    # Before the job first ran the nominal dates hold, as they do in a study.
    assert versions_on(late, "2021-06-30", "2021-07-01", "2022-01-31", "2022-02-01") == [1, 2, 4, 5]
    window = load_config(live.path).update.window_size
    study = Project(live.path).compare(strategies=[strategy], intervals=[1], windows=[window])
    assert study.summary.set_index("strategy").brier[strategy] == pytest.approx(np.mean([*headline(late).values()]))


@pytest.mark.slow
def test_a_redo_does_not_rewrite_what_served(tmp_path):
    project = registry(tmp_path, model={"formula": "bs(age, df=4) + sex"})
    run_on(project, "2021-05-01", "2021-08-01")
    served = headline(project)["2021Q2"]
    assert served == brier(project, "2021Q2", {"2021-04-01": 1, "2021-05-01": 2})
    # With other baseline ages the spline gets other knots, so the old coefficients do not fit the new terms.
    project.save(
        project.frame.assign(
            age=project.frame.age.mask(project.frame.index % 4 + (project.frame.index >= 600) == 0, 70)
        )
    )
    with on("2021-08-10"):
        project.do("backfill", "--redo-from", "2020Q4")
    assert project.equation(4).encoding.terms != project.equation(1).encoding.terms
    assert versions_on(project, "2021-04-30", "2021-05-01", "2021-08-09", "2021-08-10") == [4, 2, 3, 6]
    assert headline(project)["2021Q2"] == brier(project, "2021Q2", {"2021-04-01": 4, "2021-05-01": 2})


@pytest.mark.slow
def test_a_move_that_a_crash_put_off_counts_from_the_day_it_was_made(tmp_path):
    project = registry(tmp_path)
    run_on(project, "2021-02-01")
    with on("2021-05-01"), mock.patch.object(Writer, "_move_aliases", side_effect=RuntimeError):
        assert project.attempt("run").code == 1
    assert versions_on(project, "2021-05-02") == [1]
    run_on(project, "2021-05-09")
    assert versions_on(project, "2021-05-08", "2021-05-09") == [1, 2]

    project.client.set_registered_model_alias("risk", "champion", "1")
    assert versions_on(project, date.today().isoformat()) == [1]


@pytest.mark.slow
def test_days_are_the_hospitals(tmp_path):
    project = registry(tmp_path, data={"time_zone": "America/Los_Angeles"})
    run_on(project, "2021-02-01")
    with time_machine.travel(datetime.fromisoformat("2021-05-05 02:00+00:00")):
        project.do("run")
    assert versions_on(project, "2021-05-03", "2021-05-04") == [1, 2]


RELEASED_RUNS = """
import os, sys, time_machine
sys.path.append("tests")
import dynupdate
from project import attempt

assert dynupdate.__file__.startswith(os.getcwd())
for day in ("2021-02-01 12:00", "2021-05-01 12:00"):
    with time_machine.travel(day):
        assert attempt("run", "--config", sys.argv[1]).code == 0
"""


@pytest.mark.slow
def test_a_store_that_the_release_made_knows_what_served(tmp_path):
    project, source = registry(tmp_path / "project"), released.unpack(tmp_path)
    command = [sys.executable, "-c", RELEASED_RUNS, project.path]
    subprocess.run(command, cwd=source, env=os.environ | {"PYTHONPATH": str(source)}, check=True)
    assert versions_on(project, "2021-04-30", "2021-05-15") == [1, 2]
    run_on(project, "2021-08-01")
    assert headline(project)["2021Q2"] == brier(project, "2021Q2", {"2021-04-01": 1, "2021-05-01": 2})
