"""A changed unit, a column that goes empty, and what became of the gaps. All patients are simulated."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from dynupdate.job.plan import Request, pull
from dynupdate.job.rules import check_new_rules, tightened
from dynupdate.model.learn_columns import under_rules
from dynupdate.model.usual import far_from_baseline
from dynupdate.scoring.columns import Column
from dynupdate.scoring.model import Model
from tests.extracts import Registry

FORMULA = {"formula": "age + weight + haemoglobin"}
UNITS = {"weight": 2.2046, "haemoglobin": 0.6206}


def cohort(size=456, seed=0):
    rng, rows = np.random.default_rng(seed), 8 * size
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 731, rows), unit="D"),
            "age": rng.normal(60, 12, rows).round(),
            "weight": rng.lognormal(np.log(78), 0.22, rows).round(1),
            "haemoglobin": rng.normal(12.8, 2, rows).round(1),
        }
    )
    log_odds = -1.5 + 0.07 * (frame.age - 60) - 0.2 * (frame.haemoglobin - 13)
    return frame.assign(score=expit(log_odds), outcome=(rng.random(rows) < expit(log_odds)).astype(int))


def altered(frame, name, since, values):
    return frame.assign(**{name: frame[name].mask(frame.date >= since, values)})


def plan_of(registry):
    return pull(registry.config, Request(dry=True), None)


@pytest.mark.parametrize("name", UNITS)
@pytest.mark.parametrize(("since", "size"), [("2021-04-01", 456), ("2021-06-10", 456), ("2021-04-01", 30)])
def test_a_changed_unit_stops_the_run(tmp_path, name, since, size):
    frame = cohort(size)
    plan = plan_of(Registry(tmp_path, altered(frame, name, since, frame[name] * UNITS[name]), model=FORMULA))
    assert len(plan.periods) == 1
    assert plan.problems[0].startswith(f"2021Q2: `{name}`") and "convert it back" in plan.problems[0]


def test_small_periods_add_up_to_a_stop(tmp_path):
    frame = cohort()
    few = altered(frame, "haemoglobin", "2021-01-01", frame.haemoglobin * UNITS["haemoglobin"])
    few = few[(few.date < "2021") | (few.groupby(few.date.dt.to_period("Q")).cumcount() < 7)]
    assert "`haemoglobin` is below" in Registry(tmp_path, few, model=FORMULA).refusal()


def test_a_unit_that_changes_at_half_of_the_hospitals_or_within_the_baseline(tmp_path):
    frame = cohort()
    pounds = frame.weight * UNITS["weight"]
    half = altered(frame, "weight", "2021-04-01", pounds.where(frame.id % 2 == 0, frame.weight))
    assert "2021Q2: `weight`" in Registry(tmp_path, half, model=FORMULA).refusal()
    assert (
        "2020Q3: `weight`"
        in Registry(tmp_path, altered(frame, "weight", "2020-08-01", pounds), model=FORMULA).refusal()
    )


def test_a_retrained_score_stops_the_run(tmp_path):
    frame = cohort()
    overstated = frame.assign(score=expit(np.log(frame.score / (1 - frame.score)) + 1.2))
    model = {"formula": None, "score": "score", "scale": "probability"}
    refusal = Registry(tmp_path, altered(overstated, "score", "2021-04-01", frame.score), model=model).refusal()
    assert "2021Q2: `score`" in refusal and "2021Q1" not in refusal and "retrained" in refusal


def test_a_real_jump_goes_on_once_it_is_declared(tmp_path):
    frame = cohort()
    plan = plan_of(Registry(tmp_path, altered(frame, "age", "2021-04-01", frame.age + 30), model=FORMULA))
    assert 'shifted_in = ["2021Q2"]' in plan.problems[0]
    intake = plan.work.intake
    rules = intake.encoding.rules | {"age": replace(intake.encoding.rules["age"], shifted_in=("2021Q2",))}
    assert not replace(intake, encoding=under_rules(intake.encoding, rules)).breaches(
        range(plan.periods.start, intake.through + 1)
    )


def test_drift_the_calendar_and_a_file_sorted_by_value_stop_nothing(tmp_path):
    frame = cohort()
    frame["month"] = frame.date.dt.month + 12 * (frame.date.dt.year - 2020)
    frame["age"] += 1.4 * (frame.month - 12).clip(lower=0)  # 1.4 standard deviations in a year
    frame = frame.assign(date=frame.date.dt.to_period("M").dt.start_time).sort_values("weight")
    assert not Registry(tmp_path, frame, model={"formula": "age + weight + month"}).dry_run().problems


def test_a_large_batch_far_from_the_baseline_is_named(tmp_path):
    model, new = Registry(tmp_path, cohort(), model=FORMULA).baseline(), cohort(50, seed=1)
    assert not far_from_baseline(model, new)
    for name, factor in UNITS.items():
        converted = new.assign(**{name: new[name] * factor})
        [cause] = far_from_baseline(model, converted)
        assert cause.startswith(f"`{name}`") and not far_from_baseline(model, converted[:20])


@pytest.mark.parametrize("fill", [13, "learn"])
def test_a_column_that_is_no_longer_collected_is_held_while_that_lasts(tmp_path, fill):
    frame = cohort()
    frame["haemoglobin"] = frame.haemoglobin.mask((frame.id % 3 == 0) | frame.date.between("2021-04-10", "2021-09-30"))
    registry = Registry(tmp_path, frame, model=FORMULA, data={"columns": {"haemoglobin": {"fill": fill}}})
    result = registry.dry_run()
    assert [period.state for period in result.periods[4:]] == ["ready", "held", "held", "ready"]
    assert any(note.startswith("2021Q2, 2021Q3: No longer collected: `haemoglobin`") for note in result.notes)


def test_the_share_filled_and_the_outcomes_of_those_left_out(tmp_path):
    frame = cohort().sort_values("date", ignore_index=True)
    first, second = (frame[frame.date.dt.to_period("Q") == label] for label in ("2021Q1", "2021Q2"))
    events, others = (first.index[first.outcome == each] for each in (1, 0))
    frame.loc[[*events[:11], *others[:14], *second.index[:4]], "age"] = np.nan
    frame.loc[[*first.index[-50:], *second.index[-4:]], "weight"] = np.nan
    registry = Registry(tmp_path, frame, model=FORMULA, data={"columns": {"weight": {"fill": 78}}})
    plan = plan_of(registry)
    many, few = (plan.work.intake.gaps(period) for period in plan.periods[:2])
    assert (many.filled, many.left_out, many.left_out_event_rate) == ({"weight": round(50 / len(first), 3)}, 25, 0.44)
    assert many.scored_event_rate == round((len(events) - 11) / (len(first) - 25), 3)
    assert (few.filled, few.left_out_event_rate, few.sentences) == ({"weight": None}, None, [])
    assert any(note.startswith("2021Q1: Filled") and "44% had the event" in note for note in registry.dry_run().notes)


@pytest.mark.parametrize("since", ["2020-01-01", "2021-04-01"])
def test_a_first_format_contract_is_tightened_and_its_risks_stay(tmp_path, since):
    frame = cohort()
    registry = Registry(tmp_path, frame, model=FORMULA, update={"promotion": "review"})
    today = registry.baseline()
    loose = tuple(Column(column.name, plausible=(-90, 700)) for column in today.encoding.columns)
    old = replace(today, encoding=replace(today.encoding, columns=loose))
    registry.configure(data={"columns": {"weight": {"fill": "learn"}}})
    extract = registry.read(frame[frame.date >= since])
    new = replace(old, encoding=tightened(registry.config, old.encoding, extract))
    check_new_rules(registry.config, old.encoding, new.encoding, extract, max(extract.cohorts))
    assert old.encoding.needs_tightening and not new.encoding.needs_tightening and new.named == old.named
    assert np.array_equal(new.risks(frame)[0], old.risks(frame)[0])
    odd = pd.DataFrame({"age": [-1, 60], "weight": [70, None], "haemoglobin": 13})
    assert [np.isnan(each.risks(odd)[0]).tolist() for each in (old, new)] == [[False, True], [True, False]]
    assert far_from_baseline(new, frame.assign(weight=frame.weight * UNITS["weight"]))
    assert tightened(registry.config, new.encoding, extract) == new.encoding


def test_tightening_keeps_a_polynomial_level_beyond_the_baseline(tmp_path):
    frame = cohort()
    registry = Registry(tmp_path, frame, model={"formula": "poly(age, 3)"})
    today = registry.baseline()
    untamed = Model.from_json(json.loads(re.sub(r", flat_beyond=\[.*?\]", "", json.dumps(today.to_json()))))
    old = replace(untamed.encoding, columns=(Column("age", plausible=(-90, 240)),))
    assert old.terms != today.encoding.terms
    assert tightened(registry.config, old, registry.read()) == today.encoding
