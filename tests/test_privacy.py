"""Nothing about a patient is stored or shown, and nothing leaves the machine."""

import os
import signal
import socket
import struct
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil
import pytest

from tests import servers
from tests.folder import Folder, patients

PLANTED_ID, PLANTED_TEXT = "NHS-4471-QX", "eighty-QX-odd"
PLANTED_AGES = (21.738291, 60.482913, 97.918273, 731.552917)  # the least, a middling, the greatest, an implausible
BROKEN_LIBRARY = f"""
import dynupdate.job.run
from dynupdate.cli import main
def fail(*arguments): raise ValueError("could not convert {PLANTED_ID[:4]}" + "{PLANTED_ID[4:]}")
dynupdate.job.run.step = fail
main()
"""


def planted():
    frame = patients()
    frame["id"] = PLANTED_ID + frame.id
    frame.loc[[0, 1, 2, 3], "age"] = frame.loc[[700, 701, 702, 703], "age"] = PLANTED_AGES
    return frame


def spoilt(frame):
    text = frame.astype(str)
    late = text.index > 900
    yield text.assign(id=text.id.mask(late, text.id[0]))
    yield text.assign(date=text.date.mask(text.index == 950, PLANTED_TEXT))
    yield text.assign(age=text.age.mask(late, PLANTED_TEXT))
    yield text.assign(age=text.age.mask(late, str(PLANTED_AGES[3])))
    yield text.assign(sex=text.sex.mask(late, text.id))
    yield text.assign(outcome=text.id)


def leaks(folder, output):
    needles = [PLANTED_ID.encode(), PLANTED_ID.lower().encode(), PLANTED_TEXT.encode()]
    needles += [
        form
        for age in PLANTED_AGES
        for form in (str(age)[:-1].encode(), struct.pack("<d", age), struct.pack(">d", age))
    ]
    stored = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "patients.csv"}
    return [
        (place, needle)
        for place, data in (stored | {"output": output.encode()}).items()
        for needle in needles
        if needle in data
    ]


def test_the_search_for_leaks_finds_one(tmp_path):
    planted().to_csv(tmp_path / "copy.csv")
    assert len(leaks(tmp_path, "")) == 1 + len(PLANTED_AGES)


def test_good_and_failing_runs_leak_nothing(tmp_path):
    project = Folder(tmp_path, planted(), model={"formula": "bs(age, df=4) + sex"})
    results = [project.do("backfill", "--through", "2021Q2")]
    for frame in spoilt(planted()):
        project.save(frame)
        results += [project.attempt(command) for command in ("run", "check", "status")]
        assert results[-3].code == 2
    project.save(planted())
    results += [project.do("run"), project.do("history"), project.do("report", "--out", tmp_path / "report.html")]
    results += [project.do("compare", "--strategy", "refit", "--window", "4", "--out", tmp_path / "study", "--log")]
    assert leaks(tmp_path, "".join(result.out + result.err for result in results)) == []


@pytest.mark.slow
def test_good_and_failing_flows_leak_nothing_into_prefect(tmp_path):
    project, output = Folder(tmp_path, planted()), []
    with servers.prefect_server(tmp_path / "prefect") as environment:

        def python(*arguments):
            loud = environment | {"PREFECT_LOGGING_LEVEL": "DEBUG", "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "DEBUG"}
            done = subprocess.run([sys.executable, *arguments], env=loud, cwd=tmp_path, capture_output=True, text=True)
            output.append(done.stdout + done.stderr)
            return done.returncode

        assert python("-m", "dynupdate", "backfill", "--through", "2021Q2") == 0
        assert python("-c", BROKEN_LIBRARY, "run") == 1
        for frame in spoilt(planted()):
            project.save(frame)
            assert python("-m", "dynupdate", "run") == 2
        time.sleep(6)  # the server writes task runs and events in batches
    assert any(b"Unexpected ValueError" in path.read_bytes() for path in (tmp_path / "prefect").glob("prefect.db*"))
    assert leaks(tmp_path, "".join(output)) == []


@pytest.fixture
def watched(tmp_path):
    """A user's environment, in which nothing has turned telemetry off, and every Python process is watched."""
    own = {key: os.environ[key] for key in ("PATH", "LANG") if key in os.environ}
    hook = str(Path(__file__).parent / "offline")
    return own | {"HOME": str(tmp_path), "PYTHONPATH": hook, "NETWORK_LOG": str(tmp_path / "network.log")}


def test_the_watcher_notices_an_outside_address(watched):
    announce_only = "import sys; sys.audit('socket.getaddrinfo', 'telemetry.invalid', 443, 0, 0, 0)"
    assert subprocess.run([sys.executable, "-c", announce_only], env=watched, capture_output=True).returncode == 1
    assert "OUTSIDE" in Path(watched["NETWORK_LOG"]).read_text()


@pytest.mark.slow
def test_serve_catches_up_stays_on_loopback_and_stops_everything_on_ctrl_c(tmp_path, watched):
    project, ports = Folder(tmp_path / "project"), (servers.free_port(), servers.free_port())
    command = ("dynupdate", "serve", "--port", ports[0], "--prefect-port", ports[1])
    with servers.started(*command, env=watched, cwd=project.folder, stdout=subprocess.PIPE) as process:
        mlflow, prefect = (process.stdout.readline().split()[-1] for _ in range(2))
        assert urllib.request.urlopen(mlflow).status == urllib.request.urlopen(f"{prefect}/api/health").status == 200
        deadline = time.monotonic() + 240
        while "Finished in state Completed" not in "".join(_flow_lines(project)):
            assert time.monotonic() < deadline and process.poll() is None
            time.sleep(1)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert project.aliases() == {"champion": 5}
    assert len(family) >= 3 and not [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]

    demo = subprocess.run([sys.executable, "-m", "dynupdate", "demo", "demo"], env=watched, cwd=tmp_path)
    traffic = Path(watched["NETWORK_LOG"]).read_text().splitlines()
    assert demo.returncode == 0 and [line for line in traffic if not line.startswith("loopback")] == []
    assert all(any(program in line for line in traffic) for program in ("-m prefect", "uvicorn", "flows.schedule"))


def _flow_lines(project):
    return [line for line in (project.folder / ".prefect" / "runs.log").read_text().splitlines() if "Flow run" in line]


def test_a_busy_port_is_named(tmp_path):
    project = Folder(tmp_path)
    project.do("backfill", "--through", "2020Q4")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        results = [project.attempt("ui", "--port", port), project.attempt("serve", "--prefect-port", port)]
    assert all(result.code == 2 and f"Port {port} is busy" in result.err for result in results)
