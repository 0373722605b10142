"""The adaptive updater with event times, on simulated registries whose truth is known."""

import json
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from benchmarks import follow_up
from dynupdate.data.cohort import EVENT, FollowUp
from dynupdate.periods import Calendar, Span
from dynupdate.stats.logistic import expit
from dynupdate.update.adaptive import Adaptive
from dynupdate.update.target import Followed, Rows, Target
from dynupdate.update.timeline import Timeline
from tests.steps import take_steps

TRUTH = np.array([-1.6, 0.7, -0.4])
YEAR = Calendar("quarter", Span(months=12))
BASELINE_UNTIL, NOW = 7, 9  # the periods 10 to 13 are pending


def registry(n=1500, shift=lambda period: 0, power=lambda period: 0.6, calendar=YEAR, periods=14, seed=0):
    """By period. The hazard so far grows as `power` of the time."""
    rng, followed = np.random.default_rng(seed), {}
    for period in range(periods):
        x = np.column_stack([np.ones(n), rng.normal(size=(n, 2))])
        first, last = (np.datetime64(day) for day in (calendar.start(period), calendar.end(period)))
        arrival = first + rng.integers(0, (last - first).astype(int) + 1, n)
        share = (rng.exponential(size=n) / np.logaddexp(0, x @ TRUTH + shift(period))).clip(max=2) ** (
            1 / power(period)
        )
        length = calendar.horizon.days_from(arrival)
        days, cause = np.where(share < 1, np.floor(share * (length + 1)), length + 1), np.where(share < 1, EVENT, 0)
        followed[period] = Followed(x, FollowUp(arrival, days, cause.astype(np.int8)), [])
    return followed


def timeline(followed, calendar=YEAR, baseline_until=BASELINE_UNTIL):
    target = Target(calendar.horizon, timed=True)
    rows = {period: target.rows(each) for period, each in followed.items()}
    return Timeline(rows, ("Intercept", "age", "walk"), calendar, baseline_until, True, target, followed)


def proposal(followed, now=NOW, **policy):
    return take_steps(timeline(followed), range(BASELINE_UNTIL + 1, now + 1), TRUTH, **policy)[-1].decision.proposal


def with_pending(followed, change):
    return {period: change(each) if period > NOW else each for period, each in followed.items()}


def unreported(missing):
    """Events for which `missing(days before the cut-off)` holds are on record as survivors."""

    def change(each):
        known = each.follow_up
        gone = (known.cause == EVENT) & missing(
            (np.datetime64(YEAR.cut_off(NOW)) - known.arrival).astype(int) - known.days
        )
        days, cause = np.where(gone, 400, known.days), np.where(gone, 0, known.cause)
        return replace(each, follow_up=replace(known, days=days, cause=cause))

    return change


def deaths_only(each):
    known = each.follow_up
    dead = (known.cause == EVENT) & (known.days <= (np.datetime64(YEAR.cut_off(NOW)) - known.arrival).astype(int))
    return Followed(each.x[dead], known[dead], [])


def test_a_fall_among_pending_patients_is_learnt_a_year_sooner():
    followed = registry(shift=lambda period: -0.6 * (period > NOW))
    early, late = proposal(followed), proposal(followed, early=False)
    assert early.coefficients == pytest.approx(TRUTH - [0.6, 0, 0], abs=0.15)
    assert late.coefficients == pytest.approx(TRUTH, abs=0.15)
    assert "also used the follow-up so far" in early.reason
    assert "follow-up" not in late.reason


def test_without_drift_it_narrows_the_intervals_and_still_covers_the_truth():
    followed = registry()
    early, late = proposal(followed), proposal(followed, early=False)
    assert (early.standard_errors < late.standard_errors).all()
    assert (np.abs(early.coefficients - TRUTH) < 2 * early.standard_errors).all()


@pytest.mark.parametrize("power", [0.35, 1.0], ids=["sooner", "later"])
@pytest.mark.parametrize("since", [NOW - 1, NOW + 1, NOW + 3, NOW + 4])
def test_a_change_of_timing_alone_leaves_the_risk_alone(power, since):
    followed = registry(4000, power=lambda period: power if period >= since else 0.6)
    assert proposal(followed).coefficients == pytest.approx(TRUTH, abs=0.12)


@pytest.mark.parametrize("n", [456, 5000])
@pytest.mark.parametrize(
    "fault",
    [
        deaths_only,
        unreported(lambda lag: lag < 999),
        unreported(lambda lag: lag < 180),
        unreported(lambda lag: lag < 45),
        unreported(lambda lag: lag < np.random.default_rng(0).exponential(90, len(lag))),
        unreported(lambda lag: np.arange(len(lag)) % 10 > 0),
    ],
    ids=["deaths only", "no events", "six months late", "six weeks late", "three months late on average", "a tenth"],
)
def test_a_broken_feed_of_pending_patients_teaches_almost_nothing(fault, n):
    followed = registry(n)
    misled = proposal(with_pending(followed, fault))
    assert misled.coefficients == pytest.approx(proposal(followed, early=False).coefficients, abs=0.05)


def test_a_decision_says_when_events_seem_to_be_reported_late():
    assert "late or incomplete" in proposal(with_pending(registry(), unreported(lambda lag: lag < 45))).reason


def test_the_memory_holds_nothing_of_pending_patients():
    followed = registry(300)
    first, second = (
        Adaptive().dump(take_steps(timeline(each), [8, NOW], TRUTH)[-1].state.memory)
        for each in (followed, with_pending(followed, deaths_only))
    )
    assert first == second
    assert first["timing"]["events"] > 400


def test_a_memory_without_timing_takes_it_from_the_last_years():
    past = timeline(registry(shift=lambda period: -0.6 * (period > NOW)))
    state = take_steps(past, [8], TRUTH)[-1].state
    stored = Adaptive().dump(state.memory)
    del stored["timing"]
    resumed, unbroken = (
        take_steps(past, [NOW], each)[-1].champion for each in (replace(state, memory=Adaptive().load(stored)), state)
    )
    assert resumed == pytest.approx(unbroken, abs=0.01)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 1000),
    n=st.sampled_from([0, 1, 12, 300]),
    unit=st.sampled_from(["month", "quarter", "year"]),
    horizon=st.sampled_from([Span(), Span(days=1), Span(days=30), Span(months=6), Span(months=18)]),
    power=st.sampled_from([0.01, 1, 50]),
    shift=st.sampled_from([-8, 0, 8]),
)
def test_any_history_gives_finite_results_that_survive_a_restart_exactly(seed, n, unit, horizon, power, shift):
    calendar = Calendar(unit, horizon)
    options = {"power": lambda period: power, "calendar": calendar, "seed": seed}
    followed = registry(n, lambda period: shift, periods=8, **options) | registry(300, periods=2, **options)
    past = timeline(followed, calendar, baseline_until=1)
    first, unbroken = take_steps(past, [2, 3], TRUTH)
    assume(first.state.memory)  # there is none while the first period is set aside
    memory = Adaptive().load(json.loads(json.dumps(Adaptive().dump(first.state.memory), allow_nan=False)))
    restarted = take_steps(past, [3], replace(first.state, memory=memory))[-1]
    assert restarted.state.memory.to_json() == unbroken.state.memory.to_json()
    found = unbroken.decision.proposal
    assert np.array_equal(found.coefficients, restarted.decision.proposal.coefficients)
    assert np.isfinite([found.coefficients, found.standard_errors]).all()


def test_loss_that_follows_the_risk_biases_nothing():
    def lose(each):
        known, rng = each.follow_up, np.random.default_rng(each.follow_up.arrival[0].astype(int))
        last_seen = np.floor(rng.exponential(1000 * np.exp(-0.5 * each.x[:, 1])))
        cause = np.where(last_seen < known.days, 0, known.cause)
        return replace(each, follow_up=replace(known, days=np.minimum(known.days, last_seen), cause=cause))

    followed = registry(4000)
    thinned = {period: lose(each) for period, each in followed.items()}
    assert timeline(thinned).rows(NOW).lost > 1000
    for early in (False, True):
        whole, found = (proposal(each, early=early) for each in (followed, thinned))
        assert found.coefficients == pytest.approx(whole.coefficients, abs=0.04)


def flags(shifts, horizon, seed, benefit=False):
    """456 patients a quarter; the first 12 quarters are the baseline. A benefit is the absence of the harm."""
    rng, rows = np.random.default_rng(seed), {}
    for period, shift in enumerate(shifts):
        x = np.column_stack([np.ones(456), rng.normal(size=(456, 2))])
        y = (rng.random(456) < expit(x @ TRUTH + shift)) != benefit
        rows[period] = Rows(x, y.astype(float), np.full(456, np.datetime64(date(1970, 1, 1))))
    target = Target(horizon, benefit=benefit)
    return Timeline(rows, ("Intercept", "age", "walk"), Calendar("quarter", horizon), 11, target=target)


FALL = np.interp(np.arange(36), [11, 23], [0, -0.72])


@pytest.mark.parametrize("years", [3, 5, 10])
def test_a_fall_that_stops_is_not_carried_on_over_a_long_horizon(years):
    for seed in range(3):
        past = flags(FALL, Span(months=12 * years), seed)
        x = past.rows(0).x
        served = [expit(x @ each.champion).mean() for each in take_steps(past, range(12, 36), TRUTH)]
        assert min(served) / expit(x @ TRUTH - 0.72).mean() > 0.75


def test_a_benefit_is_forecast_as_the_mirror_image_of_a_harm():
    harm, benefit = (
        take_steps(flags(FALL, YEAR.horizon, 0, benefit), range(12, 24), sign * TRUTH)[-1]
        for benefit, sign in ((False, 1), (True, -1))
    )
    assert benefit.champion == pytest.approx(-harm.champion, abs=1e-4)
    assert Adaptive().load(Adaptive().dump(benefit.state.memory)).benefit


@pytest.mark.slow
def test_it_gains_on_aids2_and_loses_on_no_public_cohort(shared):
    shares = follow_up.public(shared)["share"]
    assert shares["aids2", "1 year"] < 0.97
    assert (shares < 1.002).all()


@pytest.mark.slow
def test_on_simulated_registries_it_cuts_the_error_by_a_fifth_or_more(shared):
    assert follow_up.lung(shared, range(1)).loc["geometric mean", "geometric mean"] < 0.8
