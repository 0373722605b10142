"""What early learning gains: the adaptive updater's error with it, as a share of its error from matured periods alone.

    DYNUPDATE_SHARED=FOLDER python benchmarks/follow_up.py [lung] [held-out] [public] [--seeds 10] [--first-seed 0]

`lung` is the folder's follow_up_scenarios.py and `held-out` is timed_scenarios.py; both are simulated, and scored by
excess Brier score. `public` is the folder's cohorts, scored by Brier score. All run through `dynupdate.compare`.
"""

import argparse
import os
import runpy
import sys
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dynupdate
from dynupdate.config import Config
from dynupdate.study.results import Study

PUBLIC = {
    "aids2": ["1 year", "3 years"],
    "cardiacsurgery": ["30 days"],
    "colon": ["1 year", "3 years"],
    "ist": ["6 months"],
    "censored/dialysis": ["1 year"],
}
Tables = dict[str, Any]


def without_and_with(tables: Tables, frame: pd.DataFrame, period: str = "quarter") -> list[Study]:
    configs = (
        Config.model_validate(
            {
                "name": "benchmark",
                "path": Path("dynupdate.toml"),
                **tables,
                "update": {"early": early, "period": period},
            }
        )
        for early in (False, True)
    )
    return [dynupdate.compare(config, frame, strategies=["adaptive"], intervals=[1], workers=1) for config in configs]


def excess_briers(frame: pd.DataFrame, formula: str, period: str = "quarter", **data: Any) -> np.ndarray:
    until = (frame["date"].max() + pd.DateOffset(years=6)).date()
    data = {"source": "-", "id": "id", "date": "date", "days": "days", "followed_until": until, **data}
    studies = without_and_with({"data": data, "model": {"formula": formula, "baseline_until": "2009"}}, frame, period)
    truth = frame.set_index("id")["true_risk"]
    return np.array([((study.predictions("adaptive") - truth).dropna() ** 2).mean() for study in studies])


def share(errors: list[np.ndarray]) -> float:
    """Errors are averaged over the seeds, then compared."""
    without, early = np.mean(errors, axis=0)
    return float(early / without)


def with_geometric_mean(table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([table, np.exp(np.log(table).mean()).rename("geometric mean").to_frame().T])


def lung(shared: Path, seeds: range) -> pd.DataFrame:
    sys.path.append(str(shared))  # for its import of drift_scenarios.py
    family = runpy.run_path(str(shared / "follow_up_scenarios.py"))
    table = pd.DataFrame(index=family["SCENARIOS"], columns=list(family["TIMINGS"]), dtype=float)
    for scenario in table.index:
        for timing in table.columns:
            frames = (family["registry"](scenario, timing, seed) for seed in seeds)
            errors = [excess_briers(frame, family["FORMULA"], status="died", horizon="1 year") for frame in frames]
            table.loc[scenario, timing] = share(errors)
    return with_geometric_mean(with_geometric_mean(table).T).T


def held_out(seeds: range) -> pd.DataFrame:
    family, shares = runpy.run_path(str(Path(__file__).with_name("timed_scenarios.py"))), {}
    for name, world in family["WORLDS"].items():
        formula = " + ".join(f"x{j}" for j in range(world.predictors))
        data = {"status": "status", "event": [1], "non_event": [0], "competing": [2]}
        data |= {"horizon": world.horizon, "period": world.period}
        shares[name] = share([excess_briers(family["registry"](name, seed), formula, **data) for seed in seeds])
    return with_geometric_mean(pd.Series(shares, name="share").to_frame())


def brier(study: Study) -> float:
    outcomes, weights = (
        np.concatenate([getattr(rows, name) for rows in study.backtest.scored]) for name in ("y", "weight")
    )
    return float(np.average((study.predictions("adaptive").to_numpy() - outcomes) ** 2, weights=weights))


def public(shared: Path) -> pd.DataFrame:
    rows = {}
    for name, horizons in PUBLIC.items():
        tables = tomllib.loads((shared / "data" / f"{name}.toml").read_text())
        tables["data"].pop("outcome", None)
        for horizon in horizons:
            tables["data"] |= {"days": "followup_days", "status": "died", "horizon": horizon}
            without, early = map(brier, without_and_with(tables, pd.read_csv(shared / "data" / f"{name}.csv")))
            rows[name, horizon] = {"Brier": early, "share": early / without}
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["public", "lung", "held-out"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0, help="tuning used no lung seed below 100")
    arguments = parser.parse_args()
    shared = Path(os.environ["DYNUPDATE_SHARED"])
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    parts = {
        "public": lambda: public(shared).round(4),
        "lung": lambda: lung(shared, seeds).round(3),
        "held-out": lambda: held_out(seeds).round(3),
    }
    for part in arguments.parts:
        print(f"\n{part}\n{parts[part]().to_string()}", flush=True)


if __name__ == "__main__":
    main()
