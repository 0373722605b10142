"""Risks as a database table, whose rows are replaced in one transaction. No message holds the address or a cell."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from pyarrow import csv

from dynupdate.data.sources.sql import database_url, engine_for, failure_to_reach
from dynupdate.data.sources.table import require
from dynupdate.errors import InputError, UnavailableError
from dynupdate.serving.risks import Risks

KEY = "input_row"  # as the primary key, it also stops two runs at once from both adding their rows
_TYPES: dict[Any, Any] = {pa.int64(): sa.BigInteger(), pa.float64(): sa.Double(), pa.string(): sa.UnicodeText()}
_DUCKDB_HOLDS = {"VARCHAR": str, "DOUBLE": float, "FLOAT": float}
_LONGEST_ID = 255  # characters: some databases cannot join or index text of any length
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, repr=False)
class RiskTable:
    url: sa.URL
    name: str  # "risks", or "schema.risks"

    @classmethod
    def at(cls, address: str, name: str, folder: Path) -> Self:
        if not 1 <= len(parts := name.split(".")) <= 2 or not all(parts):
            raise InputError("Write --table as `risks` or `schema.risks`.")
        url = database_url(address, folder, "--out")
        if ":memory:" in (url.database or "") or (url.get_backend_name() == "duckdb" and not url.database):
            raise InputError("Risks in a database in memory would be lost; give --out a database file.")
        return cls(url, name)

    def write(self, risks: Risks) -> None:
        if self.url.get_backend_name() == "duckdb":
            self._replace_in_duckdb(risks)
        else:
            self._replace(risks)

    def _replace(self, risks: Risks) -> None:
        engine, connected, rows = engine_for(self.url, "--out"), False, _for_database(risks)
        schema, _, name = self.name.rpartition(".")
        longest = engine.dialect.max_identifier_length
        if long := [each for each in (name, *rows.schema.names) if len(each.encode()) > longest]:
            raise InputError(f"`{long[0]}` is too long a name for this database, which takes {longest} bytes.")
        columns = map(_column, rows.schema)
        table = sa.Table(name, sa.MetaData(schema or None), *columns, mysql_engine="InnoDB", mariadb_engine="InnoDB")
        try:
            with engine.begin() as connection:
                connected = True
                if engine.name == "sqlite":  # its driver would commit CREATE TABLE at once
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                if (inspector := sa.inspect(connection)).has_table(name, table.schema):
                    found = inspector.get_columns(name, table.schema)
                    holds = {each["name"].lower(): _holds(each["type"]) for each in found}
                    self._refuse_another(holds, rows.schema, risks)
                    connection.execute(table.delete())
                else:
                    table.create(connection)
                (_copy if engine.driver == "psycopg" else _insert)(connection, table, rows)
        except (sa.exc.DBAPIError, engine.dialect.loaded_dbapi.Error) as error:
            raise self._failure(getattr(error, "orig", error), reached=connected or engine.name == "sqlite") from None

    def _replace_in_duckdb(self, risks: Risks) -> None:
        duckdb, rows = require("duckdb", "duckdb"), _for_database(risks)
        name = ".".join('"{}"'.format(part.replace('"', '""')) for part in self.name.split("."))
        try:
            with duckdb.connect(self.url.database, config=dict(self.url.query)) as connection:
                connection.begin()
                connection.register("dynupdate columns", rows.schema.empty_table())
                connection.execute(f'CREATE TABLE IF NOT EXISTS {name} AS FROM "dynupdate columns"')
                found = connection.execute(f"DESCRIBE {name}").fetchall()
                holds = {column.lower(): _DUCKDB_HOLDS.get(kind) for column, kind, *_ in found}
                self._refuse_another(holds, rows.schema, risks)
                connection.execute(f"DELETE FROM {name}")
                connection.register("dynupdate rows", rows)  # as one stream: each view is kept until the commit
                connection.execute(f'INSERT INTO {name} BY NAME FROM "dynupdate rows"')
                connection.commit()
        except duckdb.Error as error:
            raise self._failure(error, reached=True) from None

    def _refuse_another(self, holds: Mapping[str, type | None], wanted: pa.Schema, risks: Risks) -> None:
        """`holds` has the columns of the table that is there. With others than ours, it may be the patients."""
        if holds.keys() != {name.lower() for name in wanted.names}:
            raise InputError(
                f"The table `{self.name}` was left alone, since its columns are not those of these risks "
                f"({', '.join(wanted.names)}). Name another, or drop it if it holds only earlier risks."
            )
        if risks.patients and risks.schema.field("id").type == pa.string() and holds["id"] is not str:
            raise InputError(
                f"The table `{self.name}` was left alone, since these ids are text and its `id` is not, so 007 could "
                "become 7. Make that column text, or name another table."
            )
        for field in wanted:
            if field.type == pa.float64() and holds[field.name.lower()] is not float:
                raise InputError(
                    f"The table `{self.name}` was left alone, since its `{field.name}` is not a floating-point column "
                    "and could round the values. Make it DOUBLE PRECISION, or name another table."
                )

    def _failure(self, error: Any, *, reached: bool) -> InputError | UnavailableError:
        return failure_to_reach(str(error), "--out", reached=reached) or InputError(
            f"The table `{self.name}` could not be written ({type(error).__name__}), and has the rows that it had. "
            "Check that its schema exists, that this user may write there, and that no id is longer than its column "
            f"({_LONGEST_ID} characters, if `predict` made it)."
        )


def _holds(kind: Any) -> type | None:
    """Whether a column of this type keeps any text, or any fraction."""
    if isinstance(kind, sa.Float) or (isinstance(kind, sa.Numeric) and kind.precision is None):
        return float
    return str if isinstance(kind, sa.String) else None


def _column(field: pa.Field) -> sa.Column[Any]:
    kind = sa.Unicode(_LONGEST_ID) if (field.name, field.type) == ("id", pa.string()) else _TYPES[field.type]
    return sa.Column(field.name, kind, primary_key=field.name == KEY, autoincrement=False)


def _for_database(risks: Risks) -> pa.RecordBatchReader:
    """With each row's number, since a table keeps no order; and with NULL for no problem."""
    rows = risks.read(with_version=True)

    def batches() -> Iterator[pa.RecordBatch]:
        done, position = 0, rows.schema.get_field_index("problem")
        for batch in rows:
            problem = pc.if_else(pc.equal(batch["problem"], ""), None, batch["problem"])
            numbers = pa.array(np.arange(done, done + len(batch)) + 1)
            yield batch.set_column(position, "problem", problem).append_column(KEY, numbers)
            done += len(batch)

    return pa.RecordBatchReader.from_batches(rows.schema.append(pa.field(KEY, pa.int64())), batches())


def _insert(connection: sa.Connection, table: sa.Table, rows: pa.RecordBatchReader) -> None:
    for batch in rows:
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            connection.execute(table.insert(), batch.slice(start, _ROWS_AT_ONCE).to_pylist())


def _copy(connection: sa.Connection, table: sa.Table, rows: pa.RecordBatchReader) -> None:
    """PostgreSQL's bulk load."""
    quoting = connection.dialect.identifier_preparer
    target = f"{quoting.format_table(table)} ({', '.join(map(quoting.quote, rows.schema.names))})"
    cursor: Any = connection.connection.cursor()
    with cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv, ENCODING 'UTF8')".replace("%%", "%")) as copy:
        for batch in rows:
            csv.write_csv(batch, text := io.BytesIO(), csv.WriteOptions(include_header=False))
            copy.write(text.getbuffer())
