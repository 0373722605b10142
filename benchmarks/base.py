"""A boosting pipeline as the base, on simulated patients: `python -m benchmarks.base [drift|changeover]`.

The best possible calibration of a score is the mean true risk of the patients who have it, which 100,000 further
patients give. Every method learns from the same matured quarters, and serves from the same day.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from benchmarks.boosting import BASELINE, DRIFTS, FEATURES, QUARTERS, patients, register, registry, train, true_risks
from dynupdate import Project, load_config
from dynupdate.job.plan import Request, pull
from dynupdate.scoring.expressions import restricted_spline
from dynupdate.scoring.model import Model
from dynupdate.update.step import State, step
from dynupdate.update.strategies import updater_for

CONFIG = """name = "risk"
[data]
source = "unused.csv"
horizon = "30 days"
followed_until = "today"
[model]
base = "models:/readmission@champion"
baseline_until = "2016Q4"
"""
WINDOWS = (1, 2, 4, 8, 32)  # quarters; the last is all of them
DELAY = 2  # a quarter's 30-day outcomes are known in the next, so its update serves from the one after
SERVED = range(BASELINE + 1, len(QUARTERS))


def champions(folder: Path, frame: pd.DataFrame) -> dict[int, Model]:
    """The model that the job would serve in each quarter."""
    config = load_config(folder / "dynupdate.toml")
    plan = pull(config, Request(data=frame, dry=True), None)
    assert plan.work and not plan.problems, plan.problems
    state = State.at_baseline(plan.work.baseline.model)
    found = {SERVED[0]: state.champion}
    for quarter, period in zip(SERVED[1:], plan.periods, strict=False):
        state = step(state, plan.work.intake.timeline, period, updater_for(config), config.update)[1]
        found[quarter] = state.champion
    return found


def curve(model: Model, log_odds: np.ndarray) -> np.ndarray:
    terms = restricted_spline(log_odds, knots=model.encoding.bend) if model.encoding.bend else log_odds[:, None]
    return expit(model.vector[0] + terms @ model.vector[1:])


def scikit_learn(method: str, log_odds: np.ndarray, y: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Its calibration sees only a model's decision function, so one that gives back the log odds stands in."""
    score = LogisticRegression().fit([[-1], [1]], [0, 1])
    score.coef_, score.intercept_ = np.ones((1, 1)), np.zeros(1)
    calibration = CalibratedClassifierCV(FrozenEstimator(score), method=method, cv=2).fit(log_odds[:, None], y)
    return calibration.predict_proba(points[:, None])[:, 1]


def distances(folder: Path, pipeline: Pipeline, drift: str, seed: int, volume: int, windows=WINDOWS) -> pd.Series:
    """Each method's mean squared distance from the best possible calibration.

    "delay alone" knows the best calibration of the newest matured quarter exactly.
    """
    frame, further = registry(drift, seed, volume), patients(np.random.default_rng(0), 100_000)
    scores = logit(pipeline.predict_proba(further)[:, 1])
    groups = np.argsort(scores, kind="stable").reshape(200, -1)
    points, log_odds = scores[groups].mean(axis=1), logit(pipeline.predict_proba(frame[FEATURES])[:, 1])
    y, models, rows = frame.outcome.to_numpy(), champions(folder, frame), []
    for quarter in SERVED:
        best, end = true_risks(further, drift, quarter)[groups].mean(axis=1), (quarter - DELAY + 1) * volume
        newest = true_risks(further, drift, quarter - DELAY)[groups].mean(axis=1)
        given = {"adaptive": curve(models[quarter], points), "delay alone": newest}
        for window in windows:
            learnt = slice(max(end - window * volume, 0), end)
            for method in ("sigmoid", "isotonic"):
                given[f"{method} {window}"] = scikit_learn(method, log_odds[learnt], y[learnt], points)
        rows.append({name: np.mean((risks - best) ** 2) for name, risks in given.items()})
    return pd.DataFrame(rows).mean()


def under_drift(folder: Path, seeds: range = range(100, 103)) -> pd.DataFrame:
    """Adaptive's distance as a share of scikit-learn's: on each quarter alone, and on its best window in hindsight."""
    pipeline = train(registry("stable", 1, 750, BASELINE), weighted=True)
    (folder / "dynupdate.toml").write_text(CONFIG)
    register(folder, pipeline)
    shares = {}
    for volume in (500, 3000):
        for drift in DRIFTS:
            mean = sum(distances(folder, pipeline, drift, seed, volume) for seed in seeds)
            rivals, alone = mean.drop(["adaptive", "delay alone"]), mean[["sigmoid 1", "isotonic 1"]].min()
            shares[volume, drift] = {
                "each quarter alone": mean["adaptive"] / alone,
                "best window": mean["adaptive"] / rivals.min(),
                "which": rivals.idxmin(),
                "delay alone": mean["delay alone"] / alone,
            }
    return pd.DataFrame(shares).T.infer_objects()


def changeover(folder: Path, seed: int, volume: int = 2000) -> dict[str, float]:
    """Mean risk through mlflow.pyfunc over the rate of events, for the patients of the year after each stage."""
    frame, ratios = registry("stable", seed, volume, 19), {}
    quarter = frame.date.dt.to_period("Q")
    (folder / "dynupdate.toml").write_text(CONFIG)
    project, first = Project(folder / "dynupdate.toml"), train(frame[quarter <= "2016Q4"], weighted=True)
    register(folder, first)

    def measure(stage: str, through: str) -> None:
        project.backfill(through, data=frame[quarter <= pd.Period(through) + 1])
        later = frame[(quarter > through) & (quarter <= pd.Period(through) + 4)]
        ratios[stage] = mlflow.pyfunc.load_model("models:/risk@champion").predict(later[FEATURES]).mean()
        ratios[stage] /= later.outcome.mean()

    mlflow.set_tracking_uri(f"sqlite:///{folder}/mlruns/mlflow.db")
    try:
        ratios["the base alone"] = first.predict_proba(frame[FEATURES])[:, 1].mean() / frame.outcome.mean()
        measure("version 1", "2016Q4")
        measure("before", "2017Q3")
        register(folder, train(frame[quarter <= "2017Q3"], weighted=False))
        measure("alias moved", "2018Q1")
        known = {"data": frame[quarter <= "2018Q2"], "as_of": "2018-06-30"}
        project.revise(by="Team", reason="Unweighted", trained_until="2017Q3", **known)
        measure("revision waits", "2018Q2")
        project.approve(by="Committee", reason="Minutes")
        measure("approved", "2018Q2")
        measure("after", "2018Q3")
    finally:
        mlflow.set_tracking_uri(None)
    return ratios


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        root = Path(temporary)
        if "changeover" not in sys.argv:
            print(under_drift(root).round(2).to_string())
        if "drift" not in sys.argv:
            for number in range(3):
                (root / str(number)).mkdir()
            print(pd.DataFrame({n: changeover(root / str(n), 100 + n) for n in range(3)}).round(2).to_string())
