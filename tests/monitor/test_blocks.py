"""Plays a reader who has every stored figure, and even knows which patients each one covers."""

from itertools import combinations_with_replacement, product
from unittest import mock

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import orth
from scipy.special import expit, logit

from dynupdate.config.review import ReviewSettings
from dynupdate.monitor.blocks import Scored
from dynupdate.monitor.levels import read_levels
from dynupdate.monitor.period import Carried, evaluate
from dynupdate.monitor.profile import Profile
from dynupdate.scoring.columns import Rules

COLUMNS = ("region", "sex", "site")


def registry(seed, sizes, shares, rate):
    """Sites lie within regions. A patient's risk is theirs alone, so it tells who is in a block."""
    rng = np.random.default_rng(seed)
    count = sum(sizes)
    site = rng.choice(len(shares), count, p=np.divide(shares, sum(shares)))
    return pd.DataFrame(
        {
            "period": np.repeat(np.arange(len(sizes)), sizes),
            "site": [f"s{each}" for each in site],
            "region": [f"r{each // 2}" for each in site],
            "sex": rng.choice(["f", "m"], count),
            "y": (rng.random(count) < rate).astype(float),
            "risk": expit(logit(rate) + rng.normal(0, 0.3, count)),
            "secret": rng.integers(2**63, size=count, dtype=np.uint64),
        }
    )


def published(frame, periods, columns=COLUMNS):
    """The evaluations, and the patients behind each profile in them."""
    made, real = {}, Profile.of

    def spy(sample, most):
        profile = real(sample, most)
        made[profile] = frame.risk.isin(sample.risks).to_numpy()
        return profile

    def scored(period):
        rows = frame[frame.period == period]
        levels = {column: read_levels(rows[column], Rules()) for column in columns}
        risks = dict.fromkeys(["in_force", "baseline"], rows.risk.to_numpy())
        return Scored(period, rows.y.to_numpy(), np.ones(len(rows)), risks, levels, rows.secret.to_numpy())

    evaluations, carried, scored = [], Carried(), [scored(period) for period in range(periods)]
    with mock.patch.object(Profile, "of", spy):
        for period, now in enumerate(scored):
            review = ReviewSettings(subgroups=columns)
            evaluations.append(evaluate(period, scored.__getitem__, now.risks["baseline"], carried, review, 4))
            carried = evaluations[-1].carried
    return evaluations, made


@settings(max_examples=30)
@given(
    st.integers(0, 10**6),
    st.lists(st.sampled_from([0, 3, 25, 120, 300]), min_size=1, max_size=5),
    st.lists(st.sampled_from([1, 3, 40, 200]), min_size=2, max_size=5),
    st.sampled_from([0.04, 0.2, 0.5, 0.9]),
)
def test_no_sum_or_difference_of_stored_counts_gives_a_small_one(seed, sizes, shares, rate):
    frame = registry(seed, sizes, shares, rate)
    evaluations, made = published(frame, len(sizes))
    for profile in made:
        counts = [profile.patients, profile.events, *(group[0] for groups in profile.groups for group in groups)]
        assert not set(counts) & {1, 2, 3, 4}
    for column in COLUMNS:
        blocks = [made[block["in_force"]] for each in evaluations for block in each.levels[column].values()]
        assert np.sum(blocks, axis=0).max(initial=0) <= 1, "a patient was described twice"
    if frame.empty:
        return

    totals = [(frame.period == period).to_numpy() for period in range(len(sizes))]
    knowable, by_right = (orth(np.array(sets, float).T) for sets in ([*totals, *made.values()], totals))
    levels = [(frame[column] == label).to_numpy() for column in COLUMNS for label in frame[column].unique()]
    levels += [~level for level in levels]
    spans = [frame.period.between(*ends).to_numpy() for ends in combinations_with_replacement(range(len(sizes)), 2)]
    cells = np.array([a & b & span for (a, b), span in product(combinations_with_replacement(levels, 2), spans)])
    small = np.isin(cells @ frame.y.to_numpy(), [1, 2, 3, 4]) | np.isin(cells @ (1 - frame.y.to_numpy()), [1, 2, 3, 4])
    cells = cells[small].astype(float)

    def follows_from(basis):
        return cells.sum(axis=1) - ((cells @ basis) ** 2).sum(axis=1) < 1e-8

    assert not (follows_from(knowable) & ~follows_from(by_right)).any()


def described(evaluations, column, label):
    blocks = [each.levels[column][label]["in_force"] for each in evaluations if label in each.levels[column]]
    return sum(block.patients for block in blocks)


def test_large_subgroups_are_exact_and_a_small_site_is_mostly_described():
    frame = registry(0, [456] * 24, [300, 145, 10, 0.1], 0.14)
    evaluations, _ = published(frame, 24, ("sex", "site"))
    assert described(evaluations, "sex", "f") == (frame.sex == "f").sum()
    assert described(evaluations, "site", "s0") > 0.99 * (frame.site == "s0").sum()
    assert described(evaluations, "site", "s2") > 0.7 * (frame.site == "s2").sum()
    assert (frame.site == "s3").any() and not any("s3" in each.model_dump_json() for each in evaluations)


def test_periods_with_few_events_are_pooled_together():
    frame = registry(1, [40] * 12, [1], 0.05)
    evaluations, _ = published(frame, 12, ())
    blocks = {period: each.everyone["in_force"] for period, each in enumerate(evaluations) if each.everyone}
    assert 2 <= len(blocks) < 8
    assert sum(block.events for block in blocks.values()) == frame.y[frame.period <= max(blocks)].sum()
    few = next(each for period, each in enumerate(evaluations) if 0 < frame.y[frame.period == period].sum() < 5)
    assert set(few.scorings["in_force"]) == {"brier", "observed", "expected", "observed_over_expected"}
