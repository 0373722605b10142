"""A simulated registry whose risk is not additive, and a scikit-learn boosting pipeline for it in MLflow."""

from pathlib import Path
from typing import Any

import mlflow
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.class_weight import compute_sample_weight

FEATURES = ["age", "urea", "pressure", "admissions", "ward"]
QUARTERS = pd.period_range("2015Q1", "2022Q4", freq="Q")
BASELINE = 8  # quarters
DRIFTS = ("stable", "gradual", "abrupt", "shock", "spread", "effects")


def patients(rng: np.random.Generator, size: int) -> pd.DataFrame:
    sickness = rng.normal(size=size)
    urea = np.exp(1.9 + 0.25 * sickness + 0.3 * rng.normal(size=size)).round(1)
    return pd.DataFrame(
        {
            "age": np.clip(66 + 5 * sickness + 12 * rng.normal(size=size), 18, 100).round(),
            "urea": np.where(rng.random(size) < 0.08, np.nan, urea),
            "pressure": (128 - 6 * sickness + 20 * rng.normal(size=size)).round(),
            "admissions": rng.poisson(np.exp(0.3 * sickness)),
            "ward": np.array(["medical", "surgical", "intensive"])[rng.choice(3, size, p=[0.55, 0.33, 0.12])],
        }
    )


def true_risks(frame: pd.DataFrame, drift: str = "stable", quarter: int = 0) -> np.ndarray:
    """`quarter` counts from the start of the baseline."""
    since, intensive = quarter - BASELINE, frame.ward == "intensive"
    progress = max(since + 1, 0) / (len(QUARTERS) - BASELINE)
    old, kidneys = np.maximum(frame.age - 60, 0) / 10, np.log(frame.urea.fillna(6) / 7)
    effects = 0.35 * old + 0.9 * kidneys + 0.9 * (frame.pressure < 100) + 0.25 * np.minimum(frame.admissions, 4)
    effects += intensive * (0.6 + 0.4 * old) - 0.4 * (frame.ward == "surgical") - 0.7
    change = {
        "stable": 0,
        "gradual": -0.6 * progress,
        "abrupt": -0.6 if since >= 10 else 0,
        "shock": 0.7 if 8 <= since < 12 else 0,
        "spread": progress * (0.6 * effects - 0.3),
        "effects": progress * (0.6 * kidneys - 0.3 * old - 0.7 * intensive),
    }[drift]
    return np.asarray(expit(-2.0 + effects + change))


def registry(drift: str, seed: int, volume: int, quarters: int = len(QUARTERS)) -> pd.DataFrame:
    rng, cohorts = np.random.default_rng(seed), []
    for number, quarter in enumerate(QUARTERS[:quarters]):
        cohort = patients(rng, volume)
        risks, days = true_risks(cohort, drift, number), pd.to_timedelta(rng.integers(0, 90, volume), unit="D")
        outcome = (rng.random(volume) < risks).astype(int)
        cohorts.append(cohort.assign(date=quarter.start_time + days, outcome=outcome, true_risk=risks))
    return pd.concat(cohorts, ignore_index=True).rename_axis("id").reset_index()


def train(frame: pd.DataFrame, *, weighted: bool, trees: int = 100) -> Pipeline:
    columns = make_column_transformer((OneHotEncoder(), ["ward"]), (SimpleImputer(), FEATURES[:-1]))
    pipeline = make_pipeline(columns, GradientBoostingClassifier(n_estimators=trees, random_state=0))
    weights = compute_sample_weight("balanced" if weighted else None, frame.outcome)
    return pipeline.fit(frame[FEATURES], frame.outcome, gradientboostingclassifier__sample_weight=weights)


def register(folder: Path, pipeline: Any, **options: Any) -> None:
    """As the next version of `models:/readmission@champion`, in the store of the project in `folder`."""
    (folder / "mlruns").mkdir(parents=True, exist_ok=True)
    uri = f"sqlite:///{folder}/mlruns/mlflow.db"
    client, place = mlflow.MlflowClient(uri, uri), folder / "mlruns" / "bases"
    if not client.search_registered_models("name = 'readmission'"):
        client.create_registered_model("readmission")
    place /= str(len(client.search_model_versions("name = 'readmission'")))
    trusted = [
        "numpy.dtype",
        "sklearn.tree._tree.Tree",
        "sklearn._loss.link.Interval",
        "sklearn._loss.link.LogitLink",
        "sklearn._loss.loss.HalfBinomialLoss",
        "_loss.CyHalfBinomialLoss",
    ]
    mlflow.sklearn.save_model(
        pipeline, place, pip_requirements=["scikit-learn", "skops"], skops_trusted_types=trusted, **options
    )
    version = client.create_model_version("readmission", place.as_uri()).version
    client.set_registered_model_alias("readmission", "champion", version)
