import http.client
import io
import json
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.testclient import TestClient

from dynupdate import Project, load_config
from dynupdate.serving.endpoint import Endpoint
from dynupdate.serving.endpoint_champion import Follower
from dynupdate.serving.endpoint_requests import MAX_BYTES, MAX_ROWS
from tests.folder import Folder, patients
from tests.servers import free_port, mlflow_server, started

JSON, CSV, PARQUET = "application/json", "text/csv", "application/vnd.apache.parquet"
PATIENTS = pd.DataFrame(
    {
        "name": ["Ada Quill", "Bo Quill", "Cy Quill"],
        "age": [45.3, 60, 81],
        "sex": ["female", " MALE", "male"],
        "support": ["None", "01", "1"],
        "region": ["NA", "EU", "NA"],
    }
)
RECORDS = PATIENTS.to_dict("records")


def registered(folder, **tables):
    """Version 3 is champion. Its labels are those that a CSV reader would take for gaps or numbers."""
    frame, rng = patients(), np.random.default_rng(1)
    frame["support"] = rng.choice(["None", "01", "1", "ventilator"], len(frame))
    frame["region"] = rng.choice(["NA", "EU"], len(frame))
    columns = {"region": {"map": {"NA": "North America"}, "fill": "EU"}, "support": {"fill": "ventilator"}}
    model, update = {"formula": "age + sex + C(support) + region"}, {"strategy": "intercept"}
    project = Folder(folder, frame, data={"columns": columns}, model=model, update=update, **tables)
    project.do("backfill", "--through", "2021Q2")
    return project


def predicted(project, version):
    return Project(project.path).predict(PATIENTS, version=version).risk.tolist()


def parquet(frame):
    frame.to_parquet(file := io.BytesIO(), compression="zstd")
    return file.getvalue()


class Served:
    def __init__(self, project):
        self.log = []
        self.follower = Follower(load_config(project.path), self.log.append)
        self.client = TestClient(Endpoint(self.follower).app)

    def post(self, body, kind=JSON):
        content = json.dumps(body) if isinstance(body, dict | list) else body
        reply = self.client.post("/invocations", content=content, headers={"Content-Type": kind})
        assert reply.json()["version"] == int(reply.headers["X-Model-Version"])
        return reply

    def version_now(self):
        self.follower.look()
        reply = self.post({"inputs": RECORDS})
        assert reply.status_code == 200
        return reply.json()["version"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return registered(tmp_path_factory.mktemp("endpoint"))


@pytest.fixture(scope="module")
def served(project):
    return Served(project)


def test_every_form_of_request_gives_the_risks_of_predict(project, served):
    expected = predicted(project, 3)
    for body, kind in [
        ({"dataframe_records": RECORDS}, JSON),
        ({"dataframe_split": PATIENTS.to_dict("split")}, "application/json; charset=UTF-8"),
        ({"inputs": RECORDS}, JSON),
        ({"inputs": PATIENTS.to_dict("list")}, JSON),
        ({"instances": RECORDS}, JSON),
        ({"instances": [each | {"unused": {"beds": [1, 2]}} for each in RECORDS]}, JSON),
        (PATIENTS.to_csv(), CSV),
        (PATIENTS.iloc[:, 1:].to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig") + b"\r\n", CSV),
        (parquet(PATIENTS.astype({"age": "float32"})), PARQUET),
    ]:
        reply = served.post(body, kind).json()
        assert reply == {"predictions": pytest.approx(expected, abs=1e-14), "model": "risk", "version": 3}
    assert served.post({"inputs": RECORDS[1]}).json()["predictions"] == pytest.approx(expected[1:2])


def test_a_bad_row_is_named_by_cause_and_position_alone(served):
    for cell, cause in [({"age": None}, "`age` is missing"), ({"age": 987}, "range"), ({"sex": "Quill"}, "unseen")]:
        reply = served.post({"instances": [RECORDS[0], RECORDS[1] | cell]})
        assert reply.status_code == 400 and cause in reply.text and "position 1" in reply.text
        assert not any(value in reply.text.lower() for value in ("quill", "987", "45.3"))


def test_with_details_a_bad_row_costs_only_itself(project, served):
    reply = served.post({"inputs": [RECORDS[0], RECORDS[1] | {"sex": "Quill"}], "params": {"details": True}})
    sound, bad = reply.json()["predictions"]
    assert sound["risk"] == pytest.approx(predicted(project, 3)[0]) and sound["version"] == 3
    assert bad["risk"] is None and "unseen level" in bad["problem"] and "quill" not in reply.text.lower()


@pytest.mark.parametrize(
    ("body", "kind", "status", "cause"),
    [
        ('{"inputs": [{"name": "Quill"', JSON, 400, "line 1"),
        (b'{"inputs": "Quill \xe9"}', JSON, 400, "UTF-8"),
        ("[" * 100_000, JSON, 400, "nests"),
        ({"Quill": RECORDS}, JSON, 400, "exactly one"),
        ({"inputs": [["Quill", 45]]}, JSON, 400, "names its columns"),
        ({"inputs": {"name": ["Quill"], "age": [45, 60]}}, JSON, 400, "differ in length"),
        ({"inputs": [{"name": "Quill", "age": 45}]}, JSON, 400, "needs the column `sex`"),
        ({"inputs": [RECORDS[0] | {"age": [45]}]}, JSON, 400, "position 0"),
        ({"inputs": [RECORDS[0], RECORDS[0] | {"support": {"Quill": 1}}]}, JSON, 400, "values at position 1"),
        ({"inputs": [RECORDS[0], {"age": 45, "sex": "male", "Support": "1"}]}, JSON, 400, "way at position 1"),
        ({"dataframe_split": {"data": [["Quill"]]}}, JSON, 400, "columns"),
        ({"inputs": [{f"Quill {each}": 1} for each in range(4000)]}, JSON, 400, "cells"),
        ("name,age\nQuill,45\nQuill, Bo,60", CSV, 400, "position 1"),
        ('name,age\n"Quill,45\n', CSV, 400, "unclosed quote"),
        ("age,age,sex,support,region\n45,60,male,1,EU", CSV, 400, "2 columns are called `age`"),
        ("age\n" + "1\n" * (MAX_ROWS + 1), CSV, 400, "100,000 rows"),
        ("Quill", PARQUET, 400, "Parquet"),
        ("Quill", "text/Quill", 415, "Content-Type"),
        ("Quill", "text/csv; charset=cp1252", 415, "UTF-8"),
        (b" " * (MAX_BYTES + 1), JSON, 413, "in parts"),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_a_malformed_request_is_refused_without_being_quoted(served, body, kind, status, cause):
    reply = served.post(body, kind)
    assert reply.status_code == status and cause in reply.json()["message"]
    assert "quill" not in reply.text.lower() and not served.log


def test_a_request_that_states_no_length_is_limited_too(served):
    assert served.post(b" " * 1_000_000 for _ in range(11)).status_code == 413


@given(cell=st.none() | st.booleans() | st.integers() | st.floats() | st.text(), column=st.sampled_from(["age", "sex"]))
def test_any_cell_gets_a_risk_or_a_problem(served, cell, column):
    reply = served.post({"inputs": [RECORDS[0] | {column: cell}], "params": {"details": True}})
    [row] = reply.json()["predictions"]
    assert (row["risk"] is None) == bool(row["problem"])


def test_a_librarys_error_is_neither_sent_nor_logged(project, monkeypatch):
    monkeypatch.setenv("DYNUPDATE_DEBUG", "1")
    served = Served(project)
    with mock.patch("dynupdate.serving.endpoint.answer", side_effect=KeyError("Quill")):
        reply = served.post({"inputs": RECORDS})
    assert reply.status_code == 500 and "KeyError" in served.log[0] and "Quill" not in reply.text + served.log[0]


def test_the_last_champion_serves_until_the_store_has_a_sound_one(project):
    served, client, store = Served(project), project.client, project.folder / "mlruns"
    store.rename(away := store.with_name("away"))
    assert [served.version_now(), served.version_now()] == [3, 3] and not store.exists()
    assert served.client.get("/health").json()["problem"] and len(served.log) == 1
    away.rename(store)
    client.delete_registered_model_alias("risk", "champion")
    assert served.version_now() == 3 and "no alias" in served.log[-1]
    foreign = client.create_model_version("risk", "runs:/elsewhere/model").version
    client.set_registered_model_alias("risk", "champion", foreign)
    assert served.version_now() == 3 and f"no version {foreign}" in served.log[-1]
    for version in (2, 3):
        client.set_registered_model_alias("risk", "champion", str(version))
        assert served.version_now() == version and served.client.get("/ping").json()["problem"] is None


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning:mlflow")
def test_a_model_with_a_base_is_loaded_whole_and_needs_the_store_no_more(tmp_path):
    from benchmarks.boosting import FEATURES, register, registry, train
    from dynupdate.ledger import bases
    from dynupdate.scoring.base import RUNNABLE_BASES

    model = {"formula": None, "base": "models:/readmission@champion", "baseline_until": "2015Q4"}
    project = Folder(tmp_path, frame := registry("stable", 1, 600, 5), model=model)
    register(tmp_path, train(registry("stable", 2, 600, 4), weighted=True, trees=10))
    project.do("backfill", "--through", "2016Q1")
    expected = Project(project.path).predict(frame[:50]).risk.tolist()
    RUNNABLE_BASES.clear()  # as in a new process
    bases._files.cache_clear()
    served = Served(project)
    (tmp_path / "mlruns").rename(tmp_path / "away")
    assert served.post(frame[FEATURES][:50].to_csv(), CSV).json()["predictions"] == pytest.approx(expected, abs=1e-12)


@contextmanager
def endpoint(project, log):
    """The command in a process of its own, and its port."""
    port = free_port()
    command = ("dynupdate", "endpoint", "--config", project.path, "--port", port)
    with log.open("w") as errors, started(*command, stdout=subprocess.PIPE, stderr=errors) as process:
        assert f"127.0.0.1:{port}" in process.stdout.readline(), log.read_text()
        yield process, port


def ask(connection, path="/invocations"):
    connection.request("POST", path, json.dumps({"dataframe_records": RECORDS}), {"Content-Type": JSON})
    reply = connection.getresponse()
    return reply.status, json.load(reply)


def within_ten_seconds(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
def test_under_load_a_rollback_loses_no_request_and_each_answer_names_its_version(tmp_path):
    project, log, done = registered(tmp_path), tmp_path / "endpoint.log", threading.Event()
    risks, answers = {version: predicted(project, version) for version in (1, 3)}, [[] for _ in range(4)]
    assert risks[1] != pytest.approx(risks[3], abs=0.001)

    def load(port, replies):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
        while not done.wait(0.002):
            replies.append(ask(connection, "/invocations?patient=Quill"))

    with endpoint(project, log) as (process, port), ThreadPoolExecutor(len(answers)) as clients:
        working = [clients.submit(load, port, replies) for replies in answers]
        try:
            within_ten_seconds(lambda: all(len(replies) > 20 for replies in answers))
            project.decide("rollback", "--to", 1)
            within_ten_seconds(lambda: all(replies[-20][1]["version"] == 1 for replies in answers))
        finally:
            done.set()
        for client in working:
            client.result()
        assert {each.laddr.ip for each in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
        process.send_signal(signal.SIGTERM)
        assert process.wait(10) == 0 and not process.stdout.read()
    for replies in answers:
        versions = [reply["version"] for _, reply in replies]
        assert versions == sorted(versions, reverse=True) and set(versions) == {1, 3}
        for status, reply in replies:
            assert status == 200 and reply["predictions"] == pytest.approx(risks[reply["version"]], abs=1e-14)
    assert "Serving version 1." in log.read_text() and "Quill" not in log.read_text()


@pytest.mark.slow
def test_it_goes_on_serving_when_the_mlflow_server_stops(project, tmp_path):
    log = tmp_path / "endpoint.log"
    with ExitStack() as server:
        address = server.enter_context(mlflow_server(project.uri, tmp_path))
        remote = Folder(tmp_path / "remote", store={"uri": address})
        with endpoint(remote, log) as (_, port):
            server.close()
            within_ten_seconds(lambda: "Still serving version 3" in log.read_text())
            status, reply = ask(http.client.HTTPConnection("127.0.0.1", port, timeout=10))
    assert status == 200 and reply["predictions"] == pytest.approx(predicted(project, 3))
