import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from dynupdate.stats import cusum


@given(st.lists(st.integers(-12, 4), min_size=1, max_size=60))
def test_the_null_distribution_is_that_of_adding_patients_one_by_one(halves):
    for evidence in cusum.gather(np.zeros(len(halves)), np.array(halves) / 2):
        exact = np.zeros(1601)
        exact[800] = 1
        for count, risk, score in zip(evidence.counts, evidence.risks, evidence.scores, strict=True):
            for _ in range(int(count)):
                exact = (1 - risk) * exact + risk * np.roll(exact, int(score))
        totals, chances = evidence.null
        assert chances == pytest.approx(exact[totals.astype(int) + 800], abs=1e-8)
        assert chances.sum() == pytest.approx(1)


def test_a_period_adds_steiners_weights():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-1.5, 1, 400)
    y, p = (rng.random(400) < expit(log_odds + 0.7)).astype(float), expit(log_odds)
    chart = cusum.advance(cusum.Chart(), cusum.gather(y, log_odds)[0], np.log(2), 0.01)
    assert chart.value * cusum.UNIT == pytest.approx((y * np.log(2) - np.log(1 - p + 2 * p)).sum(), abs=0.06)
    assert chart.alarm


@pytest.mark.parametrize("kind, tilt", [(0, 0.3), (0, -0.3), (1, 0.1)])
def test_limits_give_the_stated_rate_as_volume_changes(kind, tilt):
    """20,000 charts run side by side on simulated patients, against limits that saw none of them."""
    rng, chart, values = np.random.default_rng(1), cusum.Chart(), np.zeros(20_000)
    for size in (300, 60, 200, 400, 100):
        evidence = cusum.gather(np.zeros(size), rng.normal(-1.2, 0.8, size))[kind]
        chart = cusum.advance(chart._replace(value=0), evidence, tilt, 0.02)._replace(value=0)
        totals = (
            rng.binomial(evidence.counts.astype(int), evidence.risks, (len(values), len(evidence.risks)))
            @ evidence.scores
        )
        values = np.maximum(values + np.rint((tilt * totals - evidence.cost(tilt)) / cusum.UNIT), 0)
        assert 0.012 < np.mean(values > chart.limit) < 0.023
        values = values[values <= chart.limit]


def test_a_chart_starts_afresh_after_an_alarm():
    evidence = cusum.gather(np.arange(100) % 4 == 0, np.full(100, -1.2))[0]
    rung = cusum.Chart(90, 30, (0.5, 0.5))
    assert cusum.advance(rung, evidence, 0.4, 0.01) == cusum.advance(cusum.Chart(), evidence, 0.4, 0.01)
