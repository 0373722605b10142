import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from dynupdate.monitor.profile import Pool, Profile
from dynupdate.stats.metrics import Sample, measures, net_benefit


@given(st.lists(st.integers(-8, 8), min_size=5, max_size=200), st.integers(1, 30))
def test_groups_hold_at_least_five_and_keep_the_mean(values, most):
    counts, means, _ = np.array(Profile.of(Sample.of(np.zeros(len(values)), expit(values)), most).groups[0]).T
    assert counts.min() >= 5 and counts.sum() == len(values)
    assert means @ counts == pytest.approx(sum(values), abs=0.001 * len(values))


def test_a_few_events_are_never_profiled():
    with pytest.raises(ValueError, match="give one away"):
        Profile.of(Sample.of(np.r_[np.ones(4), np.zeros(50)], np.full(54, 0.5)), 10)


@pytest.mark.parametrize("step", [1e-9, 0.7])
def test_pooled_figures_are_those_of_all_patients_together(step):
    """Risk falls from period to period, so an average of the periods' AUCs would be far too low."""
    rng = np.random.default_rng(0)
    x = (rng.normal(np.linspace(0, -2, 12)[:, None], 0.6, (12, 456)) / step).round() * step
    y = (rng.random(x.shape) < expit(0.9 * x - 0.2)).astype(float)
    pool = Pool().plus(Profile.of(Sample.of(*period), 100) for period in zip(y, expit(x), strict=True))
    everyone = Sample.of(y.ravel(), expit(x.ravel()))
    found, right = pool.measures(0.95), measures(everyone, 0.95)
    for name in ("observed_over_expected", "brier", "scaled_brier", "log_loss"):
        assert found[name].value == pytest.approx(right[name].value, abs=1e-9)
    del right["hosmer_lemeshow"]
    for name, measure in right.items():
        assert found[name] == pytest.approx(measure, abs=0.005 if "calibration" in name else 0.001), name
    assert net_benefit(pool.sample(), 0.3, 0.95) == pytest.approx(net_benefit(everyone, 0.3, 0.95), abs=0.002)
