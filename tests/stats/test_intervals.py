import shutil
import subprocess

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from statsmodels.stats.rates import confint_poisson
from statsmodels.stats.weightstats import DescrStatsW

from dynupdate.stats.metrics import Sample, measures, net_benefit, poisson_ratio

# pROC 1.18: ci.auc(roc(y, log_odds, direction = "<"), method = "delong", conf.level = 0.9) on `tied()`
PROC = (0.764550264550, 0.660852586414, 0.868247942686)


def simulated(size, seed=0):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-1.3, 1, size)
    return Sample.of((rng.random(size) < expit(-0.3 + 0.8 * log_odds)).astype(float), expit(log_odds))


def tied():
    index = np.arange(60)
    return Sample.of((index * 7 % 11 + index // 8 > 10).astype(float), expit(index // 4 / 5 - 2))


def test_the_auc_and_its_interval_are_those_of_proc():
    assert measures(tied(), 0.9)["auc"] == pytest.approx(PROC, abs=1e-9)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_proc_still_agrees_on_other_data():
    sample = simulated(400)
    script = 'd <- read.table(file("stdin")); cat(pROC::ci.auc(d$V1, d$V2, direction = "<", quiet = TRUE))'
    rows = "".join(f"{y} {x}\n" for y, x in zip(sample.y, sample.log_odds, strict=True))
    answer = subprocess.run(["Rscript", "-e", script], input=rows, text=True, capture_output=True, check=True).stdout
    low, value, high = map(float, answer.split())
    assert measures(sample, 0.95)["auc"] == pytest.approx((value, low, high), abs=1e-6)


@pytest.mark.parametrize("confidence", [0.8, 0.99])
def test_calibration_and_brier_intervals_are_those_of_statsmodels(confidence):
    sample = simulated(500)
    y, x, found, alpha = sample.y, sample.log_odds, measures(sample, confidence), 1 - confidence
    line = sm.Logit(y, sm.add_constant(x)).fit(disp=0)
    level = sm.GLM(y, np.ones(500), sm.families.Binomial(), offset=x).fit(tol=1e-12)
    fits = {"intercept": (line, 0), "slope": (line, 1), "in_the_large": (level, 0)}
    for name, (fit, place) in fits.items():
        assert found[f"calibration_{name}"] == pytest.approx((fit.params[place], *fit.conf_int(alpha)[place]), abs=1e-5)
    errors = DescrStatsW((y - sample.risks) ** 2)
    assert found["brier"] == pytest.approx((errors.mean, *errors.zconfint_mean(alpha)))
    assert found["scaled_brier"].value == pytest.approx(1 - errors.mean / y.var())
    assert found["log_loss"].value == pytest.approx(-sm.families.Binomial().loglike(y, sample.risks) / 500)


def test_intervals_cover_at_their_nominal_rate():
    def everything(sample):
        return measures(sample, 0.9) | {"net_benefit": net_benefit(sample, 0.2, 0.9)}

    # The whole population: a fine grid of risks, weighted by their density and by the chance of each outcome.
    grid = np.linspace(-7.3, 4.7, 20001)
    density, risk = 100 * np.exp(-((grid + 1.3) ** 2) / 2), expit(-0.3 + 0.8 * grid)
    truth = everything(
        Sample(
            np.repeat([0.0, 1], len(grid)),
            np.tile(expit(grid), 2),
            np.r_[1 - risk, risk] * np.tile(density, 2),
            np.ones(2 * len(grid)),
        )
    )
    trials = [everything(simulated(456, seed)) for seed in range(1000)]
    for name, (value, _, _) in truth.items():
        assert np.mean([each[name].low <= value <= each[name].high for each in trials]) == pytest.approx(
            0.9, abs=0.03
        ), name


@given(st.integers(0, 1000))
def test_a_weight_stands_for_that_many_patients(seed):
    sample, counts = simulated(60, seed), np.random.default_rng(seed).integers(1, 5, 60)
    weighted = measures(Sample(sample.y, sample.risks, counts.astype(float), np.ones(60)), 0.95)
    repeated = measures(Sample.of(sample.y.repeat(counts), sample.risks.repeat(counts)), 0.95)
    assert np.array(list(weighted.values())) == pytest.approx(np.array([repeated[name] for name in weighted]), rel=1e-4)


def test_with_no_events_what_is_undefined_is_left_out():
    found = measures(Sample.of(np.zeros(50), np.full(50, 0.1)), 0.95)
    assert set(found) == {"observed_over_expected", "brier", "log_loss"}
    assert found["observed_over_expected"] == pytest.approx((0, 0, 3.6889 / 5), abs=1e-4)


@pytest.mark.parametrize("events", [1, 4, 30])
def test_the_exact_ratio_is_that_of_statsmodels(events):
    ends = confint_poisson(events, 12.5, method="exact-c", alpha=0.1)
    assert poisson_ratio(events, 12.5, 0.9) == pytest.approx((events / 12.5, *ends))


def test_rounding_error_breaks_no_tie():
    sample = tied()
    blurred = Sample.of(sample.y, sample.risks + 1e-16 * sample.y)
    assert measures(blurred, 0.9)["auc"] == pytest.approx(PROC, abs=1e-9)
