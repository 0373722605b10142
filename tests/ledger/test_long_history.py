from unittest import mock

import pytest
from sqlalchemy import Engine, event

from dynupdate.ledger.store import Store, every
from tests.folder import Folder, patients


def work_of(project, month):
    """Database statements and documents read by a run of one period. Unlike seconds, these can be tested."""
    statements = []

    def count(*_):
        statements.append(None)

    event.listen(Engine, "before_cursor_execute", count)
    with mock.patch.object(Store, "download", autospec=True, side_effect=Store.download) as download:
        project.do("backfill", "--through", month)
    event.remove(Engine, "before_cursor_execute", count)
    return len(statements), download.call_count


@pytest.mark.slow
def test_1200_periods_read_whole_and_the_last_takes_the_work_of_an_early_one(tmp_path):
    frame = patients(periods=1212, size=40, freq="M", start="1920-01-01")
    project = Folder(tmp_path, frame, model={"baseline_until": "1920-12"}, update={"period": "month"})
    project.do("backfill", "--through", "1921-04")
    early = work_of(project, "1921-05")
    project.do("backfill", "--through", "2020-11")
    late = work_of(project, "2020-12")
    rows = project.history()
    assert len(rows) == len({row["period"] for row in rows}) == 1200
    versions = every(project.client.search_model_versions, "name = 'risk'", max_results=500)
    assert sorted(int(each.version) for each in versions) == list(range(1, rows[-1]["version"] + 1))
    assert late[0] <= 1.2 * early[0] and late[1] <= early[1]
