"""With `check_history = false`, old periods are not read at all."""

from unittest import mock

import pandas as pd

from dynupdate.data.extract import _Reading
from tests.extracts import Registry
from tests.folder import patients

FRAME = patients()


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
