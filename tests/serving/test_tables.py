"""Table to table, in real databases: all or nothing, and harmless twice."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import duckdb
import pandas as pd
import pytest
import sqlalchemy as sa

from dynupdate import InputError, Project
from dynupdate.errors import UnavailableError
from dynupdate.serving import risk_tables
from tests import servers
from tests.folder import patients

NEW = patients(periods=2, size=150, seed=5)[["id", "age", "sex"]]
NEW.loc[:2, "id"] = ["007", 'é "x", \\N\n%s', "'); DROP TABLE risks; --"]
NEW.loc[3, "age"] = None


class Database:
    def __init__(self, url):
        self.url = url
        if url.startswith("duckdb"):
            with duckdb.connect(url.removeprefix("duckdb:///")) as connection:
                connection.from_df(NEW).create("waiting")
        else:
            NEW.to_sql("waiting", sa.create_engine(url, poolclass=sa.NullPool), index=False, if_exists="replace")

    def read(self, query):
        if self.url.startswith("duckdb"):
            with duckdb.connect(self.url.removeprefix("duckdb:///")) as connection:
                return connection.sql(query).df()
        return pd.read_sql(query, sa.create_engine(self.url, poolclass=sa.NullPool))


@pytest.fixture(scope="module")
def project(registry):
    return Project(registry.path)


SERVERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mariadb")]


@pytest.fixture(scope="module", params=["sqlite", "duckdb", *SERVERS])
def database(request, tmp_path_factory):
    if request.param == "mariadb":
        with servers.mariadb() as url:
            yield Database(url)
    elif request.param == "postgres":
        yield Database(request.getfixturevalue("postgres")())
    else:
        yield Database(f"{request.param}:///{tmp_path_factory.mktemp('database') / 'ward'}")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("dynupdate.data.sources.sql._FETCH", 100)
    monkeypatch.setattr("dynupdate.serving.predict._IN_MEMORY", 1000)


def test_a_table_gets_what_predict_gives_however_often(registry, project, database):
    for _ in range(2):
        registry.do("predict", database.url, "--query", "SELECT * FROM waiting", "--table", "risks", "--details")
    found, expected = database.read("SELECT * FROM risks ORDER BY input_row"), project.predict(NEW, details=True)
    assert found.pop("input_row").tolist() == list(range(1, 301)) and found.problem.notna().sum() == 1
    pd.testing.assert_frame_equal(found.fillna({"problem": ""}), expected, check_dtype=False, rtol=1e-12)


def test_a_failure_half_way_keeps_the_rows_that_were_there(project, database, monkeypatch):
    project.write_risks(NEW[:5], out=database.url, table="kept", version=1)
    whole = risk_tables._for_database

    def cut_short(risks):
        rows = whole(risks)

        def batches():
            yield next(rows)
            raise KeyboardInterrupt

        return type(rows).from_batches(rows.schema, batches())

    monkeypatch.setattr(risk_tables, "_for_database", cut_short)
    with pytest.raises((KeyboardInterrupt, InputError)):  # DuckDB reports it as its own failure
        project.write_risks(database.url, query="SELECT * FROM waiting", table="kept")
    assert database.read("SELECT version FROM kept").version.tolist() == [1] * 5


def test_another_table_is_left_alone(project, database):
    with pytest.raises(InputError, match="`waiting` was left alone"):
        project.write_risks(NEW, out=database.url, table="waiting")
    assert len(database.read("SELECT age FROM waiting")) == 300


def test_text_ids_never_go_into_a_column_of_numbers(project, database):
    project.write_risks(NEW[:5].assign(id=range(5)), out=database.url, table="numbered")
    with pytest.raises(InputError, match="007 could become 7"):
        project.write_risks(NEW[:1], out=database.url, table="numbered")
    assert database.read("SELECT id FROM numbered ORDER BY id").id.tolist() == [0, 1, 2, 3, 4]
    project.write_risks(NEW[:0], out=database.url, table="numbered")
    assert database.read("SELECT id FROM numbered").empty


def test_a_table_gets_no_invented_id(project, database):
    project.write_risks(database.url, query="SELECT age, sex FROM waiting", table="nameless")
    found = database.read("SELECT id, input_row FROM nameless")
    assert found.id.isna().all() and found.input_row.nunique() == 300


@pytest.mark.parametrize("kind", ["INTEGER", "DECIMAL(3, 2)"])
def test_a_column_that_would_round_the_risks_is_refused(project, database, kind):
    name = f"rounding_{kind[:3].lower()}"
    create = f"CREATE TABLE {name} (id TEXT, risk {kind}, problem TEXT, version INTEGER, input_row INTEGER)"
    if database.url.startswith("duckdb"):
        with duckdb.connect(database.url.removeprefix("duckdb:///")) as connection:
            connection.execute(create)
    else:
        with sa.create_engine(database.url, poolclass=sa.NullPool).begin() as connection:
            connection.exec_driver_sql(create)
    with pytest.raises(InputError, match="could round"):
        project.write_risks(NEW[:5], out=database.url, table=name)


def test_a_refusal_by_the_database_quotes_no_id(project, database):
    table = "nowhere.risks" if database.url.startswith(("sqlite", "duckdb")) else "short"
    with pytest.raises(InputError, match="could not be written") as refusal:
        project.write_risks(NEW[5:9].assign(id="P000" * 70), out=database.url, table=table)
    assert "P000" not in str(refusal.value)


@pytest.mark.slow
def test_two_runs_at_once_do_not_both_add_their_rows(project, postgres, monkeypatch):
    database, both, copy = Database(postgres()), Barrier(2), risk_tables._copy
    project.write_risks(NEW[:0], out=database.url, table="public.Risks 100%")
    monkeypatch.setattr(risk_tables, "_copy", lambda *arguments: (both.wait(20), copy(*arguments)))

    def run(_):
        with suppress(InputError):
            return project.write_risks(NEW, out=database.url, table="public.Risks 100%")["patients"]

    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(run, range(2))) == {300, None}
    assert len(database.read(sa.text('SELECT * FROM "Risks 100%"'))) == 300


def test_a_database_that_is_down_may_be_retried_and_its_password_is_not_shown(project):
    with pytest.raises(UnavailableError) as failure:
        project.write_risks(NEW, out=f"postgresql://me:hunter2@127.0.0.1:{servers.free_port()}/x", table="risks")
    assert "hunter2" not in str(failure.value)


def test_a_pattern_goes_to_parquet_and_a_late_fault_keeps_the_old_file(registry, project, tmp_path):
    NEW[:100].assign(id=range(100)).to_parquet(tmp_path / "drop1.parquet")
    NEW[100:].to_parquet(tmp_path / "drop2.parquet")
    command = ["predict", tmp_path / "drop*.parquet", "--out", out := tmp_path / "risks.parquet"]
    registry.do(*command)
    found = pd.read_parquet(out)
    assert found.id.tolist() == [*map(str, range(100)), *NEW.id[100:]] and set(found.version) == {2}
    assert found.risk.equals(project.predict(NEW).risk)
    NEW.drop(columns="age").to_parquet(tmp_path / "drop3.parquet")
    assert "drop3.parquet has no column `age`" in registry.attempt(*command).err
    assert pd.read_parquet(out).equals(found)
    assert "among them" in registry.attempt(*command[:3], tmp_path / "drop4.parquet").err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--table", "risks"], "--table needs a database"),
        (["--table", "risks", "--out", "sqlite:///:memory:"], "would be lost"),
        (["--table", "risks", "--out", "duckdb:///:memory:"], "would be lost"),
        (["--out", "postgresql://me:hunter2@127.0.0.1/x"], "table with --table"),
        (["postgresql://me:hunter2@127.0.0.1/x"], "--query"),
    ],
)
def test_half_a_request_is_refused(registry, arguments, said):
    result = registry.attempt("predict", *arguments)
    assert result.code == 2 and said in result.err and "hunter2" not in result.err
