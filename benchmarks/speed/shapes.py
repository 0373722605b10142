"""Simulated registries of shapes that the lung simulator does not make."""

from pathlib import Path

import numpy as np
import pandas as pd


def write(source: Path, seed: int, rows: int, numbers: int, categories: int = 0, years: int = 9, period="quarter"):
    """With a dynupdate.toml beside it. The first three years are the baseline."""
    random, elapsed = np.random.default_rng(seed), np.arange(rows) / rows
    x = random.normal(size=(numbers, rows)).round(3)
    risk = 1 / (1 + np.exp(1.8 + 0.3 * elapsed - x.sum(axis=0) / np.sqrt(numbers)))
    predictors = [*x, *(random.choice(["low", "medium", "high"], rows) for _ in range(categories))]
    frame = pd.DataFrame({f"x{i}": values for i, values in enumerate(predictors)})
    formula, first = " + ".join(frame), 2016 - years
    days = np.datetime64(f"{first}-01-01") + (elapsed * int(365.25 * years)).astype(int)
    frame = frame.assign(id=np.arange(rows), date=days, outcome=random.binomial(1, risk))
    source.parent.mkdir(exist_ok=True)
    (frame.to_csv if source.suffix == ".csv" else frame.to_parquet)(source, index=False)
    source.with_name("dynupdate.toml").write_text(
        f'name = "benchmark"\n[data]\nsource = "{source.name}"\nhorizon = "1 year"\nfollowed_until = 2016-12-31\n'
        f'[model]\nformula = "{formula}"\nbaseline_until = "{first + 2}Q4"\n[update]\nperiod = "{period}"\n'
    )
