import re

import numpy as np
import pandas as pd
import pytest

from dynupdate import InputError, compare, load_config
from dynupdate.study.registry_files import write_registry
from dynupdate.study.repeat import repeat
from dynupdate.study.simulate import simulate_patients, simulate_registry

ONE = {"strategies": ["intercept"], "intervals": [2], "windows": [4]}


@pytest.mark.parametrize("as_published", [True, False])
def test_a_history_is_the_study_of_that_seeds_registry(tmp_path, as_published):
    design = {"drift": "abrupt", "volume": 200, "event_rate": 0.3}
    result = repeat(2, seed=7, as_published=as_published, **design, **ONE)
    registry = simulate_registry(seed=8, **design)
    path = write_registry(registry, tmp_path)[1]
    if as_published:
        registry = simulate_patients(seed=8, **design)
        path.write_text(re.sub(r"(?m)^(days|status|event|competing) = .*", "", path.read_text()))
    study = compare(load_config(path), registry, as_published=as_published, **ONE)
    excess = np.mean(
        (study.predictions("intercept", 2, 4).to_numpy() - registry.true_risk[registry.date >= "2010"]) ** 2
    )
    arms = result.histories.set_index(["strategy", "seed"])
    assert arms.excess_brier["intercept", 8] == pytest.approx(excess)
    never, intercept = (arms.excess_brier[name].mean() for name in ("never", "intercept"))
    assert result.summary.share_of_never.tolist() == pytest.approx([1, intercept / never])
    assert result.summary.beats_never.tolist() == [0, 1]


def test_histories_without_a_baseline_are_counted():
    result = repeat(6, volume=40, event_rate=0.02, strategies=["never"])
    assert result.notes == [
        f"{6 - len(result.histories)} of 6 histories are left out: their baseline could not be fitted."
    ]
    with pytest.raises(InputError, match="raise the volume"):
        repeat(2, volume=2, event_rate=0.01)


@pytest.mark.slow
def test_processes_give_the_same_bits():
    alone, spread = (repeat(4, intervals=[4], windows=[4], workers=workers).histories for workers in (1, 2))
    pd.testing.assert_frame_equal(alone, spread, check_exact=True)


@pytest.mark.slow
def test_the_papers_pattern():
    rows = repeat(30, intervals=[1], windows=[1], as_published=True).summary.set_index("strategy")
    assert rows.median_auc[["intercept", "refit"]].tolist() == pytest.approx([0.605, 0.570], abs=0.015)
    assert rows.median_calibration_slope[["intercept", "refit"]].tolist() == pytest.approx([0.758, 0.021], abs=0.1)
    assert rows.median_updates["closed-test"] == pytest.approx(12, abs=3)


@pytest.mark.slow
@pytest.mark.parametrize("drift", ["stable", "gradual"])
def test_the_paired_interval_covers_what_an_arm_truly_gained(tmp_path, drift):
    config, covered = load_config(write_registry(simulate_registry(volume=1), tmp_path)[1]), []
    for seed in range(30):
        registry = simulate_registry(drift, seed)
        study = compare(config, registry, strategies=["intercept", "refit"], intervals=[1], windows=[1, 8])
        truth = registry.true_risk[registry.date >= "2010"].to_numpy()
        excess = {arm: np.mean((study.predictions(*arm) - truth) ** 2) for arm in study.results}
        gains = pd.Series([excess[arm] - excess["never", 1, 1] for arm in study.arms])
        covered += gains.between(study.summary.brier_difference_low, study.summary.brier_difference_high).tolist()
    assert np.mean(covered) >= 0.93
