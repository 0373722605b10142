"""The warning on events so far: its false alarms, and its lead over the drift alarm. On simulated registries.

python -m benchmarks.early_warning [HISTORIES]
"""

import sys

import numpy as np

from benchmarks.broken_feeds import config_for, registry
from dynupdate.job.plan import Request, pull
from dynupdate.monitor.alarms import Watch
from dynupdate.monitor.provisional import provisional
from dynupdate.update.step import State

CONFIG = config_for("times")
CHANGES = CONFIG.calendar.parse("2012Q1")


def rings(seed: int, odds_ratio: float) -> dict[int, tuple[bool, bool]]:
    """As each period matures: whether the early warning rings, and whether the baseline's drift alarm does."""
    plan = pull(CONFIG, Request(data=registry(seed, np.log(odds_ratio)), dry=True), None)
    timeline, baseline = plan.work.intake.timeline, plan.work.baseline.model
    watch, found = Watch(), {}
    for period in plan.periods:
        rows = timeline.rows(period)
        watch = watch.after(rows.sample(rows.risks(baseline)), CONFIG.review, 4)
        so_far = provisional(timeline.known_at(period), period, State.at_baseline(baseline), CONFIG.review)
        found[period] = (bool(so_far and so_far.warning), bool(watch.alarms))
    return found


def quarters_to_ring(seed: int) -> list[int]:
    """From the start of a lasting odds ratio of 0.6 to the run that gives each."""
    runs = {period + 5 - CHANGES: both for period, both in rings(seed, 0.6).items() if period + 5 > CHANGES}
    return [min((after for after, both in runs.items() if both[kind]), default=max(runs) + 1) for kind in (0, 1)]


def main() -> None:
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 200)
    years = np.array([[early for early, _ in rings(seed, 1).values()][:20] for seed in seeds]).reshape(-1, 4)
    print(f"No change: a warning in {years.any(axis=1).mean():.1%} of {len(years):,} years")
    early, late = np.transpose([quarters_to_ring(seed) for seed in seeds])
    print(
        f"Odds ratio 0.6: the warning after a median of {np.median(early):g} quarters, the drift alarm after "
        f"{np.median(late):g}; two or more quarters sooner in {np.mean(late - early >= 2):.0%} of histories"
    )


if __name__ == "__main__":
    main()
