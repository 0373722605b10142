import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.site_flags import history
from dynupdate.monitor.sites import SiteWatch
from dynupdate.stats.funnel import OUTER, Funnel
from dynupdate.stats.metrics import Sample


def funnel(patients, events, risk=0.2):
    patients = np.asarray(patients, float)
    return Funnel(patients, np.asarray(events, float), risk * patients, risk**2 * patients, 0 * patients)


@pytest.mark.parametrize("size", [10, 50, 400])
def test_without_overdispersion_the_limits_are_the_exact_binomial_ones(size):
    low, high = (each[0] * 0.2 * size for each in funnel([size] * 9, [size / 5] * 9).limits(OUTER))
    events = np.arange(size + 1)
    assert ((events > high) == (binom.sf(events - 1, size, 0.2) < 0.001)).all()
    assert ((events < low) == (binom.cdf(events, size, 0.2) < 0.001)).all()


def test_the_spread_between_sites_is_recovered_and_outliers_do_not_widen_it():
    rng = np.random.default_rng(0)
    patients, true = rng.integers(100, 3000, 1000), rng.normal(1, 0.15, 1000)
    true[:10] = 2.5
    found = funnel(patients, rng.binomial(patients, 0.2 * true))
    assert found.spread == pytest.approx(0.15, abs=0.015)
    assert found.outliers[:10] == ["high"] * 10 and found.outliers[10:].count("") >= 985
    assert np.mean((found.shrunken - true)[10:] ** 2) < 0.9 * np.mean((found.ratios - true)[10:] ** 2)


@pytest.mark.parametrize("count", [3, 6, 12])
def test_one_outlier_among_few_sites_is_flagged_alone(count):
    assert funnel([2000] * count, [680] + [400] * (count - 1)).outliers == ["high"] + [""] * (count - 1)


@pytest.mark.parametrize(("patients", "events"), [([40], [30]), ([5, 5], [0, 0]), ([5] * 8, [5] * 8)])
def test_sites_with_nothing_to_tell_them_apart_are_not_flagged(patients, events):
    found = funnel(patients, events)
    assert not any(found.outliers) and np.isfinite(found.shrunken).all()


def test_small_identical_hospitals_are_shown_without_bias():
    found = history(0, yearly=12, quarters=24)
    assert len(found.funnel.ratios) == 200 and len(found.flagged) <= 1
    assert found.funnel.observed.sum() / found.funnel.expected.sum() == pytest.approx(1, abs=0.035)


@pytest.mark.parametrize(("benefit", "events", "rings"), [(False, 60, True), (False, 2, False), (True, 2, True)])
def test_the_chart_rings_for_worse_outcomes_only(benefit, events, rings):
    batch = Sample.of((np.arange(100) < events).astype(float), np.full(100, 0.3))
    watch = SiteWatch().after(7, {"north": batch}, {"north": "North"}, 0.01, benefit)
    assert watch.rang == ({"north": (7, "North")} if rings else {}) and not watch.charts


@pytest.mark.slow
def test_among_200_hospitals_one_with_twice_the_odds_is_flagged_and_the_others_seldom():
    runs = [history(seed, odds=2) for seed in range(100, 150)]
    assert np.mean([run.flagged.get(0) == "high" or 0 in set().union(*run.alarms) for run in runs]) >= 0.9
    assert np.mean([len(run.flagged.keys() - {0}) for run in runs]) / 199 <= 1 - OUTER
    assert np.mean([bool(set().union(*run.alarms[at : at + 4]) - {0}) for run in runs for at in (0, 4, 8)]) <= 0.05


@pytest.mark.parametrize("sites", [8, 12, 19])
def test_two_bad_hospitals_do_not_hide_each_other(sites):
    observed = np.random.default_rng(0).binomial(1000, [0.33, 0.33] + [0.2] * (sites - 2)).astype(float)
    funnel = Funnel(np.full(sites, 1000.0), observed, np.full(sites, 200.0), np.full(sites, 40.0), np.zeros(sites))
    assert funnel.outliers == ["high", "high"] + [""] * (sites - 2)
