"""A query, through SQLAlchemy. Nothing is committed, and no message holds the address, the password or a cell."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from dynupdate.data.sources.table import Cutoff, Table, array_of, require
from dynupdate.errors import InputError, UnavailableError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_ENDING = re.compile(r";(?:[;\s]|--[^\n']*+)*+\Z")  # a subquery cannot have one
_FETCH = 50_000
_NAME = "The query"


def open_query(source: str, query: str, folder: Path) -> Table:
    engine = _engine(source, folder)
    # The line break ends a last comment; a colon would otherwise mark a parameter.
    inner = sa.text(_ENDING.sub("", query).replace(":", r"\:") + "\n").columns().subquery("source_rows")
    with _connected(engine, rows_read=False) as connection:
        headers = list(connection.execute(sa.select(sa.text("*")).select_from(inner).where(sa.false())).keys())

    def batches(positions: Sequence[int], cutoff: Cutoff | None) -> Iterator[list[pa.Array]]:
        columns: list[sa.ColumnClause[Any]] = [sa.column(sa.quoted_name(header, True)) for header in headers]
        statement = sa.select(*(columns[position] for position in positions)).select_from(inner)
        with _connected(engine, rows_read=True) as connection:
            if cutoff:
                day = columns[cutoff.column]
                sample = connection.scalar(sa.select(day).select_from(inner).where(day.is_not(None)).limit(1))
                if isinstance(sample, date):
                    statement = statement.where((day >= cutoff.day) | day.is_(None))
                elif isinstance(sample, str):  # only ISO dates sort as text
                    statement = statement.where((day >= str(cutoff.day)) | day.not_like("____-__-__%") | day.is_(None))
            for rows in connection.execute(statement.execution_options(yield_per=_FETCH)).partitions():
                yield [array_of(cells) for cells in zip(*rows, strict=True)]

    return Table(_NAME, headers, batches)


def _expanded(text: str) -> str:
    if unset := [name for name in _VARIABLE.findall(text) if name not in os.environ]:
        raise InputError(f"`source` needs the environment variable {unset[0]}; set it.")
    return _VARIABLE.sub(lambda variable: os.environ[variable[1]], text)


def _engine(source: str, folder: Path) -> sa.Engine:
    try:
        if "://" in source:  # filled in after parsing, so that a password may hold any character
            url = sa.make_url(source)
            parts = {part: getattr(url, part) for part in ("username", "password", "host", "database")}
            url = url.set(**{part: _expanded(text) for part, text in parts.items() if text})  # type: ignore[arg-type]
        else:
            source = _expanded(source)
            url = sa.make_url(source) if "://" in source else sa.URL.create("sqlite", database=source)
        if url.get_backend_name() == "sqlite":
            if not (path := folder / (url.database or "")).is_file():
                raise InputError(f"There is no database file {path}; correct `source`.")
            url = url.set(database=path.absolute().as_uri(), query={"mode": "ro", "uri": "true"})
        elif url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            require("psycopg", "postgres")
            url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "20", **url.query})
        options = {"postgresql_readonly": True}
        return sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True, execution_options=options)
    except ImportError as error:
        raise InputError(f"The database driver {error.name} is missing; install it with pip.") from None
    except (sa.exc.ArgumentError, ValueError):
        raise InputError("`source` is not a database URL like postgresql://user:${PASSWORD}@host/database.") from None


@contextmanager
def _connected(engine: sa.Engine, *, rows_read: bool) -> Iterator[sa.Connection]:
    connected = False
    try:
        with engine.connect() as connection:
            connected = True
            yield connection
    except sa.exc.DBAPIError as error:
        said, sqlite = str(error.orig).partition("\n")[0], engine.name == "sqlite"
        if not connected and re.search("password|authentication|access denied|login failed|not exist", said, re.I):
            raise InputError(
                "The database refused the login; check the user, the database's name and the password's variable."
            ) from None
        if "is locked" in said if sqlite else not connected or isinstance(error, sa.exc.OperationalError):
            raise UnavailableError("The database cannot be reached, or is busy; check `source`, or retry.") from None
        # Once rows flow, a database quotes the cell that it choked on.
        cause = type(error.orig).__name__ if rows_read else said[:200]
        raise InputError(f"`query` failed ({cause}); try it in the database's own client.") from None
