import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dynupdate.stats.paired import holm, not_beaten, paired_difference, wilcoxon


@pytest.mark.parametrize(
    ("differences", "from_r"),
    [
        ([0, 1.5, -0.5, 2, 2, 3, -2, 4, 0, 0.7, np.nan], 0.105603485317),
        ([1, -1], 1),
        ([0, 2], 1),
        (range(1, 25), 1.94224739173e-05),
        ([0, 0], np.nan),
    ],
)
def test_wilcoxon_matches_r(differences, from_r):
    assert wilcoxon(np.array(differences, float)) == pytest.approx(from_r, nan_ok=True)


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=40).filter(any))
def test_wilcoxon_matches_scipy(differences):
    expected = stats.wilcoxon(differences, correction=True, method="approx").pvalue
    assert wilcoxon(np.array(differences, float)) == pytest.approx(expected)


def test_holm_matches_r():
    adjusted = holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005, 0.6]))
    np.testing.assert_allclose(adjusted, [0.04, 0.09, np.nan, 0.09, 0.025, 0.6])


def test_the_difference_is_pooled_over_patients_and_skips_empty_periods():
    mean, margin = paired_difference(np.array([1, np.nan, 4]), np.array([300.0, 0, 100]))
    assert mean == 1.75
    assert np.isnan(margin)


def test_alternating_periods_give_the_paired_t_interval():
    differences = np.array([1.0, -2, 4])
    low, high = stats.ttest_1samp(differences, 0).confidence_interval(0.8)
    assert paired_difference(differences, np.full(3, 50.0), 0.8) == pytest.approx((1, (high - low) / 2))


@pytest.mark.parametrize(("periods", "correlation", "least"), [(6, 0, 0.94), (24, 0, 0.94), (24, 0.4, 0.88)])
def test_coverage_with_unequal_and_correlated_periods(periods, correlation, least):
    """The allowance for correlation is partial; tests/study/test_repeat.py measures coverage on registries."""
    rng = np.random.default_rng(0)
    patients, noise = rng.integers(50, 500, periods).astype(float), rng.standard_normal((4000, periods))
    for period in range(1, periods):
        noise[:, period] += correlation * noise[:, period - 1]
    mean, margin = paired_difference(noise / np.sqrt(patients), patients)
    assert least < np.mean(np.abs(mean) < margin) < 0.99


def test_an_arm_as_good_as_the_rest_is_seldom_beaten_and_a_bad_one_is():
    rng, patients = np.random.default_rng(0), np.full(24, 100.0)
    handicaps = np.append(np.zeros(20), 2)[:, None]
    kept = np.array([not_beaten(rng.standard_normal((21, 24)) + handicaps, patients) for _ in range(60)])
    assert kept[:, :20].mean() > 0.95
    assert kept[:, 20].mean() < 0.05


def test_copies_of_a_rival_do_not_hide_its_lead():
    rival = np.tile([-1.6, 0.4], 12)
    assert not_beaten(np.vstack([np.zeros(24), *[rival] * 40]), np.ones(24)).tolist() == [False] + [True] * 40
