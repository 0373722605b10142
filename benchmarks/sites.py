"""The accuracy and the speed of site offsets.

    DYNUPDATE_SHARED=FOLDER python benchmarks/sites.py [simulated] [public] [speed] [scale] [--seeds 10]

`simulated` is the folder's site_scenarios.py at a one-year delay, scored by the mean squared distance from the true
risk. `public` is two real cohorts, scored by Brier score. `speed` needs R with lme4.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tracemalloc
from importlib import import_module
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

import dynupdate
from dynupdate.config import Config
from dynupdate.stats.logistic import expit
from dynupdate.study.backtest import prepare
from dynupdate.study.results import Study
from dynupdate.update.strategies import updater_for

ARMS = {"partly pooled": "adaptive", "separate": "adaptive (separate)", "pooled": "adaptive (pooled)"}
PUBLIC = {"ist.toml": "country", "censored/dialysis.toml": "centre"}
TIMED_QUARTERS = [1, 12, 24]  # glmer is timed at these, and its time at the others is interpolated
GLMER = """rows <- read.csv(commandArgs(TRUE)[1])
for (last in c(%s)) cat(system.time(lme4::glmer(
  outcome ~ x0 + x1 + x2 + x3 + x4 + (1 | site), rows[rows$quarter <= last, ], binomial))[["user.self"]], "")"""


def config_for(formula: str) -> Config:
    data = {"source": "-", "id": "id", "horizon": "1 year", "followed_until": "2016-12-31"}
    model = {"formula": formula, "baseline_until": "2009Q4", "site": "site"}
    return Config.model_validate({"name": "sites", "path": Path("dynupdate.toml"), "data": data, "model": model})


def study_of(config: Config, frame: pd.DataFrame | None = None) -> Study:
    return dynupdate.compare(config, frame, strategies=["adaptive"], intervals=[1], workers=1)


def simulated(shared: Path, seeds: range) -> pd.DataFrame:
    """Errors are averaged over the seeds, then given as a share of the pooled model's."""
    sys.path.insert(0, str(shared))
    scenarios: Any = import_module("site_scenarios")
    errors = []
    for scenario, sites in [*((name, 40) for name in scenarios.SCENARIOS), ("alike", 120)]:
        scenarios.SITES = sites
        for seed in seeds:
            frame = scenarios.registry(scenario, seed)
            study, truth = study_of(config_for(scenarios.FORMULA), frame), frame.set_index("id")["true_risk"]
            found = {name: ((study.predictions(arm) - truth) ** 2).mean() for name, arm in ARMS.items()}
            errors.append({"scenario": f"{scenario}, {sites} sites", **found})
    means = pd.DataFrame(errors).groupby("scenario", sort=False).mean()
    return means.div(means["pooled"], axis=0)


def public(shared: Path) -> pd.DataFrame:
    briers = {}
    for file, site in PUBLIC.items():
        config = dynupdate.load_config(shared / "data" / file)
        tables = config.model_dump(exclude_unset=True)
        tables["model"]["site"] = site
        summary = study_of(Config.model_validate(tables | {"path": config.path})).summary.set_index("strategy")
        briers[f"{config.name} by {site}"] = {name: summary["brier"][arm] for name, arm in ARMS.items()}
    table = pd.DataFrame(briers).T
    return table.assign(share=table["partly pooled"] / table["pooled"])


def registry(sites: int) -> pd.DataFrame:
    """A year of baseline and 24 quarters, with 8 patients a site in each."""
    rng, patients = np.random.default_rng(sites), 28 * 8 * sites
    x, site, quarter = rng.normal(size=(patients, 5)), rng.integers(0, sites, patients), np.arange(patients) % 28
    risks = expit(-1.7 + 0.4 * x.sum(axis=1) + rng.normal(0, 0.35, sites)[site])
    return (
        pd.DataFrame(x)
        .add_prefix("x")
        .assign(
            id=np.arange(patients),
            date=pd.period_range("2009Q1", periods=28, freq="Q").end_time.normalize()[quarter],
            quarter=quarter - 3,
            site=site,
            outcome=(rng.random(patients) < risks).astype(int),
        )
    )


def seconds_for_a_history(frame: pd.DataFrame) -> float:
    """From the rows to the last model: reading, the baseline and 24 updates of equation and offsets."""
    config, start = config_for("x0 + x1 + x2 + x3 + x4"), process_time()
    prepare(config, frame)[0].replay([(updater_for(config), config.update)])
    return process_time() - start


def speed() -> pd.Series:
    frame = registry(500)
    ours = seconds_for_a_history(frame)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(rows := Path(folder, "rows.csv"), index=False)
        script = GLMER % ", ".join(map(str, TIMED_QUARTERS))
        timed = subprocess.run(["Rscript", "-e", script, rows], capture_output=True, text=True, check=True).stdout
    theirs = np.interp(np.arange(1, 25), TIMED_QUARTERS, list(map(float, timed.split()))).sum()
    return pd.Series({"dynupdate, seconds": ours, "glmer, seconds": theirs, "times as fast": theirs / ours})


def scale() -> pd.DataFrame:
    rows = {}
    for sites in (500, 1000, 2000, 5000):
        frame = registry(sites)
        seconds = seconds_for_a_history(frame)
        tracemalloc.start()
        seconds_for_a_history(frame)
        rows[f"{sites} sites"] = {"seconds": seconds, "peak MB": tracemalloc.get_traced_memory()[1] / 1e6}
        tracemalloc.stop()
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["simulated", "public", "speed", "scale"])
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    parts = {
        "simulated": lambda: simulated(Path(os.environ["DYNUPDATE_SHARED"]), range(arguments.seeds)),
        "public": lambda: public(Path(os.environ["DYNUPDATE_SHARED"])),
        "speed": speed,
        "scale": scale,
    }
    for part in arguments.parts:
        print(f"\n{part}\n{parts[part]().round(4).to_string()}", flush=True)


if __name__ == "__main__":
    main()
