"""Many models at once: one config per site or outcome, each in a flow run of its own."""

from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from prefect import flow, get_client, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.deployments import run_deployment

from dynupdate.flows.privacy import safe_errors
from dynupdate.job.fleet import run_fleet, update_in_process
from dynupdate.report import markdown


@flow(name="dynupdate-fleet", persist_result=False)
def fleet_flow(
    folder: str = "models", deployment: str | None = None, at_once: int | None = None, as_of: date | None = None
) -> list[dict[str, Any]]:
    """Update every model in `folder`: as runs of an update `deployment` on Prefect's workers, or else on this host."""
    with safe_errors():
        update = partial(_update, deployment=deployment, as_of=as_of)
        rows = run_fleet(Path(folder), update, at_once or (32 if deployment else None))
        table = markdown.table(list(rows[0]), [list(row.values()) for row in rows])
        create_markdown_artifact(table, description="The fleet")
        return rows


@task(name="update", task_run_name="update {config}", cache_policy=NO_CACHE, persist_result=False)
def _update(config: str, deployment: str | None, as_of: date | None) -> str | None:
    """Why the model's run failed, if it did."""
    if deployment:
        run: Any = run_deployment(deployment, parameters={"config": config, "as_of": as_of}, poll_interval=1)
        return None if run.state.is_completed() else run.state.message or run.state.name
    return update_in_process(config, as_of, str(get_client(sync_client=True).api_url))
