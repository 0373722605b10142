"""Served over true risk while a feed is broken, on simulated registries with default settings and a one-year outcome.

python -m benchmarks.broken_feeds [SEEDS] [FEED ...]
"""

import sys
import tempfile
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import dynupdate
from dynupdate.config import Config
from dynupdate.study.simulate import FORMULA, simulate_registry

BREAKS = "2012-01-01"
OUTCOMES = {
    "flag": {"outcome": "died"},
    "times": {"status": "died", "days": "days"},
    "register": {"event_date": "death_date"},
}


def registry(seed: int, change: float = 0.0) -> pd.DataFrame:
    """With no drift but a lasting `change` in the log odds. Half of a year's deaths come in its first quarter."""
    frame, rng = simulate_registry("stable", seed, event_rate=0.15), np.random.default_rng([seed, 5])
    risk = expit(logit(frame.true_risk) + change * (frame.date >= BREAKS))
    frame = frame[["id", "date", *FORMULA.split(" + ")]].assign(true_risk=risk, day=364 * rng.random(len(frame)) ** 2)
    return with_deaths(frame, rng.random(len(frame)) < risk)


def with_deaths(frame: pd.DataFrame, died: pd.Series) -> pd.DataFrame:
    day = frame.day.round()
    death_date = (frame.date + pd.to_timedelta(day, unit="D")).where(died)
    return frame.assign(died=died.astype(int), days=day.where(died, 400), death_date=death_date)


def config_for(outcome: str, folder: Path = Path()) -> Config:
    data = {"source": "-", "horizon": "1 year", "followed_until": "today", **OUTCOMES[outcome]}
    model = {"formula": FORMULA, "baseline_until": "2009Q4"}
    return Config.model_validate({"name": "feed", "data": data, "model": model, "path": folder / "dynupdate.toml"})


def replayed(frame: pd.DataFrame, outcome: str) -> pd.Series:
    """By quarter of arrival, where the fault is the same in every extract."""
    study = dynupdate.compare(config_for(outcome), frame, strategies=["adaptive"], intervals=[1], workers=1)
    scored = frame.set_index("id").assign(risk=study.predictions("adaptive")).dropna(subset="risk")
    totals = scored.groupby(scored.date.dt.to_period("Q"))[["risk", "true_risk"]].sum()
    return totals.risk / totals.true_risk


def lived(frame: pd.DataFrame, outcome: str, months_late: tuple[int, int], quarters: int = 16) -> pd.Series:
    """By quarter, with a new extract and a run at the start of each. Deaths reach the extract that much later."""
    late = np.random.default_rng(0).uniform(*months_late, len(frame)) * 30.44
    reported, ratios = frame.death_date + pd.to_timedelta(late.round(), unit="D"), {}
    with tempfile.TemporaryDirectory() as folder:
        project = dynupdate.Project(config_for(outcome, Path(folder)))
        for quarter in pd.period_range("2011Q1", periods=quarters, freq="Q"):
            extract = with_deaths(frame, reported < quarter.start_time)[frame.date < quarter.start_time]
            if project.run(data=extract, as_of=quarter.start_time).champion:
                arrivals = frame[frame.date.dt.to_period("Q") == quarter]
                ratios[quarter] = project.predict(arrivals).risk.mean() / arrivals.true_risk.mean()
    return pd.Series(ratios)


def missing(seed: int, outcome: str, share: float = 0.8, until: str = "2012-10-01") -> pd.Series:
    frame = registry(seed)
    dropped = frame.date.between(BREAKS, until, "left") & (np.random.default_rng(seed).random(len(frame)) < share)
    return replayed(with_deaths(frame, (frame.died == 1) & ~dropped), outcome)


def flipped(seed: int, outcome: str) -> pd.Series:
    frame = registry(seed)
    return replayed(with_deaths(frame, (frame.died == 1) ^ (frame.date >= BREAKS)), outcome)


def stopped_register(seed: int, months: int) -> pd.Series:
    """The last champion's ratio on the last year's patients."""
    frame = registry(seed)
    frame = with_deaths(frame, frame.death_date < pd.Timestamp("2016-01-01") - pd.DateOffset(months=months))
    with tempfile.TemporaryDirectory() as folder:
        project, last = dynupdate.Project(config_for("register", Path(folder))), frame[frame.date >= "2015"]
        project.run(data=frame, as_of=date(2016, 1, 1))
        return pd.Series([project.predict(last).risk.mean() / last.true_risk.mean()])


FEEDS: dict[str, Callable[[int], pd.Series]] = {
    "sound, flag": lambda seed: replayed(registry(seed), "flag"),
    "sound, times": lambda seed: replayed(registry(seed), "times"),
    **{f"80% of events missing for 3 quarters, {o}": partial(missing, outcome=o) for o in ("flag", "times")},
    **{
        f"97% missing for a quarter, {o}": partial(missing, outcome=o, share=0.97, until="2012-04-01")
        for o in ("flag", "times")
    },
    **{f"coding flips for good, {o}": partial(flipped, outcome=o) for o in ("flag", "times")},
    **{f"register stops {months} months early": partial(stopped_register, months=months) for months in (9, 12)},
    **{
        f"events 6 to 9 months late, {o}": lambda seed, o=o: lived(registry(seed), o, (6, 9))
        for o in ("flag", "register")
    },
    **{
        f"real lasting fall of 1.3, {o}": lambda seed, o=o: replayed(registry(seed, -1.3), o) for o in ("flag", "times")
    },
}


def main() -> None:
    seeds, words = int(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2:]
    print("| Feed | Worst ratio: median | of all seeds | Most quarters off | Seeds with any | Last ratio |")
    print("|---|---|---|---|---|---|")
    for name, feed in FEEDS.items():
        if not words or any(word in name for word in words):
            runs = [np.log(feed(seed).to_numpy()) for seed in range(seeds)]
            worst = sorted((run[np.abs(run).argmax()] for run in runs), key=abs)
            outside, last = [int((np.abs(run) > -np.log(0.7)).sum()) for run in runs], np.exp([run[-1] for run in runs])
            figures = [
                *(f"{np.exp(worst[place]):.2f}" for place in (seeds // 2, -1)),
                max(outside),
                np.count_nonzero(outside),
            ]
            print(f"| {name}", *figures, f"{last.min():.2f} to {last.max():.2f} |", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
