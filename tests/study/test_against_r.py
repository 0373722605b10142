import numpy as np
import pandas as pd
import pytest

from dynupdate import compare, load_config
from dynupdate.study.arms import PUBLISHED
from dynupdate.study.paper import fit_like_glm

ARM = ["strategy", "interval", "window"]
DELAYS = {"aids2": 4, "cardiacsurgery": 1, "colon": 4, "ist": 2}
EXACT = ["brier", "auc", "calibration_intercept", "calibration_slope", "calibration_in_the_large", "updates"]


@pytest.mark.parametrize("as_published", [True, False])
@pytest.mark.parametrize("name", DELAYS)
def test_all_41_arms(shared, name, as_published):
    config = load_config(shared / "data" / f"{name}.toml")
    study = compare(config, strategies=None if as_published else PUBLISHED, as_published=as_published, workers=1)
    stem = shared / "reference" / f"{name}-delay{0 if as_published else DELAYS[name]}"
    theirs, ours = pd.read_csv(f"{stem}-summary.csv", index_col=ARM), study.summary.set_index(ARM)
    assert sorted(ours.index) == sorted(theirs.index)
    ours = ours.loc[theirs.index]
    unguarded = ours.guarded == 0
    sound = unguarded & ~theirs.degenerate
    assert unguarded.all() if as_published else sound.sum() >= 29
    np.testing.assert_allclose(ours.brier[unguarded], theirs.brier[unguarded], rtol=0.01)
    ours, theirs = ours[sound], theirs[sound]
    np.testing.assert_allclose(ours[EXACT], theirs[EXACT], atol=1e-6, rtol=0)
    np.testing.assert_allclose(ours.hosmer_lemeshow, theirs.hosmer_lemeshow, rtol=0.02)
    np.testing.assert_allclose(ours.wilcoxon_p_vs_never, theirs.wilcoxon_p_vs_never, atol=0.01)

    periods = pd.read_csv(f"{stem}-periods.csv").merge(study.periods, "outer", [*ARM, "period"], suffixes=("_r", ""))
    periods = periods.set_index(ARM).loc[ours.index]
    np.testing.assert_allclose(periods.brier, periods.brier_r, atol=1e-6, rtol=0)
    assert periods.action.tolist() == periods.action_r.tolist()


def test_an_unguarded_fit_that_runs_off_stays_far_from_overflow():
    """R stops around 1e15. An unbounded step reaches 1e303 here, and the next update overflows."""
    y, offset = np.array([0, 1, 0, 0, 1.0]), np.array([27, 4, 1, -1, 1.0])
    assert abs(fit_like_glm(np.ones((5, 1)), y, offset)[0]) < 1e20
