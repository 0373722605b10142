"""One patient through `dynupdate endpoint` and through `mlflow models serve`, and how soon a rollback is followed.

Both serve the same version of the simulated demo model. Requests alternate, so a busy machine slows both alike.
"""

import http.client
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed.timing import against, header, row
from dynupdate import Project
from dynupdate.cli import processes
from dynupdate.draft.project_files import write_demo
from dynupdate.ledger.location import locate
from tests.servers import free_port

REQUESTS, WARM_UP = 1000, 50


def ask(connection: http.client.HTTPConnection, body: bytes) -> tuple[float, dict]:
    start = time.perf_counter()
    connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
    reply = connection.getresponse().read()
    return time.perf_counter() - start, json.loads(reply)


def main(folder: Path, stack: ExitStack) -> None:
    project = Project(config := write_demo(folder))
    project.backfill(through="2011Q1")
    patients = pd.read_csv(folder / "registry.csv", keep_default_na=False).sample(REQUESTS + WARM_UP)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"MLFLOW_TRACKING_URI": locate(project.config).uri, "PATH": path}
    champion, connections = f"models:/{project.config.name}@champion", []
    for command in (
        ["dynupdate", "endpoint", "--config", str(config)],
        ["mlflow", "models", "serve", "-m", champion, "--env-manager", "local"],
    ):
        port, log = free_port(), folder / f"{command[0]}.log"
        server = stack.enter_context(processes.running(command[0], [*command, "--port", str(port)], log, environment))
        server.wait_for(port)
        connections.append(http.client.HTTPConnection(processes.HOST, port))

    seconds = []
    for patient in patients.to_dict("records"):
        body = json.dumps({"dataframe_records": [patient]}).encode()
        (ours, our_reply), (theirs, their_reply) = (ask(connection, body) for connection in connections)
        np.testing.assert_allclose(our_reply["predictions"], their_reply["predictions"], rtol=0, atol=1e-12)
        seconds.append((ours, theirs))
    header("One patient", "`endpoint`", "`mlflow models serve`", "Ratio", "Target")
    ours, theirs = 1000 * np.median(seconds[WARM_UP:], axis=0)
    row("Median", f"{ours:.1f} ms", f"{theirs:.1f} ms", *against(2, theirs / ours))
    ours, theirs = 1000 * np.quantile(seconds[WARM_UP:], 0.99, axis=0)
    row("99th percentile", f"{ours:.1f} ms", f"{theirs:.1f} ms", f"{theirs / ours:.1f}x", "")

    start = time.perf_counter()
    project.rollback(by="The benchmark", reason="To time it", to=1)
    while ask(connections[0], body)[1]["version"] != 1:
        time.sleep(0.01)
    print(f"\nFrom asking for a rollback to its first answer: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, ExitStack() as servers:
        main(Path(name), servers)
