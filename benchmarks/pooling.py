"""How far the pooled figures, made from groups of patients, are from those of the patients themselves.

DYNUPDATE_SHARED=FOLDER python benchmarks/pooling.py
"""

import os
from pathlib import Path

import numpy as np

from dynupdate import load_config
from dynupdate.monitor.profile import COARSE, FINE, Pool, Profile
from dynupdate.report.period_chart import usual_range
from dynupdate.stats.logistic import expit
from dynupdate.stats.metrics import Sample, measures, net_benefit
from dynupdate.stats.smoother import calibration_curve
from dynupdate.study.backtest import prepare

THRESHOLDS = (0.1, 0.2, 0.3)

for path in sorted(Path(os.environ["DYNUPDATE_SHARED"], "data").glob("*.toml")):
    config = load_config(path)
    backtest = prepare(config)[0]
    parts = [(rows.y, rows.x @ backtest.baseline.model.vector) for rows in backtest.scored if len(rows)]
    y, log_odds = map(np.concatenate, zip(*parts, strict=True))
    exact = Sample.of(y, expit(log_odds))
    for view, groups, resolution in (("everyone", 100, FINE), ("as a subgroup", 20, COARSE)):
        pool = Pool(resolution=resolution).plus(
            Profile.of(Sample.of(y, expit(x)), groups, THRESHOLDS) for y, x in parts
        )
        right, found, both = measures(exact, 0.95), pool.measures(0.95), (exact, pool.sample())
        errors = {
            name: np.abs(np.subtract(right[name], found[name])).max()
            for name in right
            if "calib" in name or name == "auc"
        }
        errors["net benefit"] = max(
            abs(net_benefit(exact, t, 0.95).value - pool.net_benefit(t, 0.95).value) for t in THRESHOLDS
        )
        errors["curve"] = np.ptp([calibration_curve(s, 0.95, usual_range(exact)).observed for s in both], 0).max()
        print(f"{path.stem}, {view}:", ", ".join(f"{name} {error:.5f}" for name, error in errors.items()))
