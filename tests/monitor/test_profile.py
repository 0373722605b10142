from collections import Counter
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from dynupdate.monitor.profile import COARSE, Pool, Profile
from dynupdate.stats.metrics import Sample, measures, net_benefit


@given(st.lists(st.integers(-8, 8), min_size=5, max_size=200), st.integers(1, 30), st.floats(0.01, 0.99))
def test_groups_hold_at_least_five_whatever_the_outcomes(values, most, threshold):
    def sizes(y):
        found = Counter()
        for weight, at, _ in chain(*Profile.of(Sample.of(y, expit(values)), most, [threshold, 0.5]).groups):
            found[at] += weight
        return found

    groups = sizes(np.zeros(len(values)))
    assert min(groups.values()) >= 5 and groups.total() == len(values)
    assert sizes((np.arange(len(values)) % 7 == 0).astype(float)) == groups


@pytest.mark.parametrize("lost", [0, 0.3])
def test_net_benefit_is_exact_at_a_threshold_and_a_tie_is_treated(lost):
    rng = np.random.default_rng(0)
    risks = rng.beta(2, 8, (6, 200)).round(2).clip(0.01)
    y, weights = (rng.random(risks.shape) < risks).astype(float), (rng.random(risks.shape) >= lost).astype(float)
    weights /= weights.mean(axis=1, keepdims=True)
    periods = [Sample.of(*each) for each in zip(y, risks * (1 - 1e-15), weights, strict=True)]
    pool = Pool().plus(Profile.of(each, 100, (0.1, 0.2, 0.55)) for each in periods)
    pool = Pool.model_validate_json(pool.model_dump_json())
    for threshold in (0.1, 0.2, 0.55):
        right = net_benefit(Sample.of(y.ravel(), risks.ravel(), weights.ravel()), threshold, 0.95)
        assert pool.is_exact_at(threshold)
        assert pool.net_benefit(threshold, 0.95).value == pytest.approx(right.value, abs=1e-9)
        assert pool.net_benefit(threshold, 0.95) == pytest.approx(tuple(right), abs=5e-4)
    assert not pool.is_exact_at(0.3)


@pytest.mark.parametrize("size", [6, 12, 40])
def test_small_batches_pool_without_bias(size):
    rng = np.random.default_rng(size)
    x = rng.normal(-1.5, 1, (12_000 // size, size))
    y = (rng.random(x.shape) < expit(x)).astype(float)
    pool = Pool(resolution=COARSE).plus(Profile.of(Sample.of(*each), 20) for each in zip(y, expit(x), strict=True))
    found = pool.measures(0.95)
    for name, right in measures(Sample.of(y.ravel(), expit(x.ravel())), 0.95).items():
        assert name == "hosmer_lemeshow" or found[name].low < right.value < found[name].high, name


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
    assert pool.net_benefit(0.3, 0.95) == pytest.approx(net_benefit(everyone, 0.3, 0.95), abs=0.002)
