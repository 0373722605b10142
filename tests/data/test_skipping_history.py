"""With `check_history = false`, old periods are not read at all."""

import sqlite3
from contextlib import closing
from unittest import mock

import pandas as pd
import pytest
import sqlalchemy as sa

from dynupdate.data.extract import _Reading
from dynupdate.errors import UnavailableError
from tests.extracts import Registry
from tests.folder import patients
from tests.servers import free_port

FRAME = patients()
QUERY = "SELECT * FROM registry;"


def assert_skips(registry, rows_read=300):
    whole = registry.read(since=206)
    registry.configure(data={"check_history": False})
    with mock.patch.object(_Reading, "_take", autospec=True, side_effect=_Reading._take) as take:
        recent = registry.read(since=206)
    assert sum(len(call.args[1].rows) for call in take.call_args_list) == rows_read
    assert len(whole.tallies) == 8
    assert recent.tallies == {period: whole.tallies[period] for period in (206, 207)}
    assert (recent.newest, recent.followed) == (whole.newest, whole.followed)
    pd.testing.assert_frame_equal(recent.cohorts[207].columns, whole.cohorts[207].columns)
    nothing_new = registry.read(since=210)
    assert (nothing_new.newest, nothing_new.cohorts) == (whole.newest, {})


def test_parquet(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet", row_group_size=200)
    assert_skips(Registry(tmp_path, data={"source": "a.parquet"}), 400)


def test_files_named_by_period(tmp_path):
    for period, rows in FRAME.groupby(FRAME.date.dt.to_period("Q")):
        rows.to_csv(tmp_path / f"drop_{period}.csv")
    assert_skips(Registry(tmp_path, data={"source": "drop_{period}.csv"}))


@pytest.mark.parametrize(("pattern", "rows_read"), [("%Y-%m-%d", 300), ("%d/%m/%Y", 1200)])
def test_sqlite(tmp_path, pattern, rows_read):
    with closing(sqlite3.connect(tmp_path / "a b.db")) as connection:
        FRAME.assign(date=FRAME.date.dt.strftime(pattern)).to_sql("registry", connection)
    assert_skips(Registry(tmp_path, data={"source": "sqlite:///a b.db", "query": QUERY}), rows_read)


def test_sqlite_faults(tmp_path):
    registry = Registry(tmp_path, data={"source": "a.db", "query": QUERY})
    assert "no database file" in registry.refusal()
    assert not (tmp_path / "a.db").exists()
    (tmp_path / "a.db").touch()
    assert "no such table: registry" in registry.refusal()


def test_a_database_that_is_down_may_be_retried(tmp_path):
    source = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/registry"
    registry = Registry(tmp_path, data={"source": source, "query": QUERY})
    with pytest.raises(UnavailableError) as caught:
        registry.read()
    assert "hunter2" not in f"{caught.value} {registry.config!r}"


@pytest.mark.slow
def test_postgresql(tmp_path, postgres, monkeypatch):
    url = sa.make_url(postgres())
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    FRAME.rename(columns=str.title).to_sql("registry", engine, dtype={"Date": sa.Date, "Age": sa.Numeric(5, 1)})
    source = f"postgresql://{url.username}:${{REGISTRY_PASSWORD}}@{url.host}:{url.port}/{url.database}"
    clean = Registry(tmp_path).read().tallies
    registry = Registry(
        tmp_path, data={"source": source, "query": "SELECT *, 1::int AS one FROM registry WHERE \"Id\" LIKE 'P%'"}
    )
    assert "variable REGISTRY_PASSWORD" in registry.refusal()
    monkeypatch.setenv("REGISTRY_PASSWORD", "wr@ng/secret")
    assert "refused the login" in registry.refusal()
    assert "secret" not in registry.refusal()
    monkeypatch.setenv("REGISTRY_PASSWORD", url.password)
    assert registry.read().tallies == clean
    assert_skips(registry)
    registry.configure(data={"query": 'SELECT "Id"::int AS id, "Date", "RunResult", "Age", "Sex" FROM registry'})
    assert "`query` failed" in registry.refusal()
    assert "P0000" not in registry.refusal()
