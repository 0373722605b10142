"""Feeds that break, run late or turn into other patients."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import broken_feeds
from tests.folder import Folder, patients

WHO = ("--by", "The committee", "--reason", "as agreed")
FRAME = patients(14, 400)
QUARTER = FRAME.date.dt.to_period("Q").astype(str)


def spoilt(quarters, kept=0.15):
    """With only this share of those quarters' events."""
    return FRAME.assign(outcome=FRAME.outcome.mask(QUARTER.isin(quarters) & (FRAME.index % 100 >= 100 * kept), 0))


def actions(project):
    return [row["action"] for row in project.history()]


@pytest.mark.parametrize("outcome", ["flag", "times"])
@pytest.mark.parametrize(
    "feed", ["80% of events missing for 3 quarters", "97% missing for a quarter", "coding flips for good"]
)
def test_a_broken_feed_leaves_the_risks_alone(feed, outcome):
    ratios = broken_feeds.FEEDS[f"{feed}, {outcome}"](0)
    assert ratios.between(0.8, 1.2).all()


@pytest.mark.parametrize("outcome", ["flag", "times"])
def test_a_real_lasting_change_gets_through_with_nobodys_help(outcome):
    assert broken_feeds.FEEDS[f"real lasting fall of 1.3, {outcome}"](0).iloc[-1] == pytest.approx(1, abs=0.2)


@pytest.mark.slow
def test_periods_wait_for_a_register_that_has_stopped():
    assert broken_feeds.stopped_register(0, 12)[0] == pytest.approx(1, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["flag", "register"])
def test_late_events_are_waited_for_and_learnt(outcome):
    assert (broken_feeds.lived(broken_feeds.registry(0), outcome, (6, 9), 13).iloc[-5:] > 0.85).all()


@pytest.mark.parametrize("strategy", ["adaptive", pytest.param("intercept", marks=pytest.mark.slow)])
def test_a_surprising_period_is_set_aside_and_teaches_nothing_under_any_schedule(tmp_path, strategy):
    whole, stepwise, emptied = (
        Folder(tmp_path / name, frame, update={"strategy": strategy})
        for name, frame in (
            ("a", spoilt(["2021Q2", "2021Q3"])),
            ("b", spoilt(["2021Q2", "2021Q3"])),
            ("c", FRAME[~QUARTER.isin(["2021Q2", "2021Q3"])]),
        )
    )
    for project in (whole, emptied):
        project.do("backfill", "--through", "2021Q4")
    for period in ("2021Q2", "2021Q3"):
        stepwise.do("backfill", "--through", period)
        assert "surprising" in stepwise.alerts()["update-held"] and stepwise.aliases()["champion"] == 2
    stepwise.do("backfill", "--through", "2021Q4")
    assert actions(whole) == [strategy, "held", "held", strategy] and stepwise.story() == whole.story()
    assert whole.equation().coefficients == stepwise.equation().coefficients == emptied.equation().coefficients


def test_a_person_can_confirm_a_surprising_period(tmp_path):
    project = Folder(tmp_path, spoilt(["2021Q2", "2021Q3"]), update={"strategy": "intercept", "window": 1})
    project.do("backfill", "--through", "2021Q2")
    project.decide("approve")
    project.do("backfill", "--through", "2021Q3")
    assert actions(project) == ["intercept", "held", "intercept"]


def test_a_flip_that_leaves_the_event_rate_alone_is_held_too(tmp_path):
    frame = FRAME.assign(outcome=(FRAME.age + 30 * FRAME.outcome > 66).astype(int))
    project = Folder(tmp_path, frame.assign(outcome=frame.outcome.mask(QUARTER >= "2021Q2", 1 - frame.outcome)))
    project.do("backfill", "--through", "2022Q3")
    assert actions(project)[1:] == ["held"] * 6 and "low risk" in project.history()[-1]["reason"]


def test_small_steps_cannot_pass_the_limit_within_a_year_but_the_way_back_is_open(tmp_path):
    frame, rng = patients(11, 3000), np.random.default_rng(1)
    shift = np.array([0, 0, 0, 0, 0.5, 1, 1.5, 1.5, 1.5, 0.75, 0.1])[frame.index // 3000]
    frame["outcome"] = (rng.random(len(frame)) < 1 / (1 + np.exp(1.5 - 0.08 * (frame.age - 60) - shift))).astype(int)
    project = Folder(tmp_path, frame, update={"strategy": "intercept", "window": 1, "max_shift": 1.2})
    project.do("run")
    assert actions(project) == ["intercept"] * 2 + ["held"] * 2 + ["intercept"] * 3
    assert "within a year" in project.history()[2]["reason"]


@pytest.mark.parametrize("wrong", [["2020Q2"], ["2021Q1"], ["2021Q2", "2021Q3"]])
def test_the_next_update_learns_from_corrected_rows_and_the_past_stands(tmp_path, wrong):
    project, right = (
        Folder(tmp_path / "a", spoilt(wrong, 0.7 if len(wrong) == 1 else 0.15)),
        Folder(tmp_path / "b", FRAME),
    )
    project.do("backfill", "--through", "2021Q3")
    past = project.story()
    project.save(FRAME)
    for each in (project, right):
        each.do("backfill", "--through", "2021Q4")
        each.do("backfill", "--through", "2022Q1")
    assert project.story()[:3] == past
    assert project.equation().coefficients == pytest.approx(right.equation().coefficients, abs=1e-9)


@pytest.mark.parametrize("other", ["fewer", "as many", "flipped"])
def test_other_patients_stop_the_run_until_someone_accepts_or_redoes(tmp_path, other):
    frames = {
        "fewer": FRAME[FRAME.index % 3 == 0],
        "as many": patients(14, 400, seed=1),
        "flipped": FRAME.assign(outcome=(FRAME.index % 10 > 0) * 1),
    }
    project = Folder(tmp_path, FRAME, update={"strategy": "never"})
    project.do("backfill", "--through", "2021Q1")
    assert "nothing to accept" in project.attempt("accept", *WHO).err
    project.save(frames[other])
    for command in ("run", "check"):
        result = project.attempt(command)
        assert result.code == 2 and "beyond ordinary corrections" in result.err
    if other == "fewer":
        project.do("backfill", "--redo-from", "2020Q4", "--through", "2021Q1")
    else:
        project.decide("accept")
        assert project.history()[0]["decisions"][0]["action"] == "accept"
    project.do("backfill", "--through", "2021Q2")
    assert len(project.history()) == 2


def test_another_date_column_makes_a_different_model(tmp_path):
    project = Folder(tmp_path, FRAME.assign(discharged=FRAME.date + pd.Timedelta(days=5)))
    project.do("backfill", "--through", "2020Q4")
    project.configure(data={"date": "discharged"})
    assert "`date` has changed" in project.attempt("run").err


def test_the_record_names_the_query_without_its_values(tmp_path):
    import sqlite3

    with sqlite3.connect(tmp_path / "r.db") as connection:
        FRAME.to_sql("patients", connection)
    query = "SELECT * FROM patients WHERE id <> 'P000017' AND age <> 61.7 -- not Jane Doe"
    project = Folder(tmp_path, data={"source": "r.db", "query": query})
    project.do("backfill", "--through", "2021Q1")
    stored = "".join(path.read_text(encoding="utf-8") for path in (tmp_path / "mlruns").rglob("record.json"))
    assert "FROM patients WHERE id <> ? AND age <> ?" in stored and "P000017" not in stored and "Jane" not in stored


def test_a_lone_patient_changes_nothing_until_others_have_joined_them(tmp_path):
    frame = FRAME[(QUARTER != "2021Q2") | (FRAME.index == 2000)]
    other = frame.assign(
        age=frame.age.mask(frame.index == 2000, 80), outcome=frame.outcome.mask(frame.index == 2000, 1 - frame.outcome)
    )
    projects = Folder(tmp_path / "a", frame), Folder(tmp_path / "b", other)
    stored = []
    for project in projects:
        project.do("backfill", "--through", "2021Q2")
        files = (path for path in (project.folder / "mlruns").rglob("*.json") if path.name != "record.json")
        stored.append(
            (
                project.story(),
                sorted(path.read_bytes() for path in files),
                [r.data.tags.get("data_fingerprint") for r in project.runs()],
            )
        )
    assert stored[0] == stored[1]
    projects[0].do("backfill", "--through", "2021Q3")
    rows = projects[0].history()
    assert [row["patients"] for row in rows] == [400, 0, 401] and "join the next" in rows[1]["reason"]


def test_a_flip_is_held_in_a_small_registry(tmp_path):
    frame, rng = patients(14, 60), np.random.default_rng(0)
    died = rng.random(len(frame)) < 1 / (1 + np.exp(0.8 - 0.08 * (frame.age - 60)))
    project = Folder(tmp_path, frame.assign(outcome=(died ^ (frame.date >= "2021-10-01")).astype(int)))
    project.do("backfill", "--through", "2023Q1")
    assert actions(project)[3:] == ["held"] * 6


def test_a_sound_feed_is_no_surprise_after_a_broken_end_of_the_baseline(tmp_path):
    project = Folder(tmp_path, spoilt(["2020Q3", "2020Q4"]), update={"strategy": "intercept", "window": 1})
    project.do("backfill", "--through", "2021Q2")
    assert actions(project) == ["intercept"] * 2


@pytest.mark.slow
def test_a_rejected_surprise_does_not_confirm_itself(tmp_path):
    lasting = spoilt(QUARTER[QUARTER >= "2021Q2"].unique(), 0.37)
    left, rejected = (Folder(tmp_path / name, lasting, update={"strategy": "intercept"}) for name in "ab")
    rejected.do("backfill", "--through", "2021Q4")
    rejected.decide("reject")
    for project in (left, rejected):
        project.do("backfill", "--through", "2022Q1")
    assert ["surprising" in project.history()[-1]["reason"] for project in (left, rejected)] == [False, True]


def test_a_register_that_stopped_years_ago_is_noticed(tmp_path):
    frame = patients(26, 150)
    died = (frame.date + pd.Timedelta(days=10)).where((frame.outcome == 1) & (frame.date < "2021-07-01"))
    project = Folder(tmp_path, frame.assign(died=died), data={"event_date": "died"}, model={"baseline_until": "2022Q4"})
    assert "its outcomes are late" in project.do("check").out


def test_a_measurement_that_sticks_at_one_value_stops_the_run(tmp_path):
    project = Folder(tmp_path, FRAME.assign(age=FRAME.age.mask(QUARTER >= "2021Q3", 60)))
    assert "2021Q3: `age` has one value for every patient" in project.attempt("check").err


def test_one_bad_row_does_not_stop_a_small_period(tmp_path):
    frame = FRAME[(QUARTER != "2021Q2") | FRAME.index.isin(range(2000, 2008))]
    frame = frame.assign(age=frame.age.mask(frame.index == 2000), outcome=frame.outcome.mask(frame.index == 2001))
    project = Folder(tmp_path, frame)
    project.do("backfill", "--through", "2021Q3")
    assert [row["patients"] for row in project.history()] == [400, 6, 400]
