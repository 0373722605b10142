"""How often a patient's 95% interval holds their true risk, in simulated registries.

python -m benchmarks.intervals [HISTORIES]
"""

import sys

import numpy as np
import pandas as pd

from dynupdate import Config
from dynupdate.scoring.details import details_of
from dynupdate.study.backtest import prepare
from dynupdate.study.simulate import BASELINE_UNTIL, FORMULA, simulate_registry
from dynupdate.update.step import position_on
from dynupdate.update.strategies import UPDATERS

STRATEGIES = ("adaptive", "never", "intercept", "intercept-slope", "closed-test", "shrunken-refit", "refit")
DRIFTS = ("stable", "gradual", "abrupt", "effects")
CONFIG = Config(
    name="simulated",
    data={
        "horizon": "1 year",
        "days": "followup_days",
        "status": "status",
        "event": "dead",
        "competing": "retransplanted",
        "followed_until": "2016-12-31",
    },
    model={"formula": FORMULA, "baseline_until": BASELINE_UNTIL},
)


def coverage(drift: str, seed: int, strategies=STRATEGIES, through: str | None = None) -> dict[str, float]:
    """Each quarter's patients get the intervals of the model that is in force on its first day."""
    registry = simulate_registry(drift, seed)
    backtest = prepare(CONFIG, registry, through)[0]
    arms = [(UPDATERS[name], CONFIG.update.model_copy(update={"strategy": name})) for name in strategies]
    quarters, shares = registry.groupby(registry.date.dt.to_period("Q").astype(str)), {}
    for name, course in zip(strategies, backtest.replay(arms), strict=True):
        covered = []
        for period, state in zip(backtest.periods, course.states, strict=True):
            starts, models = zip(*state.serving, strict=True)
            patients = quarters.get_group(CONFIG.calendar.label(period))
            found = details_of(models[position_on(list(starts), CONFIG.calendar.start(period))], patients)
            scored = ~np.isnan(found["reference_log_odds"])
            covered.append(patients.true_risk.between(found["risk_lower"], found["risk_upper"])[scored])
        shares[name] = float(pd.concat(covered).mean())
    return shares


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 12)
    print(f"| Drift | {' | '.join(STRATEGIES)} |\n|{'---|' * (len(STRATEGIES) + 1)}")
    for drift in DRIFTS:
        means = pd.DataFrame([coverage(drift, seed) for seed in seeds]).mean()
        print(f"| {drift} | {' | '.join(f'{share:.1%}' for share in means)} |", flush=True)
