"""False and true flags among simulated hospitals, through the review that the job runs.

python -m benchmarks.site_flags [HISTORIES]
"""

import sys
from dataclasses import dataclass

import numpy as np

from dynupdate.config.review import ReviewSettings
from dynupdate.monitor.levels import Levels
from dynupdate.monitor.period import Carried, Scored, evaluate
from dynupdate.monitor.profile import COARSE, WATCHED, Pool
from dynupdate.report.sites import funnel_of
from dynupdate.stats.funnel import Funnel
from dynupdate.stats.logistic import expit
from dynupdate.update.target import Rows


@dataclass
class History:
    funnel: Funnel  # as the report draws it
    flagged: dict[int, str]  # by hospital, at the end
    alarms: list[set[int]]  # by quarter


def history(seed, hospitals=200, yearly=100, quarters=12, odds=1.0, spread=0.0, lost=0.0, drift=0.0) -> History:
    """About 18% have the event. Hospital 0 has `odds` times the odds; `spread` and `drift` are in log odds."""
    rng, names = np.random.default_rng(seed), {str(each): str(each) for each in range(hospitals)}
    effects = np.append(np.log(odds), rng.normal(0, spread, hospitals - 1))
    periods, carried, alarms, profiles = [], Carried(), [], {}
    for quarter in range(quarters):
        sites = np.repeat(np.arange(hospitals), rng.poisson(np.divide(yearly, 4), hospitals))
        x = rng.normal(-1.72, 0.8, len(sites))
        weight = (rng.random(len(x)) >= lost) / (1 - lost)
        y = (rng.random(len(x)) < expit(x + effects[sites] + drift)) & (weight > 0)
        rows = Rows(x[:, None], y.astype(float), np.datetime64("2020-01-01"), weight)
        risks = dict.fromkeys(WATCHED, expit(x))
        periods.append(Scored(quarter, rows, risks, risks, {"site": Levels(sites, names)}))
        review = evaluate(quarter, periods.__getitem__, expit(x), carried, ReviewSettings(site="site"), 4)
        carried = review.carried
        alarms.append({int(site) for site, (last, _) in carried.sites.rang.items() if last == quarter})
        for site, block in review.levels["site"].items():
            profiles.setdefault(int(site), []).append(block["in_force"])
    funnel = funnel_of([Pool(resolution=COARSE).plus(each) for each in profiles.values()])
    return History(funnel, {site: side for site, side in zip(profiles, funnel.outliers, strict=True) if side}, alarms)


def main(count: int) -> None:
    cases = {
        "100 patients a year each": {},
        "8 a year each": {"yearly": 8},
        "4 to 1,000 a year": {"yearly": np.geomspace(4, 1000, 200)},
        "30% lost to follow-up": {"lost": 0.3},
        "all drift to 1.5 times the odds": {"drift": 0.4},
        "true odds vary, sd 0.25": {"spread": 0.25},
    }
    print("200 hospitals, 3 years | Outside the funnel (0.2%) | Years with an alarm (5%) | Observed over expected")
    for name, case in cases.items():
        runs = [history(seed, **case) for seed in range(count)]
        outside = np.mean([len(run.flagged) / len(run.funnel.ratios) for run in runs])
        years = np.mean([any(run.alarms[start : start + 4]) for run in runs for start in (0, 4, 8)])
        ratio = np.mean([run.funnel.observed.sum() / run.funnel.expected.sum() for run in runs])
        print(f"{name} | {outside:.2%} | {years:.1%} | {ratio:.3f}", flush=True)
    runs = [history(seed, odds=2) for seed in range(count)]
    found = np.array([(run.flagged.get(0) == "high", any(0 in each for each in run.alarms)) for run in runs])
    print("Twice the odds: funnel {:.0%}, alarm {:.0%}, either {:.0%}".format(*found.mean(0), found.any(1).mean()))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
