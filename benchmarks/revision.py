"""A simulated registry gains a predictor: `python -m benchmarks.revision [SEEDS]`.

After a baseline of three years, the predictor is collected from the third year on. The model is revised once a year of
its outcomes is known, and is then kept up to date for another year. Outcomes are known a year late.
"""

import sys
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
from scipy.special import expit

from dynupdate.config.update import Policy
from dynupdate.model.carry_over import Paired, carried_over
from dynupdate.periods import Calendar, Span
from dynupdate.scoring.encoding import Encoding, Factor, Term
from dynupdate.scoring.model import Model
from dynupdate.update.handover import handed_over
from dynupdate.update.step import State, step
from dynupdate.update.strategies import UPDATERS
from dynupdate.update.target import Rows
from dynupdate.update.timeline import Timeline
from dynupdate.update.updater import Occasion

EFFECTS = np.array([0.5, -0.4, 0.3, 0.3, -0.2, 0.2, 0.1, 0.1, 0, 0])
NEW_EFFECTS = {"strong": 0.8, "modest": 0.25, "useless": 0.0}  # log odds per standard deviation
DRIFTS = {"none": 0.0, "gradual": -0.02}  # log odds a quarter
BASELINE_UNTIL, COLLECTED_FROM, REVISED_AFTER, LAST = 11, 20, 23, 27
CALENDAR, POLICY, ADAPTIVE = Calendar("quarter", Span(months=12)), Policy(), UPDATERS["adaptive"]
NEW = Encoding("", (), (Term("Intercept"), *(Term(f"x{j}", (Factor(f"x{j}"),)) for j in range(len(EFFECTS) + 1))))
OLD = replace(NEW, terms=NEW.terms[:-1])


def patients(rng: np.random.Generator, size: int, period: int, effect: float, drift: float) -> tuple[Rows, np.ndarray]:
    """With their true risks. The new predictor, which is the last, goes with the first."""
    x = np.column_stack([np.ones(size), rng.normal(size=(size, len(EFFECTS) + 1))])
    x[:, -1] = 0.4 * x[:, 1] + np.sqrt(1 - 0.4**2) * x[:, -1]
    risks = expit(x @ [-1.9 + drift * max(period - BASELINE_UNTIL, 0), *EFFECTS, effect])
    return Rows(x, (rng.random(size) < risks).astype(float), np.datetime64(CALENDAR.start(period))), risks


def fitted(encoding: Encoding, timeline: Timeline, last: int, periods: int) -> Model:
    fit = timeline.window(last, periods).refit(np.zeros(len(encoding.terms)))
    return Model(encoding, ()).with_coefficients(fit.coefficients, fit.standard_errors, fit.covariance)


def updated(state: State, timeline: Timeline, periods: range) -> State:
    for period in periods:
        state = step(state, timeline, period, ADAPTIVE, POLICY)[1]
    return state


def excess_briers(seed: int, effect: float, drift: float, volume: int = 450) -> dict[str, float]:
    """The mean squared distance from the true risks, among the patients whom each model would serve."""
    rng = np.random.default_rng(seed)
    rows = {period: patients(rng, volume, period, effect, drift)[0] for period in range(LAST + 1)}
    without = {period: replace(each, x=each.x[:, :-1]) for period, each in rows.items()}
    old = Timeline(without, OLD.names, CALENDAR, BASELINE_UNTIL)
    new = Timeline({p: each for p, each in rows.items() if p >= COLLECTED_FROM}, NEW.names, CALENDAR, BASELINE_UNTIL)

    kept = State.at_baseline(fitted(OLD, old, BASELINE_UNTIL, BASELINE_UNTIL + 1))
    kept = updated(kept, old, range(BASELINE_UNTIL + 1, REVISED_AFTER + 1))
    year = range(COLLECTED_FROM, REVISED_AFTER + 1)
    paired = Paired.joined([Paired(rows[p], without[p].x, np.zeros(volume), np.full(volume, p)) for p in year])
    revised = carried_over(kept.champion, NEW, paired, CALENDAR.per_year)[0]
    occasion = Occasion(REVISED_AFTER, new.known_at(REVISED_AFTER), revised, revised, POLICY)
    approved = State(revised, ((date.min, revised),), handed_over(ADAPTIVE, kept.memory, occasion))

    later = range(REVISED_AFTER + 1, LAST + 1)
    models = {
        REVISED_AFTER: (revised, kept.champion, fitted(NEW, new, REVISED_AFTER, len(year))),
        LAST: (
            updated(approved, new, later).champion,
            updated(kept, old, later).champion,
            fitted(NEW, new, LAST, len(year) + len(later)),
        ),
    }
    found = {}
    for (period, three), when in zip(models.items(), ("", " later"), strict=True):
        served, truth = patients(rng, 10_000, CALENDAR.serves_from(period), effect, drift)
        for name, model in zip(("revised", "kept", "refitted"), three, strict=True):
            found[name + when] = np.mean((expit(served.x[:, : len(model.vector)] @ model.vector) - truth) ** 2)
    return found


def shares(seeds: range, effect: float, drift: float) -> dict[str, float]:
    mean = pd.DataFrame([excess_briers(seed, effect, drift) for seed in seeds]).mean()
    return {
        f"of {rival}{when}": mean[f"revised{when}"] / mean[rival + when]
        for when in ("", " later")
        for rival in ("kept", "refitted")
    }


if __name__ == "__main__":
    seeds = range(1000, 1000 + int(sys.argv[1]) if sys.argv[1:] else 1040)
    table = {(new, drift): shares(seeds, NEW_EFFECTS[new], DRIFTS[drift]) for new in NEW_EFFECTS for drift in DRIFTS}
    print(pd.DataFrame(table).T.round(2).to_string())
