"""The schedule that `dynupdate serve` starts: `python -m dynupdate.flows.schedule CONFIG CRON`."""

import asyncio
import sys

from prefect.deployments import arun_deployment
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from dynupdate.config import load_config
from dynupdate.flows.update import backfill_flow, update_flow


async def keep_schedule(path: str, cron: str) -> None:
    name = load_config(path).name
    runner = Runner(name, limit=1, query_seconds=3, pause_on_shutdown=False)
    options = {"parameters": {"config": path}, "entrypoint_type": EntrypointType.MODULE_PATH}
    update = await runner.aadd_flow(update_flow, f"{name}-update", cron=cron, **options)  # type: ignore[arg-type]
    await runner.aadd_flow(backfill_flow, f"{name}-backfill", **options)  # type: ignore[arg-type]
    await arun_deployment(update, timeout=0)  # catch up at once
    await runner.start()


if __name__ == "__main__":
    asyncio.run(keep_schedule(*sys.argv[1:]))
