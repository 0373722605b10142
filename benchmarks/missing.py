"""`fill = "learn"` against constant fills, on simulated patients whose two labs are often missing in the less sick.

Each model is fitted on a baseline, and scores 100,000 new patients whose true risks are known.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from dynupdate import load_config
from dynupdate.job.plan import Request, pull
from dynupdate.scoring.model import Model

LABS = ("urea", "albumin")
CONFIG = """name = "gaps"
[data]
source = "unused.csv"
horizon = "30 days"
followed_until = "today"
[data.columns]
urea = {{ fill = "{urea}" }}
albumin = {{ fill = "{albumin}" }}
[model]
formula = "age + pulse + ward + urea + albumin"
baseline_until = "2020Q4"
"""


def patients(seed: int | list[int], size: int) -> pd.DataFrame:
    """Each lab is missing for 30%. How sick a patient is shows only in part in the predictors."""
    rng = np.random.default_rng(seed)
    sickness, *noise = rng.normal(size=(6, size))
    frame = pd.DataFrame(
        {
            "id": np.arange(size),
            "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 366, size), unit="D"),
            "age": np.clip(65 + 6 * sickness + 10 * noise[0], 18, 104).round(),
            "pulse": (85 * np.exp(0.12 * sickness + 0.12 * noise[1])).round(),
            "ward": np.where(sickness + noise[2] > 0.8, "intensive", "general"),
            "urea": np.exp(1.9 + 0.3 * sickness + 0.25 * noise[3]).round(1),
            "albumin": (36 - 3.5 * sickness + 3 * noise[4]).round(),
        }
    )
    log_odds = 0.02 * (frame.age - 65) + 0.1 * (frame.urea - 7) - 0.07 * (frame.albumin - 36) + 0.4 * sickness - 1.7
    level = brentq(lambda level: expit(level - 1.2 * sickness).mean() - 0.3, -5, 5)
    gaps = {lab: frame[lab].mask(rng.random(size) < expit(level - 1.2 * sickness)) for lab in LABS}
    risk = expit(log_odds)
    return frame.assign(**gaps, true_risk=risk, outcome=(rng.random(size) < risk).astype(int))


def fitted(baseline: pd.DataFrame, urea: object, albumin: object) -> Model:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "dynupdate.toml")).write_text(CONFIG.format(urea=urea, albumin=albumin))
        work = pull(load_config(path), Request(data=baseline, dry=True), None).work
    assert work
    return work.baseline.model


def measured(model: Model, new: pd.DataFrame) -> dict[str, float]:
    """The Brier score is the expected one, given the true risks."""
    risks, truth, gaps = model.risks(new)[0], new.true_risk.to_numpy(), new[list(LABS)].isna().any(axis=1).to_numpy()
    return {
        "scored": float(np.isfinite(risks).mean()),
        "ratio with gaps": float(np.nanmean(risks[gaps]) / truth[gaps].mean()),
        "ratio without": float(np.nanmean(risks[~gaps]) / truth[~gaps].mean()),
        "Brier": float(np.nanmean((risks - truth) ** 2 + truth * (1 - truth))),
    }


def compared(baseline: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """The best constants are chosen on the new patients themselves, which favours them."""
    ureas = baseline.urea.quantile([0.05, 0.15, 0.3, 0.5])
    albumins = baseline.albumin.quantile([0.5, 0.7, 0.85, 0.95])
    constants = [measured(fitted(baseline, urea, albumin), new) for urea in ureas for albumin in albumins]
    results = {
        "learn": measured(fitted(baseline, "learn", "learn"), new),
        "medians": measured(fitted(baseline, *baseline[list(LABS)].median()), new),
        "best constants": min(constants, key=lambda each: each["Brier"]),
    }
    return pd.DataFrame(results).T


if __name__ == "__main__":
    for size in (2_000, 20_000):
        runs = [compared(patients([size, seed], size), patients([0, seed], 100_000)) for seed in range(10)]
        wins = sum(run.Brier["learn"] < run.Brier["best constants"] for run in runs)
        print(f"Baseline of {size:,}; means of {len(runs)} seeds, in {wins} of which learn has the lowest Brier score")
        print(pd.concat(runs).groupby(level=0, sort=False).mean().round(4))
