"""Keeps a clinical risk model accurate as patients and care change."""

import os
from importlib import import_module
from typing import Any

# MLflow and Prefect read these on import, and the servers that we start inherit them.
os.environ.update(
    DO_NOT_TRACK="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_DISABLE_AGENT_HINT="true",
    MLFLOW_MODEL_CATALOG_URI="",  # else MLflow's server downloads a list of language models
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
)

# Imported on first use, so that `dynupdate --help` does not wait for pandas.
_HOMES = {
    "InputError": "dynupdate.errors",
    "load_config": "dynupdate.config",
    "compare": "dynupdate.study.compare",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dynupdate' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
