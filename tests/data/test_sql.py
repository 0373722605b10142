"""Queries on real SQLite, DuckDB, PostgreSQL and MariaDB. For SQL Server and Oracle, only the statement sent."""

import gc
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from unittest import mock

import duckdb
import pandas as pd
import pytest
import sqlalchemy as sa

from dynupdate.errors import UnavailableError
from tests import servers
from tests.data.test_skipping_history import assert_skips
from tests.extracts import OUTCOME, Registry
from tests.folder import patients

FRAME = patients()
ALL = "SELECT * FROM registry"
# Each patient was first entered without the event. The stored order is the reverse of the edits'.
EDITS = pd.concat([FRAME.assign(edit=2), FRAME.assign(edit=1, outcome=0)])
on_server = partial(pytest.param, marks=pytest.mark.slow)


@dataclass
class Database:
    kind: str
    url: str


def fill(url):
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    for name, rows in {"registry": FRAME, "edits": EDITS}.items():
        rows.to_sql(name, engine, index=False, dtype={"date": sa.Date, "age": sa.Numeric(5, 1)})
    return url


def fill_duckdb(path):
    with duckdb.connect(path) as connection:
        for name, rows in {"registry": FRAME, "edits": EDITS}.items():
            connection.from_df(rows).select("* REPLACE (date::DATE AS date, age::DECIMAL(5, 1) AS age)").create(name)
    return f"duckdb:///{path}"


@pytest.fixture(scope="module")
def mariadb():
    with servers.mariadb() as url:
        yield fill(url)


@pytest.fixture(scope="module", params=["sqlite", "duckdb", on_server("postgres"), on_server("mariadb")])
def database(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("database") / "a b.db"
    urls = {
        "sqlite": lambda: fill(f"sqlite:///{path}"),
        "duckdb": lambda: fill_duckdb(path),
        "postgres": lambda: fill(request.getfixturevalue("postgres")()),
        "mariadb": lambda: request.getfixturevalue("mariadb"),
    }
    yield Database(request.param, urls[request.param]())
    gc.collect()  # a caught error holds its unread query, which should end before the server does


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return Registry(tmp_path_factory.mktemp("clean")).read().tallies


def asking(folder, source, query=ALL, **data):
    return Registry(folder, data={"source": source, "query": query} | data)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM registry; -- the registry's own note",
        "/* first */ SELECT * FROM registry ;; /* last; */\n",
        "WITH kept AS (SELECT * FROM registry) SELECT * FROM kept ORDER BY age DESC -- oldest first",
        "SELECT * FROM registry WHERE id LIKE 'P%' AND sex NOT IN (':name', '%s', '?') AND sex <> ';-- x'",
        "SELECT id AS ID, date AS DATE, age AS AGE, sex AS SEX, outcome AS OUTCOME, 1 AS x, 2 AS x FROM registry",
    ],
)
def test_a_query_gives_what_the_file_gives(database, clean, tmp_path, query):
    assert asking(tmp_path, database.url, query).read().tallies == clean


@pytest.mark.parametrize(("order", "events"), [("edit", FRAME.outcome.sum()), ("edit DESC", 0)])
def test_the_last_duplicate_is_the_last_in_the_order_asked_for(database, tmp_path, order, events):
    registry = asking(tmp_path, database.url, f"SELECT * FROM edits ORDER BY {order}", duplicates="last")
    assert registry.rows()[OUTCOME].sum() == events


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM edits -- ORDER BY edit",
        "SELECT * FROM (SELECT * FROM edits ORDER BY abs(edit)) AS sorted WHERE sex <> 'order by x'",
        "SELECT *, row_number() OVER (ORDER BY edit) AS n FROM edits",
        'SELECT * FROM edits ORDER BY edits."ID" DESC;',
    ],
)
def test_the_database_is_not_left_to_choose_among_duplicates(tmp_path, query):
    fill(url := f"sqlite:///{tmp_path}/a.db")
    assert "End it with ORDER BY" in asking(tmp_path, url, query, duplicates="last").refusal()


@pytest.mark.parametrize(
    "query",
    ["DELETE FROM registry RETURNING *", "DROP TABLE registry", f"{ALL}; COMMIT; DELETE FROM registry; COMMIT"],
)
def test_nothing_is_changed(database, clean, tmp_path, query):
    assert "`query`" in asking(tmp_path, database.url, query).refusal()
    assert asking(tmp_path, database.url).read().tallies == clean


@pytest.mark.parametrize(
    ("query", "named"),
    [("SELECT id, agee FROM registry", "agee"), ("SELECT * FROM regsitry", "regsitry"), ("SELEC 1", "SELEC")],
)
def test_a_mistyped_name_is_named(database, tmp_path, query, named):
    assert named in asking(tmp_path, database.url, query).refusal()


def test_a_query_without_rows_or_without_a_column(database, tmp_path):
    assert "no rows" in asking(tmp_path, database.url, f"{ALL} WHERE age < 0").refusal()
    assert "no column `sex`" in asking(tmp_path, database.url, "SELECT id, date, age, outcome FROM registry").refusal()


def test_a_cell_that_the_database_chokes_on_is_not_quoted(database, tmp_path):
    choke = {"sqlite": "json_extract('{}', id)", "mariadb": "ExtractValue('<a/>', CONCAT('$', id))"}
    query = f"SELECT registry.*, {choke.get(database.kind, 'CAST(id AS integer)')} AS x FROM registry"
    refusal = asking(tmp_path, database.url, query).refusal()
    assert "`query` failed" in refusal and "P0000" not in refusal


def test_old_rows_are_fetched_and_then_skipped(database, tmp_path):
    assert_skips(asking(tmp_path, database.url), len(FRAME))


@pytest.mark.slow
@pytest.mark.parametrize("database", ["postgres", "mariadb"], indirect=True)
def test_the_password_comes_from_the_environment(database, clean, tmp_path, monkeypatch):
    password = sa.make_url(database.url).password
    registry = asking(tmp_path, database.url.replace(password, "${REGISTRY_PASSWORD}"))
    assert "variable REGISTRY_PASSWORD" in registry.refusal()
    monkeypatch.setenv("REGISTRY_PASSWORD", "wr@ng/secret")
    assert "refused the login" in registry.refusal() and "secret" not in registry.refusal()
    monkeypatch.setenv("REGISTRY_PASSWORD", password)
    assert registry.read().tallies == clean


@pytest.mark.slow
def test_mariadbs_bit_is_a_number(mariadb, clean, tmp_path):
    with sa.create_engine(mariadb, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql(f"CREATE TABLE flags {ALL}")
        connection.exec_driver_sql("ALTER TABLE flags MODIFY outcome BIT(1)")
    assert asking(tmp_path, mariadb, "SELECT * FROM flags").read().tallies == clean


@pytest.mark.parametrize("source", ["a.db", "sqlite:///a.db", "a.duckdb", "duckdb:///a.duckdb"])
def test_a_database_file_is_relative_to_the_config_and_is_never_created(clean, tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    registry = asking(tmp_path / "project", source)
    assert "no database file" in registry.refusal()
    assert not list(tmp_path.rglob("a.*"))
    fill_duckdb(registry.folder / "a.duckdb"), fill(f"sqlite:///{registry.folder}/a.db")
    assert registry.read().tallies == clean


@pytest.mark.parametrize("source", ["a.db", "a.duckdb"])
def test_a_file_that_is_no_database(tmp_path, source):
    (tmp_path / source).write_text("id,date\n" * 1000)
    assert "`query` failed" in asking(tmp_path, source).refusal()


@pytest.mark.parametrize("scheme", ["postgresql", "mariadb+pymysql"])
def test_a_database_that_is_down_may_be_retried(tmp_path, scheme):
    registry = asking(tmp_path, f"{scheme}://me:hunter2@127.0.0.1:{servers.free_port()}/registry")
    with pytest.raises(UnavailableError) as caught:
        registry.read()
    assert "hunter2" not in f"{caught.value} {registry.config!r}"


@pytest.mark.parametrize("source", ["mssql+pyodbc://me@registry", "oracle+oracledb://me@127.0.0.1/registry"])
def test_sql_server_and_oracle_are_sent_the_users_own_statement(clean, tmp_path, source):
    """SQLAlchemy's real dialect, over a stand-in for the driver that records statements and has SQLite answer them.

    SQL Server allows neither WITH nor a bare ORDER BY in a subquery. Oracle gives names in upper case, and its driver
    takes no closing semicolon.
    """
    query = "WITH r AS (SELECT id ID, date DATE, age AGE, sex SEX, outcome OUTCOME FROM registry)\n"
    query += "SELECT * FROM r WHERE ID LIKE 'P%' ORDER BY AGE"
    fill(f"sqlite:///{tmp_path}/a.db")
    driver = mock.MagicMock(version="5.0.0", __version__="5.0.0", paramstyle="named", Error=sqlite3.Error)
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        sent = []
        connection.set_trace_callback(sent.append)
        driver.connect.return_value = spy = mock.Mock(wraps=connection)
        with mock.patch.object(sa, "create_engine", partial(sa.create_engine, module=driver, _initialize=False)):
            assert asking(tmp_path, source, f"{query}; -- note").read().tallies == clean
    assert sent == [query]
    spy.commit.assert_not_called()


@pytest.mark.parametrize("query", [ALL, "SELECT id, date FROM registry"])
def test_no_lock_outlasts_the_reading(tmp_path, query):
    registry = asking(tmp_path, fill(f"sqlite:///{tmp_path}/a.db"), query)
    registry.attempt("check")
    with closing(sqlite3.connect(tmp_path / "a.db", timeout=0)) as connection:
        assert connection.execute("BEGIN EXCLUSIVE").connection.in_transaction
