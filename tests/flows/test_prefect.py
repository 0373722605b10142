"""Against a real Prefect server and process worker, on loopback."""

import json
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests import servers
from tests.docs import ROOT, blocks
from tests.folder import Folder, patients

pytestmark = pytest.mark.slow


class Prefect:
    def __init__(self, environment):
        self.environment = environment

    def python(self, *arguments, cwd=None):
        command = [sys.executable, "-m", *map(str, arguments)]
        return subprocess.run(command, env=self.environment, cwd=cwd, capture_output=True, text=True, timeout=600)

    def cli(self, *arguments, cwd=None):
        done = self.python("prefect", "--no-prompt", *arguments, cwd=cwd)
        assert done.returncode == 0, done.stdout + done.stderr

    def search(self, what, **filters):
        address = f"{self.environment['PREFECT_API_URL']}/{what}/filter"
        request = urllib.request.Request(address, json.dumps(filters).encode(), {"Content-Type": "application/json"})
        return json.load(urllib.request.urlopen(request))

    def events(self, model):
        wanted = {"event": {"prefix": ["dynupdate."]}, "resource": {"id": [f"dynupdate.model.{model}"]}}
        return {event["event"] for event in self.search("events", filter=wanted)["events"]}


def eventually(look):
    deadline = time.monotonic() + 120
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return found


def documented(marker):
    return next(text for _, text in blocks("docs/operations.md", "yaml", "python") if marker in text)


@pytest.fixture(scope="module")
def prefect(tmp_path_factory):
    with servers.prefect_server(tmp_path_factory.mktemp("prefect")) as environment:
        prefect = Prefect(environment | {"PREFECT_WORKER_QUERY_SECONDS": "1"})
        prefect.cli("work-pool", "create", "dynupdate", "--type", "process")
        with servers.started("prefect", "worker", "start", "--pool", "dynupdate", env=prefect.environment):
            yield prefect


def test_each_deployment_promotes_a_model_on_an_mlflow_server_with_postgresql(prefect, postgres, tmp_path):
    with servers.mlflow_server(postgres(), tmp_path) as uri:
        project = Folder(tmp_path / "project", store={"uri": uri})
        shutil.copy(ROOT / "prefect.yaml", project.folder)
        shutil.copytree(ROOT / "flows", project.folder / "flows")
        prefect.cli("deploy", "--all", cwd=project.folder)
        schedules = {each["name"]: each["schedules"] for each in prefect.search("deployments")}
        assert schedules["update"][0]["schedule"]["cron"] == "0 2 1 1,4,7,10 *" and schedules["backfill"] == []

        watch = ("--watch", "--watch-interval", "1")
        prefect.cli("deployment", "run", "dynupdate-backfill/backfill", "--param", "through=2021Q2", *watch)
        assert project.aliases() == {"champion": 3}
        prefect.cli("deployment", "run", "dynupdate-update/update", *watch)
        direct = Folder(tmp_path / "direct")
        direct.do("run")
        assert project.snapshot() == direct.snapshot()

    wanted = {"pull risk", *(f"{verb} 2021Q4" for verb in ("evaluate", "update", "log", "promote"))}
    eventually(lambda: wanted <= {each["name"] for each in prefect.search("task_runs")})
    assert any("| 2021Q4 | 150 |" in each["data"] for each in prefect.search("artifacts"))


def test_each_alert_is_an_event_and_the_documented_automation_posts_it_to_a_webhook(prefect, tmp_path):
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        (tmp_path / "alerts.py").write_text(documented("Webhook"))
        prefect.environment["ALERT_URL"] = f"http://127.0.0.1:{hook.server_port}/"
        done = prefect.python("alerts", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        time.sleep(5)  # the server picks new automations up in the background

        frame = patients(periods=9, size=600)
        awaited = frame.date >= "2022-01-01"  # older patients, whose outcomes are late
        frame = frame.assign(age=frame.age + 15 * awaited, outcome=frame.outcome.mask(awaited))
        project = Folder(tmp_path, frame, "alerting", update={"strategy": "intercept", "max_shift": 0.001})
        assert prefect.python("dynupdate", "run", cwd=tmp_path).returncode == 0
        project.save(project.frame.drop(columns="age"))
        failed = prefect.python("dynupdate", "run", cwd=tmp_path)
        assert failed.returncode == 2 and "Traceback" not in failed.stderr

        names = ("update-held", "challenger-waiting", "period-overdue", "run-failed", "drift-alarm", "early-warning")
        kinds = {f"dynupdate.{name}" for name in names}
        eventually(lambda: kinds <= prefect.events("alerting"))
        eventually(lambda: kinds <= {json.loads(body)["event"] for body in received})
        hook.shutdown()
    assert any("`age`" in json.loads(body)["text"] for body in received)


def test_a_promotion_and_a_rollback_tell_other_servers_to_reload(prefect, tmp_path):
    Folder(tmp_path, name="reloading", update={"strategy": "intercept"})
    for command in (["backfill", "--through", "2021Q2"], ["rollback", "--by", "Us", "--reason", "Why"]):
        assert prefect.python("dynupdate", *command, cwd=tmp_path).returncode == 0
    wanted = {"event": {"name": ["dynupdate.champion-changed"]}, "resource": {"id": ["dynupdate.model.reloading"]}}

    def versions():
        return sorted(event["payload"]["version"] for event in prefect.search("events", filter=wanted)["events"])

    eventually(lambda: 2 in versions())
    assert versions() == [2, 3]


def test_only_input_and_output_are_retried(prefect, tmp_path):
    project = Folder(tmp_path, name="offline", store={"uri": f"http://127.0.0.1:{servers.free_port()}"})
    assert prefect.python("dynupdate", "run", cwd=tmp_path).returncode == 1
    project.name = "unreadable"
    project.configure(store={"uri": None}, data={"source": "absent.csv"})
    assert prefect.python("dynupdate", "run", cwd=tmp_path).returncode == 2

    def failed():
        runs = prefect.search("task_runs", task_runs={"state": {"type": {"any_": ["FAILED"]}}})
        return {each["name"] for each in runs}

    def retries():
        messages = [each["message"] for each in prefect.search("logs", logs={"level": {"ge_": 30}})]
        return [text.split()[3] for text in messages if text.startswith("Trying to pull")]

    eventually(lambda: {"pull offline", "pull unreadable"} <= failed() and retries() == ["offline"] * 3)


@pytest.mark.parametrize("where", ["workers", "here"])
def test_a_fleet_goes_on_past_a_model_that_fails(prefect, tmp_path, where):
    sites = {name: Folder(tmp_path / "models" / name, patients(seed=i), name) for i, name in enumerate("abc")}
    sites["b"].save(sites["b"].frame.drop(columns="age"))
    (tmp_path / "models" / "d.toml").write_text("name = ")
    options = []
    if where == "workers":
        (tmp_path / "prefect.yaml").write_text(documented("fleet_flow"))
        prefect.cli("deploy", "--all", cwd=tmp_path)
        options = ["--deployment", "dynupdate-update/member"]
    done = prefect.python("dynupdate", "fleet", "models", *options, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    a, b, c, d = done.stdout.splitlines()[2:]
    assert a.split()[1:] == ["a", "done", "4", "2021Q4", "5"] and "done" in c
    assert "failed" in b and "`age`" in b and "not valid TOML" in d
    assert sites["c"].aliases() == {"champion": 5}
    if where == "workers":
        prefect.cli("deployment", "run", "dynupdate-fleet/fleet", "--watch", "--watch-interval", "1")
        assert any("| a | done | 0 |" in each["data"] for each in prefect.search("artifacts"))


def test_an_absent_prefect_server_is_named(tmp_path):
    Folder(tmp_path)
    absent = {"PREFECT_API_URL": f"http://127.0.0.1:{servers.free_port()}/api", "PREFECT_HOME": str(tmp_path)}
    prefect = Prefect(absent | {"PREFECT_CLIENT_MAX_RETRIES": "0"})
    done = prefect.python("dynupdate", "run", cwd=tmp_path)
    assert done.returncode == 1 and "--no-prefect" in done.stderr
    assert prefect.python("dynupdate", "run", "--no-prefect", cwd=tmp_path).returncode == 0


def test_the_documented_score_deployment_writes_a_table_and_gives_prefect_no_patient(prefect, tmp_path):
    project = Folder(tmp_path, name="scored")
    project.do("backfill", "--through", "2021Q1")
    with closing(sqlite3.connect(tmp_path / "ward.sqlite")) as ward:
        project.frame[:50].assign(age=[None, *project.frame.age[1:50]]).to_sql("waiting", ward)
        (tmp_path / "waiting.sql").write_text("SELECT * FROM waiting WHERE id <> 'P000999'")
        (tmp_path / "prefect.yaml").write_text(blocks("docs/predict.md", "yaml")[0][1])
        prefect.cli("deploy", "--all", cwd=tmp_path)
        source = f"source={json.dumps(str(tmp_path / 'ward.sqlite'))}"
        prefect.cli("deployment", "run", "dynupdate-score/score", "-p", source, "--watch", "--watch-interval", "1")
        assert ward.execute("SELECT count(*), count(risk), min(version) FROM risks").fetchone() == (50, 49, 2)
    eventually(lambda: "Version 2 scored 49 of 50" in json.dumps(prefect.search("logs", sort="TIMESTAMP_DESC")))
    assert "P000" not in json.dumps([prefect.search("flow_runs"), prefect.search("logs", sort="TIMESTAMP_DESC")])
