import os
from pathlib import Path

import pytest
from hypothesis import settings

import dynupdate  # noqa: F401  (turns telemetry off before anything imports MLflow or Prefect)
from tests import servers

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "PREFECT_API_URL", "DYNUPDATE_DEBUG"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def shared():
    """The folder with the public cohorts, R's answers and the drift scenarios."""
    folder = os.environ.get("DYNUPDATE_SHARED")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set DYNUPDATE_SHARED to the folder with the public cohorts and R's answers")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def postgres():
    """A function that creates a database on a throwaway PostgreSQL server and gives its SQLAlchemy URL."""
    with servers.postgres() as create_database:
        yield create_database
