"""Where a config's store is. Finding out needs no MLflow."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from dynupdate.config import Config
from dynupdate.errors import InputError


@dataclass(frozen=True, repr=False)
class Location:
    """A SQLite file with its artifacts beside it, or a server."""

    database: Path | None = None
    server: str | None = None

    @property
    def uri(self) -> str:
        return self.server or sqlite_uri(self.database or Path())

    @property
    def may_exist(self) -> bool:
        return self.database is None or self.database.exists()

    def __str__(self) -> str:
        return without_passwords(self.server or str(self.database))


def sqlite_uri(path: Path) -> str:
    return "sqlite:///" + path.as_posix().replace("%", "%25").replace("?", "%3F")


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def locate(config: Config) -> Location:
    uri = config.store.uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        return Location((config.folder / "mlruns" / "mlflow.db").resolve())
    # A password with a slash or a space in it would be taken for part of the address, and shown.
    if re.fullmatch(r"https?://[^/\s?#]+(/[^@\s]*)?", uri):
        return Location(server=uri.rstrip("/"))
    if (path := uri.removeprefix("sqlite:///")) not in (uri, "", ":memory:"):
        return Location(((config.folder if config.store.uri else Path()) / Path(path).expanduser()).resolve())
    origin = "`uri` in [store]" if config.store.uri else "MLFLOW_TRACKING_URI"
    raise InputError(
        f"{origin} must be an MLflow server (http://HOST:PORT) or a SQLite file (sqlite:///PATH). Put an MLflow "
        "server in front of any other database, and a server's password in MLFLOW_TRACKING_PASSWORD."
    )
