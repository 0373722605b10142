import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit, logit

from dynupdate.stats.metrics import Sample
from dynupdate.stats.smoother import calibration_curve, quantiles


def test_the_curve_and_band_are_those_of_a_natural_spline_in_statsmodels():
    rng = np.random.default_rng(0)
    x = rng.normal(-1, 1, 1500)
    sample = Sample.of((rng.random(1500) < expit(x - 0.3 * x**2)).astype(float), expit(x))
    low, *inner, high = quantiles(sample, (0.05, 0.35, 0.65, 0.95)).tolist()
    formula = f"y ~ cr(x, knots={inner}, lower_bound={low}, upper_bound={high}) - 1"
    fit = smf.logit(formula, pd.DataFrame({"x": x, "y": sample.y})).fit(disp=0)
    curve = calibration_curve(sample, 0.8, (-3, 1))
    theirs = fit.get_prediction(pd.DataFrame({"x": logit(curve.predicted)}), which="linear").summary_frame(alpha=0.2)
    ours = np.column_stack([curve.observed, curve.low, curve.high])
    assert ours == pytest.approx(expit(theirs[["predicted", "ci_lower", "ci_upper"]].to_numpy()), abs=1e-5)
    assert curve.mean_error == pytest.approx(np.abs(fit.predict() - expit(x)).mean(), abs=1e-6)


def test_separated_outcomes_and_constant_risks_have_no_curve():
    x = np.linspace(-2, 2, 40)
    assert calibration_curve(Sample.of((x > 0).astype(float), expit(x)), 0.95, (-1, 1)) is None
    assert calibration_curve(Sample.of((x > 0).astype(float), expit(0 * x)), 0.95, (0, 0)) is None
