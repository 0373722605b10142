"""A study in an MLflow experiment of its own: one run with the files, and under it one run for each arm."""

import time
from collections.abc import Mapping
from math import isfinite
from typing import Any

import pandas as pd
from mlflow.entities import Metric, Param

from dynupdate.config import Config
from dynupdate.ledger.store import Store, open_store
from dynupdate.model.identity import identity_of

_ARM = ["strategy", "interval", "window"]


def log_study(
    config: Config,
    design: Mapping[str, str],
    summary: pd.DataFrame,
    periods: pd.DataFrame,
    recommendation: str,
    files: Mapping[str, bytes],
) -> str:
    """Gives the id of the study's run. No model is registered."""
    with open_store(config) as store:
        client = store.client
        experiment = store.experiment(f"{config.name} (studies)", "What each update strategy would have done.")
        tags = {"mlflow.note.content": f"```\n{recommendation}\n```"}
        run = client.create_run(experiment, tags=tags, run_name=f"compare through {design['through']}")
        status = "FAILED"
        try:
            client.log_batch(
                run.info.run_id, params=[Param(*pair) for pair in (identity_of(config) | dict(design)).items()]
            )
            store.upload(run, files)
            for pooled, (_, rows) in zip(summary.to_dict("records"), periods.groupby(_ARM, sort=False), strict=True):
                _log_arm(store, experiment, run.info.run_id, pooled, rows)
            status = "FINISHED"
        finally:
            client.set_terminated(run.info.run_id, status)
        return str(run.info.run_id)


def _log_arm(store: Store, experiment: str, parent: str, pooled: Mapping[Any, Any], periods: pd.DataFrame) -> None:
    """In the series by period, step 1 is the first period after the baseline."""
    name = "{strategy}, interval {interval}, window {window}".format_map(pooled)
    run = store.client.create_run(experiment, tags={"mlflow.parentRunId": parent}, run_name=name)
    points = [(key, float(value), 0) for key, value in pooled.items() if key not in _ARM]
    for column in ("brier", "brier_difference"):
        points += [(f"period_{column}", value, step) for step, value in enumerate(periods[column], start=1)]
    now = int(time.time() * 1000)
    metrics = [Metric(key, value, now, step) for key, value, step in points if isfinite(value)]
    store.client.log_batch(run.info.run_id, metrics, [Param(key, str(pooled[key])) for key in _ARM])
    store.client.set_terminated(run.info.run_id)
