"""The released dynupdate, installed from this repository's history, and the stores that it makes."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.docs import ROOT
from tests.folder import Folder, Result, attempt, patients

COMMIT = "6c5d54c4d20aa2d5e6192a7051fa9a1b6264edb7"

# Takes a command on each line, so that MLflow is imported once. `attempt` is the release's own.
COMMAND_LOOP = """
import json, sys
sys.path.append(sys.argv[1])
import dynupdate
from project import attempt

print(json.dumps(dynupdate.__file__), flush=True)
for line in sys.stdin:
    print(json.dumps(vars(attempt(*json.loads(line)))), flush=True)
"""


def unpack(folder):
    git = ["git", "-C", ROOT]
    if not shutil.which("git") or subprocess.run([*git, "cat-file", "-e", COMMIT], capture_output=True).returncode:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"commit {COMMIT} is not in this checkout; clone the repository with its whole history")
    subprocess.run([*git, "archive", "--output", folder / "source.zip", COMMIT], check=True)
    shutil.unpack_archive(folder / "source.zip", folder / "source")
    return folder / "source"


@contextlib.contextmanager
def command_line(source, target):
    """Installs the release in `target`, and gives a function like `attempt` that runs it in another process."""
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", target, source], check=True)
    with subprocess.Popen(
        [sys.executable, "-c", COMMAND_LOOP, source / "tests"],
        cwd=target,
        env=os.environ | {"PYTHONPATH": str(target)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        assert Path(json.loads(process.stdout.readline())).samefile(target / "dynupdate" / "__init__.py")

        def attempt_released(*arguments):
            print(json.dumps([str(each) for each in arguments]), file=process.stdin, flush=True)
            return Result(**json.loads(process.stdout.readline()))

        yield attempt_released


class Store(Folder):
    """A project that either code can drive: `cli` is today's, or the release's."""

    def __init__(self, folder, frame, cli=attempt, **tables):
        super().__init__(folder, frame, **tables)
        self.cli, self.sample = cli, folder / "sample.csv"
        frame[::50].to_csv(self.sample, index=False)

    def attempt(self, *arguments):
        return self.cli(*arguments, "--config", self.path)

    def backfill(self, through, *arguments):
        self.do("backfill", "--through", through, *arguments)

    def correct(self, day):
        """Reverses three outcomes in the quarter that starts on `day`."""
        outcome = "status" if "status" in self.frame else "outcome"
        frame = self.frame.copy()
        rows = frame.index[frame.date >= day][:3]
        frame.loc[rows, outcome] = 1 - frame.loc[rows, outcome]
        self.save(frame)


def registry():
    """2020 is the baseline. The release records 2021, and 2022 is left for going on."""
    return patients(periods=11, size=200)


def adaptive_with_subgroups(folder, cli):
    frame = registry()
    # The smallest site has too few events to be shown each quarter, so some of its patients wait in the store.
    frame["hospital"] = np.random.default_rng(1).choice(["North", "South", "Isle"], len(frame), p=[0.5, 0.44, 0.06])
    store = Store(folder, frame, cli, review={"subgroups": ["sex"], "site": "hospital"})
    store.backfill("2021Q4")
    return store


def reviewed(folder, cli):
    store = Store(folder, registry(), cli, update={"promotion": "review"})
    store.backfill("2021Q1")
    store.decide("approve")
    store.backfill("2021Q2")
    store.decide("approve")
    store.decide("rollback")
    store.backfill("2021Q4")
    store.correct("2021-10-01")
    store.backfill("2021Q4", "--redo-from", "2021Q4")
    return store


def published(folder, cli):
    model = {"coefficients": {"Intercept": -5.2, "age": 0.075, "sex[male]": 0.4}}
    store = Store(folder, registry(), cli, model=model, update={"strategy": "intercept-slope"})
    store.backfill("2021Q4")
    return store


def vendor_score(folder, cli):
    frame = registry()
    frame["vendor_risk"] = (100 / (1 + np.exp(0.2 - 0.06 * (frame.age - 60)))).round(1)
    store = Store(folder, frame, cli, model={"formula": None, "score": "vendor_risk", "scale": "percent"})
    store.backfill("2021Q4")
    return store


def follow_up_times(folder, cli):
    frame, rng = registry(), np.random.default_rng(2)
    ends_early = (frame.outcome == 1) | (rng.random(len(frame)) < 0.04)  # by the event, or lost
    frame["days"] = np.where(ends_early, rng.integers(1, 30, len(frame)), rng.integers(31, 90, len(frame)))
    store = Store(folder, frame.rename(columns={"outcome": "status"}), cli, data={"days": "days", "status": "status"})
    store.backfill("2021Q4")
    return store


STORES = {make.__name__: make for make in (adaptive_with_subgroups, reviewed, published, vendor_score, follow_up_times)}
