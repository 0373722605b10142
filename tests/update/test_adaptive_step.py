"""The adaptive updater inside the step, and against the paper's arms."""

import runpy
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import accuracy
from dynupdate.periods import Calendar, Span
from dynupdate.stats.logistic import expit
from dynupdate.update.target import Rows
from dynupdate.update.timeline import Timeline
from tests.steps import take_steps

TRUTH = np.array([-1.5, 0.8])
CALENDAR = Calendar("quarter", Span(days=30))


def registry(shifts, n=2000):
    """Period 0 is the baseline."""
    rng, by_period = np.random.default_rng(0), {}
    for period, shift in enumerate([0, *shifts]):
        x = np.column_stack([np.ones(n), rng.normal(size=n)])
        y = (rng.random(n) < expit(x @ TRUTH + shift)).astype(float)
        by_period[period] = Rows(x, y, np.full(n, np.datetime64(CALENDAR.start(period))))
    return Timeline(by_period, ("Intercept", "age"), CALENDAR, 0)


def run(cohorts, periods, state=None, **policy):
    return take_steps(cohorts, periods, state or TRUTH, **policy)[-1]


def test_a_decision_says_what_moved_and_has_an_interval_for_each_coefficient():
    decision = run(registry([0, -0.7]), [1, 2]).decision
    assert "odds fell" in decision.reason
    assert ((decision.proposal.standard_errors > 0.01) & (decision.proposal.standard_errors < 0.5)).all()


def test_switching_to_it_mid_history_gives_what_it_would_have_given_all_along():
    cohorts = registry(-0.1 * np.arange(6))
    switched = run(cohorts, [5, 6], run(cohorts, range(1, 5), strategy="intercept").state)
    assert np.array_equal(switched.champion, run(cohorts, range(1, 7)).champion)


def test_after_a_rollback_a_period_without_patients_does_not_undo_it():
    cohorts = registry([-0.8] * 4)
    state = run(cohorts, range(1, 5)).state
    assert state.champion.vector[0] < TRUTH[0] - 0.6
    rolled_back = replace(state, serving=(*state.serving, (CALENDAR.start(5), state.baseline)), overruled=True)
    assert run(cohorts, [5], rolled_back).decision.proposal.coefficients == pytest.approx(TRUTH, abs=0.05)


def test_a_yearly_update_does_not_serve_one_season_all_year():
    cohorts = registry(0.4 * np.sin(np.pi * np.arange(1, 17) / 2 + 0.8))
    assert run(cohorts, range(1, 17), interval=4).champion[0] == pytest.approx(TRUTH[0], abs=0.08)
    assert abs(run(cohorts, range(1, 17)).champion[0] - TRUTH[0]) > 0.2


@pytest.mark.slow
def test_on_each_public_cohort_it_is_within_three_thousandths_of_the_papers_best_arm(shared):
    shares = accuracy.public(shared)["best of 17"]
    assert len(shares) == 4
    assert (shares < 1.003).all()


@pytest.mark.slow
def test_on_simulated_registries_it_has_under_half_the_error_of_the_papers_winner(shared):
    lung = runpy.run_path(str(shared / "drift_scenarios.py"))
    table = accuracy.simulated(lung["registry"], lung["SCENARIOS"], range(3))
    assert table.loc[("no delay", "geometric mean"), "intercept 1/1"] < 0.5
    assert table.loc[("1-year delay", "geometric mean"), "best of 17"] < 1
