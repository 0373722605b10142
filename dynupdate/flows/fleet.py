"""Many models at once: one config per site or outcome, each in a flow run of its own."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import date
from pathlib import Path
from typing import Any

from prefect import flow, get_client, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.deployments import run_deployment

from dynupdate.flows.privacy import safe_errors
from dynupdate.job.fleet import COLUMNS, enlist
from dynupdate.report import markdown


@flow(name="dynupdate-fleet", persist_result=False)
def fleet_flow(
    folder: str = "models", deployment: str | None = None, at_once: int | None = None, as_of: date | None = None
) -> list[dict[str, Any]]:
    """Update every model in `folder`: as runs of an update `deployment` on Prefect's workers, or else on this host."""
    with safe_errors():
        members = enlist(Path(folder))
        ready = [member for member in members if member.failure is None]
        with ThreadPoolExecutor(at_once or (32 if deployment else os.cpu_count())) as pool:
            runs = [pool.submit(copy_context().run, _update, str(each.path), deployment, as_of) for each in ready]
        for member, run in zip(ready, runs, strict=True):
            member.failure = str(error) if (error := run.exception()) else run.result()
        rows = [member.row() for member in members]
        create_markdown_artifact(markdown.table(COLUMNS, [list(row.values()) for row in rows]), description="The fleet")
        return rows


@task(name="update", task_run_name="update {config}", cache_policy=NO_CACHE, persist_result=False)
def _update(config: str, deployment: str | None, as_of: date | None) -> str | None:
    """Why the model's run failed, if it did."""
    if deployment:
        run: Any = run_deployment(deployment, parameters={"config": config, "as_of": as_of}, poll_interval=1)
        return None if run.state.is_completed() else run.state.message or run.state.name
    command = [
        sys.executable,
        "-m",
        "dynupdate",
        "run",
        "--config",
        config,
        *(["--as-of", str(as_of)] if as_of else []),
    ]
    environment = os.environ | {"PREFECT_API_URL": str(get_client(sync_client=True).api_url), "DYNUPDATE_DEBUG": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode == 0:
        return None
    _, found, message = done.stderr.rpartition("error: ")
    return message.strip() if found else f"The process ended with code {done.returncode}."
