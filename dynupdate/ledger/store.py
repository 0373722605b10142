"""A connection to MLflow, with its failures turned into ours."""

import logging
import os
import sqlite3
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.entities import PagedList
from mlflow.utils.file_utils import local_file_uri_to_path
from sqlalchemy.exc import SQLAlchemyError

from dynupdate.config import Config
from dynupdate.errors import InputError, UnavailableError
from dynupdate.ledger import sqlite
from dynupdate.ledger.location import Location, locate, without_passwords

T = TypeVar("T")
MISSING, EXISTS, REFUSED = "RESOURCE_DOES_NOT_EXIST", "RESOURCE_ALREADY_EXISTS", "INVALID_PARAMETER_VALUE"

# MLflow takes these from the environment alone, so they hold for the whole process while any store is open.
_SETTINGS = {
    # MLflow would resend a request whose answer was lost, and so register a version twice. We retry instead.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
_lock, _restore, _open_stores = threading.Lock(), ExitStack(), 0


class Store:
    def __init__(self, location: Location) -> None:
        self.location = location
        self.client = MlflowClient(location.uri, location.uri)

    def experiment(self, name: str, description: str = "") -> str:
        """Its id, creating it if need be."""
        if (found := self.find_experiment(name)) is None:
            tags = {"mlflow.note.content": description, "mlflow.experimentKind": "custom_model_development"}
            place = None
            if self.location.database:
                tags[sqlite.ROOT_TAG] = sqlite.artifact_root(self.location.database).as_uri()
                place = f"{tags[sqlite.ROOT_TAG]}/{uuid.uuid4().hex[:8]}"
            with tolerating(EXISTS):
                return str(self.client.create_experiment(name, place, tags))
            return self.experiment(name)
        return found

    def find_experiment(self, name: str) -> str | None:
        if (found := self.client.get_experiment_by_name(name)) and found.lifecycle_stage != "active":
            raise self.deleted(f'experiment "{name}"', f"experiments restore --experiment-id {found.experiment_id}")
        return str(found.experiment_id) if found else None

    def deleted(self, what: str, command: str) -> InputError:
        uri = without_passwords(self.location.uri)
        return InputError(f"The MLflow {what} was deleted. Set MLFLOW_TRACKING_URI={uri} and run `mlflow {command}`.")

    def upload(self, run: Run, files: Mapping[str, str | bytes]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                path = Path(folder, name)
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)
            get_artifact_repository(run.info.artifact_uri, self.location.uri).log_artifacts(folder)
        if run.info.artifact_uri.startswith("file:"):  # on disk before the ledger points at them
            for name in files:
                sqlite.sync(Path(local_file_uri_to_path(run.info.artifact_uri), name))

    def download(self, run_id: str, name: str) -> str:
        repository = get_artifact_repository(self.client.get_run(run_id).info.artifact_uri, self.location.uri)
        with tempfile.TemporaryDirectory() as folder:
            return Path(repository.download_artifacts(name, folder)).read_bytes().decode(errors="replace")


@contextmanager
def open_store(config: Config) -> Iterator[Store]:
    """The config's store, created or repaired if need be."""
    location = locate(config)
    with _our_settings(), store_errors(location):
        if location.database:
            if not location.database.exists():
                sqlite.create(location.database)
            sqlite.follow_move(location.database)
        store = Store(location)
        try:
            yield store
        finally:
            if location.database:  # MLflow's pooled connections would outlive a file that is restored or removed
                for service in (store.client._tracking_client, store.client._get_registry_client()):
                    service.store.engine.dispose()


@contextmanager
def _our_settings() -> Iterator[None]:
    """The caller's settings come back when the last store closes, in whichever thread."""
    global _open_stores
    with _lock:
        if _open_stores == 0:
            logger = logging.getLogger("mlflow.store.db.utils")  # it logs each error that it also raises
            _restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
            _restore.callback(os.environ.update, {name: os.environ[name] for name in _SETTINGS if name in os.environ})
            for name, value in _SETTINGS.items():
                _restore.callback(os.environ.pop, name, None)
                os.environ[name] = value
        _open_stores += 1
    try:
        yield
    finally:
        with _lock:
            _open_stores -= 1
            if _open_stores == 0:
                _restore.close()


@contextmanager
def store_errors(location: Location) -> Iterator[None]:
    """MLflow never sees a patient, so its messages are safe to show."""
    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        cause = without_passwords(str(error)).partition("\n")[0][:300]
        if "Failed to establish a new connection" in str(error) or "NameResolutionError" in str(error):
            cause = "nothing answers at that address; start the server or correct the address"
        raise UnavailableError(
            f"The MLflow store at {location} failed: {cause.rstrip('.')}. Run again once that is mended; "
            "the work goes on where it stopped."
        ) from None


@contextmanager
def tolerating(*codes: str) -> Iterator[None]:
    """Ignores the MLflow errors with these codes, and no others."""
    try:
        yield
    except MlflowException as error:
        if error.error_code not in codes:
            raise


def every(search: Callable[..., PagedList[T]], *arguments: Any, **options: Any) -> Iterator[T]:
    """All pages of a search."""
    page = search(*arguments, **options)
    yield from page
    while page.token:
        page = search(*arguments, page_token=page.token, **options)
        yield from page
