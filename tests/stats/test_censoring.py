"""Weights for loss to follow-up, against Kaplan and Meier, R's riskRegression, and simulations with nobody lost."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from statsmodels.duration.survfunc import SurvfuncRight

from dynupdate.config.review import ReviewSettings
from dynupdate.data.cohort import EVENT, EVENT_FREE, FollowUp
from dynupdate.monitor.alarms import Watch
from dynupdate.periods import Span
from dynupdate.stats.logistic import fit
from dynupdate.stats.metrics import measures
from dynupdate.update.target import Followed, Target
from dynupdate.update.window import Window

TRUTH = np.array([-1.7, 0.6, 0.4, 0.3, 0])
# The day on which each patient would be lost, from their log odds in standard deviations and their site's effect.
LOSSES = {
    "by chance": lambda rng, z, site: rng.exponential(1000, len(z)),
    "in proportion": lambda rng, z, site: rng.exponential(1050 * np.exp(-0.6 * z)),
    "in a step": lambda rng, z, site: rng.uniform(0, 365 / np.where(z > 0.3, 0.65, 0.12)),
    "in a curve": lambda rng, z, site: rng.uniform(0, 365 / expit(z - 0.8)),
    "by site": lambda rng, z, site: rng.exponential(1100 * np.exp(-1.5 * site)),
}


def rows_of(x, days, event, horizon=365, groups=()):
    cause = np.where(event, EVENT, EVENT_FREE).astype(np.int8)
    follow_up = FollowUp(np.zeros(len(x), "M8[D]"), np.asarray(days, np.float32), cause)
    return Target(Span(days=horizon), timed=True).rows(Followed(x, follow_up, list(groups)))


def simulated(seed, size, loss):
    """With loss, and the same patients with nobody lost."""
    rng = np.random.default_rng(seed)
    x, site = np.column_stack([np.ones(size), rng.normal(size=(size, 4))]), rng.integers(20, size=size)
    effect = np.linspace(-0.8, 0.8, 20)[site] * (loss == "by site")
    death = np.where(rng.random(size) < expit(x @ TRUTH + effect), rng.integers(0, 366, size), 999)
    lost = np.floor(LOSSES[loss](rng, (x @ TRUTH - TRUTH[0]) / 0.78, effect))
    return rows_of(x, np.minimum(death, lost), death <= lost, groups=[site]), rows_of(x, death, death < 999)


@given(st.lists(st.tuples(st.integers(0, 12), st.booleans()), min_size=1, max_size=40))
def test_without_a_model_of_loss_the_event_rate_is_kaplan_and_meiers(patients):
    days, event = np.array(patients).T
    rows, curve = rows_of(np.ones((len(days), 1)), days, event == 1, 10), SurvfuncRight(days, event)
    assert rows.weight.mean() == pytest.approx(1)
    assert rows.weight @ rows.y / len(days) == pytest.approx(
        1 - np.append(1, curve.surv_prob[curve.surv_times <= 10])[-1]
    )


@pytest.mark.parametrize("loss", LOSSES)
def test_loss_of_three_in_ten_biases_no_tenth_of_risk(loss):
    pairs = [simulated(seed, 100_000, loss) for seed in range(4)]
    with_loss, whole = (Window([pair[side] for pair in pairs], "abcde") for side in (0, 1))
    assert 0.25 < with_loss.lost / with_loss.patients < 0.35
    found, right = (expit(whole.x @ each.refit(np.zeros(5)).coefficients) for each in (with_loss, whole))
    tenth = pd.qcut(right, 10, labels=False)
    assert np.bincount(tenth, found) / np.bincount(tenth, right) == pytest.approx(1, abs=0.02)
    kept = with_loss.weights > 0  # dropping the lost does bias them
    assert expit(whole.x @ fit(whole.x[kept], with_loss.y[kept]).coefficients).mean() > 1.05 * right.mean()


def test_intervals_keep_their_coverage():
    whole = simulated(0, 400_000, "in proportion")[1]
    truth, covered = measures(whole.sample(expit(whole.x @ TRUTH)), 0.9), []
    del truth["hosmer_lemeshow"]
    for seed in range(1, 401):
        rows = simulated(seed, 1000, "in proportion")[0]
        found, fitted = measures(rows.sample(expit(rows.x @ TRUTH)), 0.9), Window([rows], "abcde").refit(np.zeros(5))
        within = np.abs(fitted.coefficients - TRUTH) < 1.645 * fitted.standard_errors
        covered.append([*(found[name].low <= truth[name].value <= found[name].high for name in truth), *within])
    assert np.mean(covered, axis=0) == pytest.approx(0.905, abs=0.045)


@pytest.mark.slow
def test_false_alarms_keep_to_their_rate():
    rang = []
    for history in range(120):
        watch = Watch()
        for quarter in range(16):
            rows = simulated([history, quarter], 456, "in proportion")[0]
            watch = watch.after(rows.sample(expit(rows.x @ TRUTH)), ReviewSettings(), 4)
            rang.append(bool(watch.alarms))
    assert np.reshape(rang, (-1, 4)).any(axis=1).mean() < 0.025 + 2 * np.sqrt(0.025 / 480)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_the_breast_cancer_validation_agrees_with_r(shared, tmp_path):
    subprocess.run(["Rscript", shared / "reference" / "censored.R", "d.csv"], cwd=tmp_path, check=True)
    script = (
        'library(survival); library(prodlim); d <- read.csv("d.csv"); d$t <- round(d$years * 365.25); '
        "s <- riskRegression::Score(list(d$risk), Hist(t, status) ~ 1, d, times = 1825, null.model = FALSE); "
        'cat(with(s$AUC$score, c(AUC, lower, upper)), with(s$Brier$score, c(Brier, lower, upper)), sep = " ")'
    )
    answer = subprocess.run(["Rscript", "-e", script], cwd=tmp_path, text=True, capture_output=True, check=True).stdout
    frame = pd.read_csv(tmp_path / "d.csv")
    x = np.column_stack([np.ones(len(frame)), np.log(frame.risk / (1 - frame.risk))])
    rows = rows_of(x, (frame.years * 365.25).round(), frame.status == 1, 1825)
    found = measures(rows.sample(frame.risk.to_numpy()), 0.95)
    assert [*found["auc"], *found["brier"]] == pytest.approx(list(map(float, answer.split())), abs=2e-4)
    published = [found[name].value for name in ("observed_over_expected", "auc", "brier")]
    assert published == pytest.approx([1.0174, 0.6775, 0.2247], abs=1e-4)
