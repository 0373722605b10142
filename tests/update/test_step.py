"""The contract that every strategy keeps, and each of the paper's against statsmodels."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2

from dynupdate.config.update import STRATEGIES
from dynupdate.periods import Calendar, Span
from dynupdate.stats.logistic import expit
from dynupdate.update.step import State
from dynupdate.update.strategies import UPDATERS
from dynupdate.update.target import Rows
from dynupdate.update.timeline import Timeline
from tests.steps import model_of, take_steps

CURRENT = np.array([-1.0, 0.8, -0.5, 0.6])
CALENDAR = Calendar("quarter", Span(months=6))
every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


def cohort(period, truth=CURRENT, n=500, seed=0):
    rng = np.random.default_rng([seed, period])
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 2)), rng.random(n) < 0.2])
    return Rows(x, (rng.random(n) < expit(x @ truth)).astype(float), np.full(n, np.datetime64(CALENDAR.start(period))))


def run(later, **policy):
    """Period 0 is the baseline."""
    cohorts = Timeline(dict(enumerate([cohort(0), *later])), ("Intercept", "a", "b", "flag"), CALENDAR, 0)
    return take_steps(cohorts, range(1, len(later) + 1), CURRENT, **policy)


def glm(y, x, offset=None):
    return sm.GLM(y, x, sm.families.Binomial(), offset=offset).fit(tol=1e-12)


@every_strategy
@settings(max_examples=15)
@given(seed=st.integers(0, 1000), sizes=st.lists(st.sampled_from([0, 1, 12, 40, 300]), min_size=3, max_size=5))
def test_any_cohorts_give_finite_risks_a_reason_and_untouched_inputs(strategy, seed, sizes):
    later = [cohort(period, n=n, seed=seed) for period, n in enumerate(sizes, start=1)]
    for each in later:
        each.x.flags.writeable = each.y.flags.writeable = False
    before = CURRENT.copy()
    steps = run(later, strategy=strategy, window=1)
    for each, again in zip(steps, run(later, strategy=strategy, window=1), strict=True):
        assert each.decision.reason and np.abs(each.champion).max() < 50
        assert np.array_equal(each.champion, again.champion)
        assert each.decision.promoted or each.state.champion is each.before.champion
    assert np.array_equal(CURRENT, before)


@every_strategy
def test_drift_is_followed_only_after_the_delay_and_only_when_due(strategy):
    drifted = CURRENT + np.array([-0.6, 0, 0, 0])
    steps = run([cohort(period, drifted, 3000) for period in range(1, 7)], strategy=strategy, interval=2, window=2)
    assert [each.decision.action for each in steps[::2]] == ["keep"] * 3
    served_by_baseline = [each.before.serving[0][1] is each.before.baseline for each in steps]
    assert served_by_baseline == [True] * 4 + [strategy == "never"] * 2
    assert steps[-1].champion == pytest.approx(CURRENT if strategy == "never" else drifted, abs=0.25)


@given(st.integers(0, 1000))
def test_the_papers_updates_are_maximum_likelihood(seed):
    later = cohort(1, CURRENT * [1.3, 0.7, 1.5, 0.5], seed=seed)
    x, y = (np.concatenate([getattr(each, name) for each in (cohort(0), later)]) for name in "xy")
    shift, line, refit = glm(y, x[:, :1], x @ CURRENT), glm(y, sm.add_constant(x @ CURRENT)), glm(y, x)
    one = np.eye(4)[0]
    expected = {
        "keep": CURRENT,
        "intercept": CURRENT + shift.params[0] * one,
        "intercept-slope": line.params[1] * CURRENT + line.params[0] * one,
        "refit": refit.params,
    }
    for strategy in list(expected)[1:]:
        assert run([later], strategy=strategy, window=2)[0].champion == pytest.approx(expected[strategy], abs=1e-7)

    likelihoods = [refit.model.loglike(CURRENT), shift.llf, line.llf]
    p_values = [chi2.sf(2 * (refit.llf - value), 4 - i) for i, value in enumerate(likelihoods)]
    for alpha in (0.05, 0.6):
        choice = next((name for name, p in zip(expected, p_values, strict=False) if p >= alpha), "refit")
        (closed,) = run([later], strategy="closed-test", window=2, alpha=alpha)
        tests = closed.decision.proposal.tests
        assert closed.decision.action == choice and [test.p for test in tests] == pytest.approx(p_values[: len(tests)])
        assert closed.champion == pytest.approx(expected[choice], abs=1e-7)

    share = max(0, 1 - 2 / (2 * (refit.llf - line.llf)))
    blend = expected["intercept-slope"] * (1 - share) + refit.params * share
    blend += glm(y, x[:, :1], x @ blend).params[0] * one
    assert run([later], strategy="shrunken-refit", window=2)[0].champion == pytest.approx(blend, abs=1e-6)


def test_too_few_events_hold_the_update_and_the_limit_is_a_setting():
    few = replace(cohort(1, n=20), y=(np.arange(20) < 4).astype(float))
    (held,) = run([few], strategy="intercept", window=1)
    assert (held.decision.action, held.decision.candidate) == ("held", None)
    assert "too few events" in held.decision.reason
    assert run([few], strategy="intercept", window=1, min_events=4)[0].decision.action == "intercept"


@pytest.mark.parametrize("strategy", ["intercept-slope", "refit", "closed-test", "shrunken-refit"])
def test_a_reversed_ranking_is_held(strategy):
    (held,) = run([cohort(1, CURRENT * [1, -1, -1, -1])], strategy=strategy, window=1)
    assert (held.decision.action, held.decision.candidate) == ("held", None)
    assert "not positive" in held.decision.reason


def test_a_large_move_becomes_the_challenger_and_the_limit_is_a_setting():
    later = [cohort(1, CURRENT + np.array([2.2, 0, 0, 0]))]
    (held,) = run(later, strategy="intercept", window=1)
    assert held.decision.action == "held" and held.decision.candidate
    assert run(later, strategy="intercept", window=1, max_shift=3)[0].decision.action == "intercept"


def test_a_constant_predictor_is_named_and_lowers_the_closed_tests_df():
    later = cohort(1, CURRENT * [1, 2, -1, 1])
    later = replace(later, x=later.x * [1, 1, 1, 0])
    (result,) = run([later], strategy="closed-test", window=1)
    assert [test.df for test in result.decision.proposal.tests] == [3, 2, 1]
    assert "`flag`" in result.decision.reason and result.champion[3] == pytest.approx(CURRENT[3])


def test_a_decision_in_mid_period_serves_only_those_who_arrive_from_then_on():
    two = replace(cohort(1, n=2), arrival=np.array(["1970-05-09", "1970-05-10"], "datetime64[D]"))
    days, models = (date.min, CALENDAR.start(2), date(1970, 5, 10)), [model_of(size * CURRENT) for size in (1, 2, 0)]
    state = State(models[0], tuple(zip(days, models, strict=True)))
    assert list(state.risks_in_force(two)) == [expit(two.x @ CURRENT)[0], 0.5]


def test_each_strategy_that_a_config_can_name_has_its_updater():
    assert list(UPDATERS) == list(STRATEGIES)


def test_an_updater_cannot_look_ahead():
    timeline = Timeline({1: cohort(1), 2: cohort(2)}, ("Intercept", "a", "b", "flag"), CALENDAR, 0).known_at(1)
    assert len(timeline.rows(1)) == 500
    for look in (lambda: timeline.rows(2), lambda: timeline.window(2, 2), lambda: timeline.known_at(2).rows(2)):
        with pytest.raises(LookupError, match="not known yet"):
            look()
