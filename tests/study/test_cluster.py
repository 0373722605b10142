"""On a real Dask scheduler with two workers, all on loopback."""

import os
import socket
from contextlib import ExitStack

import pandas as pd
import pytest

from dynupdate import compare, load_config
from dynupdate.cli import processes
from dynupdate.errors import UnavailableError
from dynupdate.study import workers as spread
from dynupdate.study.repeat import repeat
from tests.folder import Folder, attempt, patients
from tests.servers import free_port

pytestmark = pytest.mark.slow
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
DESIGN = {"volume": 200, "intervals": [2], "windows": [4]}


@pytest.fixture
def cluster(tmp_path):
    from distributed import Client

    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(name, module, *options):
            command = [f"distributed.cli.{module}", *options, *LOOPBACK]
            return stack.enter_context(processes.running(name, command, tmp_path / f"{name}.log", os.environ))

        start("scheduler", "dask_scheduler", "--port", str(port)).wait_for(port)
        workers = [start(name, "dask_worker", address, "--no-nanny", "--nthreads", "1").process for name in "ab"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers


def test_compare_survives_the_loss_of_a_worker(cluster, tmp_path):
    address, workers = cluster
    config = load_config(Folder(tmp_path, patients(24, 400)).path)
    study = compare(config, cluster=address, progress=lambda done, total: done == 1 and workers[0].kill())
    assert workers[0].poll() is not None
    alone = compare(config, workers=1)
    pd.testing.assert_frame_equal(study.summary, alone.summary, check_exact=True)
    assert study.predictions("adaptive").equals(alone.predictions("adaptive"))


def test_repeat_survives_the_loss_of_one_worker_and_reports_that_of_both(cluster, monkeypatch):
    address, workers = cluster
    result = repeat(8, cluster=address, progress=lambda done, total: done == 2 and workers[0].kill(), **DESIGN)
    pd.testing.assert_frame_equal(result.histories, repeat(8, workers=1, **DESIGN).histories, check_exact=True)
    monkeypatch.setattr(spread, "CLUSTER_WAIT", 2)
    with pytest.raises(UnavailableError, match="has no worker"):
        repeat(40, cluster=address, progress=lambda done, total: workers[1].kill(), **DESIGN)


def test_no_scheduler(tmp_path, monkeypatch):
    monkeypatch.setattr(spread, "CLUSTER_WAIT", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        results = [
            attempt("simulate", "--repeat", 2, "--out", tmp_path, "--cluster", address),
            Folder(tmp_path).attempt("compare", "--out", tmp_path, "--cluster", address),
        ]
    assert [(result.code, "No Dask scheduler answers" in result.err) for result in results] == [(1, True)] * 2
