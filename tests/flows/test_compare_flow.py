"""Against a real Prefect server, on loopback."""

import subprocess
import sys

import pandas as pd
import pytest

from dynupdate import compare, load_config
from tests import servers
from tests.folder import Folder

SCRIPT = """
import sys
from unittest import mock
from dynupdate.flows import compare_flow

arm = {"strategies": ["refit"], "intervals": [2], "windows": [3]}
compare_flow(sys.argv[1], "results", as_published=True, through="2021Q3", report=False, **arm)
with mock.patch("dynupdate.study.compare.prepare", side_effect=ValueError("patient P" + "000123")):
    assert compare_flow(sys.argv[1], return_state=True).is_failed()
"""


@pytest.mark.slow
def test_the_flow_writes_the_study_and_gives_prefect_no_patient(tmp_path):
    project = Folder(tmp_path / "project")
    with servers.prefect_server(tmp_path / "prefect") as environment:
        subprocess.run([sys.executable, "-c", SCRIPT, project.path], env=environment, cwd=tmp_path, check=True)
    arm = {"strategies": ["refit"], "intervals": [2], "windows": [3]}
    study = compare(load_config(project.path), as_published=True, through="2021Q3", **arm)
    pd.testing.assert_frame_equal(pd.read_csv(project.folder / "results" / "summary.csv"), study.summary)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "prefect").rglob("*") if path.is_file())
    assert study.recommendation.headline.encode() in stored
    assert b"Unexpected ValueError" in stored
    assert b"P000" not in stored
