import sqlite3

import numpy as np
import pandas as pd
import pytest

import dynupdate
from tests.export.cases import assert_equal
from tests.export.engines import run_query
from tests.folder import Folder, patients


@pytest.mark.slow
def test_a_registered_version_runs_in_a_database_as_in_predict(tmp_path):
    frame, random = patients(periods=6), np.random.default_rng(0)
    frame["hospital"] = np.where(random.random(len(frame)) < 0.3 + 0.4 * frame.outcome, "North", "South")
    frame.loc[random.random(len(frame)) < 0.1 + 0.2 * frame.outcome, "age"] = np.nan
    model = {"formula": "rcs(age, 3) + sex", "site": "hospital"}
    folder = Folder(tmp_path, frame, model=model, **{"data.columns.age": {"fill": "learn"}})
    folder.do("backfill")
    version = folder.aliases()["champion"]
    assert folder.equation().sites.offsets and "is_missing(age)" in folder.equation().named

    folder.do("export", "--out", out := tmp_path / "model.sql", "--dialect", "sqlite", "--table", "ward list")
    frame.loc[0, "age"] = 300
    frame.to_sql("ward list", connection := sqlite3.connect(":memory:"), index=False)
    assert out.read_text().startswith(f'-- Version {version} of "risk"')
    assert_equal(
        run_query(connection, out.read_text()), dynupdate.Project(folder.path).predict(frame).drop(columns="id")
    )

    folder.do("export", "--out", tmp_path / "table.csv")
    assert pd.read_csv(tmp_path / "table.csv").term[0] == "Intercept"
    assert folder.attempt("export", "--dialect", "sqlite").code == 2
