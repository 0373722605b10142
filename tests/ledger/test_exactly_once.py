"""Real processes are killed, stalled and raced. Each history must end as an undisturbed one does."""

import itertools
import os
import random
import secrets
import signal
import time

import pandas as pd
import pytest

from tests import servers, victim
from tests.folder import Folder, patients

pytestmark = pytest.mark.slow
MONTHS = [str(month) for month in pd.period_range("2000-05", periods=116, freq="M")]
WHO = ("--by", "The committee", "--reason")


@pytest.fixture(scope="module")
def server(postgres, tmp_path_factory):
    with servers.mlflow_server(postgres(), tmp_path_factory.mktemp("server")) as uri:
        yield {"uri": uri}


@pytest.fixture(params=["sqlite", "server"])
def store(request):
    return request.getfixturevalue("server") if request.param == "server" else {}


def monthly(folder, store=None, **update):
    frame = patients(periods=120, size=80, freq="M", start="2000-01-01")
    tables = {"model": {"baseline_until": "2000-04"}, "update": {"period": "month", **update}, "store": store or {}}
    return Folder(folder, frame, f"risk-{secrets.token_hex(4)}", **tables)


def finish(process):
    process.join(300)
    return process.exitcode


def next_period(project, turn):
    return ["backfill", "--through", MONTHS[turn]]


def approval(project, turn):
    project.do(*next_period(project, turn))
    return ["approve", *WHO, f"meeting {turn}"]


def redo(project, turn):
    if turn == 0:
        project.do(*next_period(project, 1))
    project.save(project.frame.drop(project.frame.index[4 * 80 + turn % 2 * 80]))
    return ["backfill", "--redo-from", MONTHS[0], "--through", MONTHS[1]]


@pytest.mark.parametrize("prepare", [next_period, approval, redo])
def test_a_kill_at_every_write(tmp_path, store, prepare):
    """Turn n is killed just before its nth write, until a turn has fewer writes than that."""
    promotion = "review" if prepare is approval else "auto"
    project, calm = monthly(tmp_path / "a", store, promotion=promotion), monthly(tmp_path / "b", promotion=promotion)
    for each in (project, calm):
        each.do("backfill", "--through", "2000-04")
    for turn in itertools.count():
        command, calm_command = prepare(project, turn), prepare(calm, turn)
        old = project.aliases()["champion"]
        calm.do(*calm_command)
        code = finish(victim.start(project, *command, fault_at=turn + 1))
        assert project.aliases()["champion"] in (old, calm.aliases()["champion"])
        project.history()
        project.do(*command)
        assert project.aliases() == calm.aliases()
        assert {run.info.status for run in project.runs()} == {"FINISHED"}
        if code != -signal.SIGKILL:
            break
    assert code == 0 and turn >= 10
    assert project.snapshot() == calm.snapshot()


def revising(folder):
    project = monthly(folder)
    project.configure(model={"formula": "age"})
    project.do(*next_period(project, 0))
    project.configure(model={"formula": "age + sex"})
    return project


def test_kills_and_races_through_a_revision(tmp_path):
    """Each command is killed at ever later writes until it gets through; in another store, two of it race."""
    project, raced, calm = (revising(tmp_path / name) for name in ("killed", "raced", "calm"))
    commands = [["revise", *WHO, "a new predictor"], next_period(project, 1), ["approve", *WHO, "agreed"]]
    for command in [*commands, next_period(project, 2)]:
        old = project.aliases()["champion"]
        calm.do(*command)
        for write in itertools.count(1, 2):
            code = finish(victim.start(project, *command, fault_at=write))
            assert project.aliases()["champion"] in (old, calm.aliases()["champion"])
            if code != -signal.SIGKILL:
                break
        assert code == 0 and write >= 5
        assert [finish(each) for each in [victim.start(raced, *command) for _ in range(2)]] == [0, 0]
    assert "sex[male]" in calm.equation().named
    assert project.snapshot() == raced.snapshot() == calm.snapshot()


def test_a_kill_at_every_write_of_the_first_run(tmp_path, store):
    command, calm = ["backfill", "--through", "2000-04"], monthly(tmp_path / "calm")
    calm.do(*command)
    for write in itertools.count(1):
        project = monthly(tmp_path / str(write), store)
        code = finish(victim.start(project, *command, fault_at=write))
        project.do(*command)
        assert project.snapshot() == calm.snapshot()
        if code != -signal.SIGKILL:
            break
    assert code == 0 and write >= 15


def test_fifty_kills_at_random_times(tmp_path, store):
    rng, kills = random.Random(0), 0
    calm = monthly(tmp_path / "calm")
    calm.do(*next_period(calm, 5))
    for attempt in itertools.count():
        project = monthly(tmp_path / str(attempt), store)
        for patience in itertools.count():
            process = victim.start(project, *next_period(project, 5))
            process.join(rng.uniform(0, 1.5 + patience / 4))
            process.kill()
            if finish(process) == 0:
                break
            assert process.exitcode == -signal.SIGKILL
            kills += 1
        assert project.snapshot() == calm.snapshot()
        if kills >= 50:
            break


def test_twenty_rounds_of_four_racing_processes(tmp_path, store):
    calm = monthly(tmp_path / "calm")
    calm.do(*next_period(calm, 4))
    for attempt in range(4):  # every fifth round also races to create the store
        project = monthly(tmp_path / str(attempt), store)
        for turn in range(5):
            racers = [victim.start(project, *next_period(project, turn), own_host=True) for _ in range(4)]
            assert [finish(racer) for racer in racers] == [0] * 4
        assert project.snapshot() == calm.snapshot()


def test_a_full_disk_at_every_write(tmp_path):
    project, calm = monthly(tmp_path / "a"), monthly(tmp_path / "b")
    project.do("backfill", "--through", "2000-04")
    for turn in itertools.count():
        code = finish(victim.start(project, *next_period(project, turn), fault_at=turn + 1, fault="full disk"))
        assert project.aliases()["champion"] in (turn + 1, turn + 2)
        project.do(*next_period(project, turn))
        if code != 1:
            break
    calm.do(*next_period(calm, turn))
    assert code == 0 and turn >= 10
    assert project.snapshot() == calm.snapshot()


def test_a_run_that_stalls_on_another_host_loses_its_turn_and_does_no_harm(tmp_path, server):
    project, calm = monthly(tmp_path / "a", server), monthly(tmp_path / "b")
    project.do(*next_period(project, 0))
    calm.do(*next_period(calm, 2))
    stalled = victim.start(project, *next_period(project, 2), fault_at=4, fault=signal.SIGSTOP, own_host=True)
    while not any(run.info.status == "RUNNING" for run in project.runs()):
        time.sleep(0.1)
    try:
        assert "waiting" in project.do(*next_period(project, 2)).err
    finally:
        os.kill(stalled.pid, signal.SIGCONT)
    assert finish(stalled) == 1
    assert project.snapshot() == calm.snapshot()


def test_a_server_that_goes_away_midway(tmp_path, postgres):
    database, port = postgres(), servers.free_port()
    calm = monthly(tmp_path / "calm")
    calm.do(*next_period(calm, 20))
    with servers.mlflow_server(database, tmp_path, port) as uri:
        project = monthly(tmp_path / "a", {"uri": uri})
        project.do(*next_period(project, 0))
        process = victim.start(project, *next_period(project, 20))
        while project.aliases()["champion"] < 4:
            time.sleep(0.05)
    assert finish(process) == 1
    with servers.mlflow_server(database, tmp_path, port):
        project.do(*next_period(project, 20))
        assert project.snapshot() == calm.snapshot()


def test_two_models_share_a_new_store_side_by_side(tmp_path):
    store = {"uri": f"sqlite:///{tmp_path}/common/mlflow.db"}
    *projects, calm = monthly(tmp_path / "a", store), monthly(tmp_path / "b", store), monthly(tmp_path / "calm")
    assert [finish(each) for each in [victim.start(each, *next_period(each, 9)) for each in projects]] == [0, 0]
    calm.do(*next_period(calm, 9))
    assert [each.snapshot() for each in projects] == [calm.snapshot()] * 2
