"""False alarms, delays and false early warnings, on simulated registries: python benchmarks/alarms.py"""

import sys

import numpy as np
from scipy.special import expit, logit

from dynupdate.config.formula import parse_formula
from dynupdate.config.review import ReviewSettings
from dynupdate.model.freeze import freeze, learn_columns
from dynupdate.monitor.alarms import Watch
from dynupdate.monitor.case_mix import Mix, early_warnings
from dynupdate.scoring.columns import Rules
from dynupdate.scoring.model import Model
from dynupdate.stats.estimate import estimate
from dynupdate.stats.metrics import Sample
from dynupdate.study.simulate import FORMULA, simulate_registry

HISTORIES = int(sys.argv[1]) if len(sys.argv) > 1 else 500
QUARTERS, SETTINGS = 24, ReviewSettings()
REGISTRY = simulate_registry("stable", volume=4000).query("date < '2010'")
TRUTH = logit(REGISTRY.true_risk.to_numpy())
_PARSED = parse_formula(FORMULA)
ENCODING = freeze(_PARSED, learn_columns(_PARSED, REGISTRY, dict.fromkeys(_PARSED.columns, Rules())), REGISTRY)
X = ENCODING.encode(REGISTRY)[0]


def watched(rng, volumes, truth, model=TRUTH, watch=None):
    """One model's charts after each quarter."""
    watch = watch or Watch()
    for volume in volumes:
        rows = rng.integers(len(TRUTH), size=volume)
        y = (rng.random(volume) < expit(truth[rows])).astype(float)
        watch = watch.after(Sample.of(y, expit(model[rows])), SETTINGS, 4)
        yield watch


def fitted(rng):
    rows = rng.integers(len(TRUTH), size=2853)
    y = (rng.random(len(rows)) < expit(TRUTH[rows])).astype(float)
    return X @ estimate(X[rows], y, np.zeros(X.shape[1])).fit.coefficients


def false_alarms(name, volumes, model=lambda rng: TRUTH):
    rng = np.random.default_rng(0)
    watches = (watch for _ in range(HISTORIES) for watch in watched(rng, volumes(rng), TRUTH, model(rng)))
    rang = [(bool(watch.alarms), bool({"more", "fewer"} & set(watch.alarms))) for watch in watches]
    any_kind, level = np.reshape(rang, (-1, 4, 2)).any(axis=1).mean(axis=0)
    print(
        f"{name}: an alarm in {any_kind:.2%} of years (stated, for one model: 2.5%); of level {level:.2%}", flush=True
    )


def delay(name, truth):
    """The drift begins after a quiet year."""
    rng, delays = np.random.default_rng(1), []
    for _ in range(HISTORIES):
        *_, settled = watched(rng, [456] * 4, TRUTH)
        later = watched(rng, [456] * 40, truth, watch=settled)
        delays.append(next((quarter for quarter, watch in enumerate(later, 1) if watch.alarms), 41))
    print(
        f"{name}: median {np.median(delays):g} quarters, mean {np.mean(delays):.1f}, "
        f"{np.mean(np.array(delays) <= 4):.0%} within a year",
        flush=True,
    )
    return settled


def false_warnings():
    rng, warned = np.random.default_rng(2), 0
    baseline = Model(ENCODING, tuple(np.linalg.lstsq(X, TRUTH)[0]))
    for _ in range(HISTORIES):
        draws = rng.integers(len(TRUTH), size=(5, 456))
        known, *waiting = (Mix.of(REGISTRY.iloc[rows], baseline, X[rows]) for rows in draws)
        mixes = dict(zip("abcd", waiting, strict=True))
        warned += bool(early_warnings(mixes, known.as_reference("", ENCODING), ENCODING.names))
    print(f"An unchanged case mix: an early warning in {warned} of {HISTORIES} runs")


if __name__ == "__main__":
    false_alarms("456 a quarter", lambda rng: [456] * QUARTERS)
    false_alarms("20 to 2,000 a quarter, at random", lambda rng: np.exp(rng.uniform(3, 7.6, QUARTERS)).astype(int))
    false_alarms("456 a quarter, model fitted on 2,853", lambda rng: [456] * QUARTERS, fitted)
    watch = delay("Odds ratio 0.7", TRUTH + np.log(0.7))
    for ratio in watch.detectable:
        delay(f"Odds ratio {ratio}, stated as detectable", TRUTH + np.log(ratio))
    delay("Slope 0.5", TRUTH.mean() + 0.05 + 0.5 * (TRUTH - TRUTH.mean()))
    false_warnings()
