"""Keeps a clinical risk model accurate as patients and care change."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# MLflow and Prefect read these on import, and the processes that we start inherit them.
os.environ.update(
    DO_NOT_TRACK="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
)

if TYPE_CHECKING:
    from dynupdate.config import Config as Config
    from dynupdate.project import Project as Project
    from dynupdate.update.updater import Proposal as Proposal
    from dynupdate.update.updater import Updater as Updater

# Imported on first use, so that `dynupdate --help` does not wait for pandas.
_HOMES = {
    "Project": "dynupdate.project",
    "InputError": "dynupdate.errors",
    "StoppedError": "dynupdate.project.updating",
    "Updater": "dynupdate.update.updater",
    "Proposal": "dynupdate.update.updater",
    "Config": "dynupdate.config",
    "load_config": "dynupdate.config",
    "compare": "dynupdate.study.compare",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("dynupdate")
    if name not in _HOMES:
        raise AttributeError(f"module 'dynupdate' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
