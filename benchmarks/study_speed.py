"""`compare --as-published --no-report` against the same study in R, each timed as a whole process.

    DYNUPDATE_SHARED=FOLDER python benchmarks/study_speed.py [--repeats 3] [--case ist]...

It needs Rscript with pROC. A time counts only if the two sets of Brier scores agree.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from dynupdate import load_config
from dynupdate.data.simulate import simulate_registry
from dynupdate.study.registry_files import write_registry

LARGE = "400000-rows"
TARGETS = {"ist": 2.5, "colon": 2.5, LARGE: 10}  # times as fast as R


def measure(shared: Path, cases: list[str] | None = None, repeats: int = 3) -> list[dict]:
    """For each case the best of `repeats` runs; R runs only once on the large case."""
    found = []
    for case in cases or TARGETS:
        with tempfile.TemporaryDirectory() as name:
            folder, path = Path(name), shared / "data" / f"{case}.toml"
            if case == LARGE:
                path = write_registry(simulate_registry(volume=13_220).drop(columns="true_risk"), folder)[1]
            ours = [sys.executable, "-m", "dynupdate", "compare", "--as-published", "--no-report"]
            seconds, peak = min(_run([*ours, "--config", path, "--out", folder]) for _ in range(repeats))
            config, through = load_config(path), pd.read_csv(folder / "periods.csv")["period"].iloc[-1]
            theirs = ["Rscript", shared / "reference" / "study.R", config.folder / config.data.source]
            theirs += [" ".join(config.model.formula.split()), config.model.baseline_until, through, "0", folder / "r"]
            r_seconds, r_peak = min(_run(theirs) for _ in range(1 if case == LARGE else repeats))
            _check_agreement(pd.read_csv(folder / "summary.csv"), pd.read_csv(folder / "r-summary.csv"))
        times = {"seconds": seconds, "r_seconds": r_seconds, "speedup": r_seconds / seconds, "target": TARGETS[case]}
        found.append({"case": case} | times | {"peak_mb": peak / 1e6, "r_peak_mb": r_peak / 1e6})
    return found


def _run(command: list) -> tuple[float, int]:
    """Seconds, and the most memory that the process and its children were seen to hold."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.025)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak


def _check_agreement(ours: pd.DataFrame, theirs: pd.DataFrame) -> None:
    both = theirs.merge(ours, "left", on=["strategy", "interval", "window"], suffixes=("_r", ""))
    allowed = (0.01 * both["brier_r"]).where(both["degenerate"], 1e-6)
    if not ((both["brier"] - both["brier_r"]).abs() <= allowed).all():
        raise SystemExit("The Brier scores differ from R's, so the times mean nothing.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--case", action="append", choices=TARGETS)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if not (shared := os.environ.get("DYNUPDATE_SHARED")):
        parser.error("set DYNUPDATE_SHARED to the folder with the public cohorts and R's study")
    print(pd.DataFrame(measure(Path(shared), arguments.case, arguments.repeats)).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
