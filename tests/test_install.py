"""The package as users get it, installed outside the checkout."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, capture_output=True)
    return next(folder.glob("*.whl")), next(folder.glob("*.tar.gz"))


def test_the_distributions_hold_the_package_and_no_store(built):
    with zipfile.ZipFile(built[0]) as wheel, tarfile.open(built[1]) as source:
        assert {name.split("/")[0] for name in wheel.namelist() if ".dist-info" not in name} == {"dynupdate"}
        assert [name for name in source.getnames() if name.endswith((".db", ".csv"))] == []


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_fresh_install_runs_the_demo_twice_from_an_empty_folder(built, tmp_path, origin):
    """DYNUPDATE_PYTHON names another interpreter to try it on."""
    if origin == "git" and not ((ROOT / ".git").exists() and shutil.which("git")):
        pytest.skip("this is not a git checkout")
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    environment["PREFECT_HOME"] = str(tmp_path / "prefect")
    programs, empty = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin"), tmp_path / "empty"
    empty.mkdir()

    def run(*command):
        done = subprocess.run(command, cwd=empty, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(os.environ.get("DYNUPDATE_PYTHON", sys.executable), "-m", "venv", programs.parent)
    run(programs / "pip", "install", built[0] if origin == "wheel" else f"git+{ROOT.as_uri()}")
    first = run(programs / "dynupdate", "demo")
    history = run(programs / "dynupdate", "history", "--json")
    assert "2015Q4" in first and "a gain of" in first and "dynupdate ui" in first
    assert run(programs / "dynupdate", "demo") == first
    assert run(programs / "dynupdate", "history", "--json") == history
    shutil.rmtree(programs.parent)
