"""Faults that other tools have shown, each with its right value."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from dynupdate.periods import Calendar
from dynupdate.stats import metrics
from dynupdate.stats.metrics import Sample, measures, net_benefit
from dynupdate.update.target import Rows
from dynupdate.update.timeline import Timeline
from tests.extracts import DAY, OUTCOME, Registry, changed
from tests.folder import patients
from tests.steps import take_steps

Y, P = np.array([0.0, 0, 1, 0, 1, 1]), np.array([0.1, 0.2, 0.3, 0.6, 0.7, 0.9])
FRAME = patients()
RISKS = 1 / (1 + np.exp(5.5 - 0.08 * FRAME.age))
SCORE = {"formula": None, "score": "risk", "scale": "probability"}


def steps(periods, start, **policy):
    """`periods` holds (x, y) for periods 1, 2 and so on."""
    by_period = {
        period: Rows(
            np.column_stack([np.ones(len(y)), x]),
            np.array(y, float),
            np.full(len(y), Calendar().start(period), "M8[D]"),
        )
        for period, (x, y) in enumerate(periods, 1)
    }
    timeline = Timeline(by_period, ("Intercept", "x"), Calendar(), 0)
    return [each.decision for each in take_steps(timeline, by_period, start, window=1, **policy)]


def test_the_two_calibration_intercepts():
    found = measures(Sample.of(Y, P), 0.95)
    values = [found[f"calibration_{name}"].value for name in ("in_the_large", "intercept", "slope")]
    assert values == pytest.approx([0.199213, 0.229847, 1.123279], abs=1e-6)


def test_an_event_at_a_risk_of_zero():
    found = measures(Sample.of(np.append(Y, 1), np.append(P, 0)), 0.95)
    assert found["brier"].value == pytest.approx(0.285714, abs=1e-6)
    assert np.isfinite([found["log_loss"].value, found["calibration_in_the_large"].value]).all()


def test_tied_deciles():
    y, p = np.array([0.0, 1, 0, 0, 0, 0, 0, 0, 1, 1]), np.array([0.1] * 8 + [0.5, 0.9])
    expected = (1 - 0.8) ** 2 / 0.72 + 0.25 / 0.25 + 0.01 / 0.09
    for order in (np.arange(10), np.random.default_rng(0).permutation(10)):
        assert metrics.hosmer_lemeshow(Sample.of(y[order], p[order])) == pytest.approx((expected, 3))
    assert np.isnan(metrics.hosmer_lemeshow(Sample.of(y[:8], p[:8]))[0])


def test_a_chance_of_surviving(tmp_path):
    area = 1 - metrics.auc(FRAME.outcome[:600].to_numpy(), RISKS[:600].to_numpy())
    assert metrics.auc(Y, 1 - P) == pytest.approx(1 / 9)
    assert (
        f"AUC is {area:.2f}, so it looks reversed"
        in Registry(tmp_path, FRAME.assign(risk=1 - RISKS), model=SCORE).refusal()
    )


def test_ties_at_the_threshold():
    sample = Sample.of(np.array([1.0, 0, 1, 0]), np.array([0.2, 0.2, 0.5, 0.1]))
    assert net_benefit(sample, 0.2, 0.95).value == pytest.approx(0.4375)


def test_partial_separation():
    [decision] = steps([([0, 0, 0, 0, 1, 1], [0, 1, 0, 1, 0, 0])], [0.0, 0], strategy="refit", min_events=1)
    assert -6 < decision.proposal.coefficients[1] < 0
    assert "`x`" in decision.reason


def test_periods_without_events_or_rows():
    decisions = steps([([0] * 40, [0] * 40), ([], []), ([0] * 40, [0, 1] * 20)], [-1.0, 0], strategy="intercept")
    assert [decision.action for decision in decisions] == ["held", "held", "intercept"]


def test_a_constant_predictor():
    [decision] = steps([([0] * 40, [0, 1] * 20)], [-1.0, 0.7], strategy="refit")
    assert decision.proposal.coefficients == pytest.approx([0, 0.7], abs=0.02)


@pytest.mark.parametrize("words", [(False, True), ("no", "yes"), ("N", "Y")])
def test_outcomes_as_words(tmp_path, words):
    registry = Registry(tmp_path, FRAME.assign(outcome=np.take(words, FRAME.outcome)))
    assert registry.rows()[OUTCOME].tolist() == FRAME.outcome.tolist()


@pytest.mark.parametrize("words", [(1, 2), ("Alive", "Dead")])
def test_outcomes_that_need_the_event_named(tmp_path, words):
    registry = Registry(tmp_path, FRAME.assign(outcome=np.take(words, FRAME.outcome)))
    assert '"{}", "{}"'.format(*words) in registry.refusal()
    registry.configure(data={"event": words[1]})
    assert registry.rows()[OUTCOME].tolist() == FRAME.outcome.tolist()


@pytest.mark.parametrize("only_known", [False, True])
def test_immature_cohorts_wait(tmp_path, only_known):
    frame = FRAME[(FRAME.index < 600) | (FRAME.outcome == 1)] if only_known else FRAME
    registry = Registry(tmp_path, frame, data={"horizon": "9 months", "followed_until": None})
    assert [period.state for period in registry.dry_run().periods] == ["baseline"] * 4 + ["waits"] * 4


@pytest.mark.parametrize(("wins", "age"), [("first", FRAME.age[0]), ("last", 33)])
def test_a_corrected_row_appended(tmp_path, wins, age):
    registry = Registry(tmp_path, pd.concat([FRAME, FRAME[:1].assign(age=33, date=pd.Timestamp("2021-10-01"))]))
    assert "`duplicates" in registry.refusal()
    registry.configure(data={"duplicates": wins})
    assert (len(registry.rows()), registry.rows().age["P000000"]) == (1200, age)
    assert registry.read(since=207).tallies[200].rows == 150 - (wins == "last")


def test_an_unseen_category(tmp_path):
    registry = Registry(tmp_path, changed(FRAME, "sex", {700: "M"}))
    assert registry.dry_run().periods[4].flow.left_out == {"`sex` has an unseen level that is too rare to name": 1}
    registry.configure(data={"columns": {"sex": {"map": {"M": "male"}}}})
    mapped, male = registry.baseline().risks(pd.DataFrame({"age": 60, "sex": ["M", "male"]}))[0]
    assert mapped == male


@pytest.mark.parametrize("first", [0, 600])
def test_age_999(tmp_path, first):
    registry = Registry(tmp_path, changed(FRAME, "age", dict.fromkeys(range(first, first + 3), 999)))
    assert registry.dry_run().periods[first // 150].flow.patients == 147
    without = Registry(tmp_path / "without", FRAME.drop(range(first, first + 3)))
    assert registry.baseline().coefficients == pytest.approx(without.baseline().coefficients)


def test_a_missing_predictor(tmp_path):
    risks, problems = Registry(tmp_path).baseline().risks(changed(FRAME[:5], "age", {2: None}))
    assert np.isnan(risks).tolist() == [False, False, True, False, False]
    assert problems.counts() == {"`age` is missing": 1}


def test_missing_codes_are_per_column(tmp_path):
    frame = changed(FRAME, "age", {0: -99}).assign(outcome=FRAME.outcome.replace(0, -99))
    first = Registry(tmp_path, frame, data={"event": 1, "columns": {"age": {"missing": [-99]}}}).dry_run().periods[0]
    assert (first.flow.patients, first.flow.left_out, first.events) == (
        149,
        {"`age` is missing": 1},
        FRAME.outcome[1:150].sum(),
    )


@pytest.mark.parametrize(("pattern", "months"), [("%d/%m/%Y", [4, 7]), ("%m/%d/%Y", [1, 1])])
def test_day_or_month_first(tmp_path, pattern, months):
    registry = Registry(tmp_path, FRAME[:2].assign(date=["01/04/2020", "01/07/2020"]))
    assert "`date_format" in registry.refusal()
    registry.configure(data={"date_format": pattern})
    assert list(registry.rows()[DAY].dt.month) == months


@pytest.mark.parametrize("written", [22006, 20200401, "01APR2020", "01APR2020:00:00:00"])
def test_dates_from_statistical_packages(tmp_path, written):
    registry = Registry(tmp_path, FRAME[:1].assign(date=written))
    if written == 22006:
        assert '`date_format = "days since 1960-01-01"`' in registry.refusal()
        registry.configure(data={"date_format": "days since 1960-01-01"})
    assert registry.rows()[DAY].iloc[0].date() == date(2020, 4, 1)


@pytest.mark.parametrize("intercept", [-5.5, 0.004])
@pytest.mark.parametrize("until", ["2020Q4", "2019Q4"])
def test_odds_ratios_as_coefficients(tmp_path, intercept, until):
    model = {"coefficients": {"Intercept": intercept, "age": 1.083, "sex[male]": 1.65}, "baseline_until": until}
    assert "odds ratios" in Registry(tmp_path, model=model).refusal()


def test_a_score_in_percent_with_zeros(tmp_path):
    registry = Registry(tmp_path, changed(FRAME.assign(risk=100 * RISKS), "risk", {0: 0, 700: 0}), model=SCORE)
    assert "plausible range, 0 to 1" in registry.refusal()
    registry.configure(model={"scale": "percent"})
    result = registry.dry_run()
    assert sum(period.flow.patients for period in result.periods) == 1200
    assert any(note.startswith("2 scores are exactly") for note in result.notes)
    registry.save(FRAME.assign(risk=RISKS))
    assert "`scale`" in registry.refusal()


def test_corrected_rows_are_reported_and_decisions_stand(tmp_path):
    registry = Registry(tmp_path, update={"strategy": "intercept"})
    registry.do("run")
    before = registry.story()
    registry.save(changed(FRAME, "outcome", {760: 1 - FRAME.outcome[760]}))
    result = registry.do("run")
    assert "2021Q2" in result.out + result.err
    assert "2021Q1" not in result.err
    assert registry.story() == before
