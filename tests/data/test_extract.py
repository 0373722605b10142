from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from dynupdate.data import cells, contract
from tests.extracts import OUTCOME, Registry, changed
from tests.folder import patients

FRAME = patients()
SAMPLE = "id,date,outcome,age,sex\n1,2020-01-31,1,61.5,male\n2,2020-02-29,0,,Féminin\n3,2020-03-01,,-0.25,07\n"


def sample_fingerprint(folder, text):
    (tally,) = Registry(folder).write(text).read().tallies.values()
    return tally.fingerprint


def test_the_fingerprint_never_changes(tmp_path):
    """Stores hold these for years: a change here would report every period as corrected."""
    assert sample_fingerprint(tmp_path, SAMPLE) == "27e9640f2efd9484"


@pytest.mark.parametrize(
    "change",
    [("61.5", "61.6"), ("01-31", "01-30"), (",male", ",mole"), (",0,,", ",0,0,"), ("01,,", "01,0,")],
)
def test_any_corrected_cell_changes_the_fingerprint(tmp_path, change):
    assert sample_fingerprint(tmp_path, SAMPLE.replace(*change)) != sample_fingerprint(tmp_path, SAMPLE)


def test_swapped_outcomes_change_the_fingerprint(tmp_path):
    registry, frame = Registry(tmp_path), FRAME[:12].assign(date="2020-01-01", age=range(12))
    prints = {registry.read(frame.assign(outcome=np.eye(12)[i])).tallies[200].fingerprint for i in range(12)}
    assert len(prints) == 12


def test_the_fingerprint_ignores_rules_labels_and_what_is_kept(tmp_path):
    registry = Registry(tmp_path, FRAME.assign(sex=np.where(FRAME.sex == "male", "01", "2")))
    whole, kept = registry.read(), registry.read(since=206, labels=["sex"])
    registry.configure(data={"columns": {"age": {"missing": 60, "fill": 1}, "sex": {"map": {"01": "m"}}}})
    assert whole.tallies == kept.tallies == registry.read().tallies
    assert list(kept.cohorts) == [206, 207]
    assert kept.cohorts[207].columns.age.tolist() == FRAME.age[-150:].tolist()


def test_ids_and_labels_are_text(tmp_path):
    text = "id,date,outcome,age,sex\n007,2020-01-01,1,1,1.10\n7,2020-01-02,0,2,1.1\nNA,2020-01-03,0,3,NA\n"
    registry = Registry(tmp_path, model={"formula": "age + C(sex)"}).write(text)
    assert registry.rows().sex.to_dict() == {"007": "1.10", "7": "1.1", "NA": "NA"}


def test_a_code_stays_text_though_a_drop_holds_nothing_else(tmp_path):
    frame = FRAME.assign(sex=np.where(FRAME.index < 600, "01", np.where(FRAME.index % 2, "a", "b")))
    frame[:600].to_csv(tmp_path / "drop1.csv"), frame[600:].to_csv(tmp_path / "drop2.csv")
    assert set(Registry(tmp_path, data={"source": "drop*.csv"}).rows().sex) == {"01", "a", "b"}


def test_codes_saved_as_decimals_are_the_same_levels(tmp_path):
    frame = FRAME.assign(sex=np.resize([1.0, 2, 3, 1, 2] * 9 + [-99], 1200))
    rules = {"sex": {"missing": -99, "map": {"3": "2"}}}
    equation = Registry(tmp_path, frame, model={"formula": "C(sex, reference=2)"}, data={"columns": rules}).baseline()
    assert equation.encoding.columns[0].levels == ("2", "1")
    assert len(set(equation.risks(pd.DataFrame({"sex": [1, 1.0, "1", "1.0"]}))[0])) == 1


def test_a_drop_with_a_gap_has_the_same_codes_as_one_without(tmp_path):
    frame = FRAME.assign(sex=FRAME.index % 2)
    frame[:300].to_csv(tmp_path / "drop1.csv")
    frame.assign(sex=frame.sex.where(frame.index != 400))[300:].to_csv(tmp_path / "drop2.csv")
    registry = Registry(tmp_path, data={"source": "drop*.csv"}, model={"formula": "C(sex)"})
    assert registry.baseline().encoding.columns[0].levels == ("0", "1")


def test_true_dates_ignore_the_format_and_keep_their_missing_codes(tmp_path):
    settings = {"event_date": "died", "date_format": "%Y-%d-%m", "columns": {"died": {"missing": "9999-12-31"}}}
    frame = FRAME[:2].assign(date=date(2020, 1, 5), died=[date(9999, 12, 31), date(2020, 1, 9)])
    assert Registry(tmp_path, data=settings).rows(frame)[OUTCOME].tolist() == [0, 1]


def test_bands_and_sparse_columns_in_a_data_frame(tmp_path):
    frame = FRAME.assign(sex=pd.cut(FRAME.age, [0, 60, 200]), age=FRAME.age.astype(pd.SparseDtype()))
    rows = Registry(tmp_path).rows(frame)
    assert (set(rows.sex), rows.age.tolist()) == ({"(0, 60]", "(60, 200]"}, FRAME.age.tolist())


def test_words_among_measurements(tmp_path):
    registry = Registry(tmp_path, changed(FRAME, "age", {1: "not done", 2: "NA", 3: "inf", 4: " 61 "}))
    assert registry.dry_run().periods[0].flow.left_out == {"`age` is not a number": 2, "`age` is missing": 1}
    registry.configure(data={"columns": {"age": {"missing": ["Not done"], "fill": 60}}})
    assert registry.dry_run().periods[0].flow.left_out == {"`age` is not a number": 1}


@pytest.mark.parametrize(("decimal", "expected"), [(",", 1.234), (".", 1234)])
def test_a_mark_that_could_be_either(tmp_path, decimal, expected):
    registry = Registry(tmp_path).write("id;date;outcome;age;sex\n1;2020-01-01;1;1,234;m\n2;2020-01-02;0;987;f\n")
    assert "`decimal" in registry.refusal()
    registry.configure(data={"decimal": decimal})
    assert registry.rows().age.tolist() == [expected, 987]


@pytest.mark.parametrize("written", ["1,234.5", "1.234,5", "1 234,5", "1'234.5", "1\u202f234.5", "1234,5", "1,2345e3"])
def test_numbers_that_can_be_read_only_one_way(tmp_path, written):
    registry = Registry(tmp_path).write(f"id;date;outcome;age;sex\n1;2020-01-01;1;{written};m\n2;2020-01-02;0;987;f\n")
    assert registry.rows().age.tolist() == [1234.5, 987]


@pytest.mark.parametrize("ages", [("7.123,4", "7.000"), ("7,123.4", "7,000")])
def test_whole_thousands_among_decimals_are_not_misread(tmp_path, ages):
    assert "`decimal" in Registry(tmp_path, FRAME[:2].assign(age=ages)).refusal()


def test_one_column_settles_the_decimal_mark_for_another(tmp_path):
    assert Registry(tmp_path, FRAME[:1].assign(age="1,234", sex="0,5")).rows().age.tolist() == [1.234]


def test_true_numbers_are_not_read_as_text_with_a_decimal_comma(tmp_path):
    registry = Registry(tmp_path, data={"decimal": ","})
    for ages in ([1.234, "2,5"], [Decimal("1.234"), Decimal("2.5")]):
        assert registry.rows(FRAME[:2].assign(age=ages)).age.tolist() == [1.234, 2.5]


def test_measurements_never_become_levels(tmp_path):
    said = Registry(tmp_path, FRAME.assign(age=[f"({age:.0f})" for age in FRAME.age])).refusal()
    assert "a sign or a unit" in said


def test_points_beside_decimal_commas_are_not_taken_for_decimals(tmp_path):
    registry = Registry(tmp_path).write("id;date;outcome;age;sex\n1;2020-01-01;1;1.234;0,5\n2;2020-01-02;0;987;1\n")
    assert "`age` has numbers written like 1.234" in registry.refusal()
    registry.configure(data={"decimal": ","})
    assert registry.rows()[["age", "sex"]].to_numpy().tolist() == [[1234, 0.5], [987, 1]]


def test_every_problem_in_one_pass_and_no_patient_in_it(tmp_path):
    frame = changed(FRAME.astype({"date": str}), "date", {0: "2020-02-30", 1: "9999-12-31", 2: "", 3: "1970-01-01"})
    frame = changed(changed(frame, "id", {5: "P000004", 6: ""}), "outcome", {7: "maybe"})
    said = Registry(tmp_path, frame).refusal()
    for problem in (
        "row 2: `date` is not a readable date",
        "rows 3, 5: `date` is a placeholder",
        "row 4: `date` is empty",
        "rows 6, 7: `id` is a duplicate",
        "row 8: `id` is empty",
        "row 9: `outcome` is not clearly",
    ):
        assert problem in said
    assert not any(secret in said for secret in ("P0000", "2020-0"))


def test_an_outcome_full_of_dates_is_not_listed(tmp_path):
    assert "2020-" not in Registry(tmp_path, FRAME.assign(outcome=FRAME.date)).refusal()


def test_day_first_and_month_first_in_one_extract(tmp_path):
    frame = changed(FRAME.assign(date=FRAME.date.dt.strftime("%d/%m/%Y")), "date", {4: "01/25/2020"})
    assert "some dates put the day first" in Registry(tmp_path, frame).refusal()


def test_with_the_event_named_two_other_values_need_sorting(tmp_path):
    frame = changed(FRAME.assign(outcome=FRAME.outcome.map({0: "Alive", 1: "Dead"})), "outcome", {0: "Lost", 1: "Home"})
    registry = Registry(tmp_path, frame, data={"event": "dead"})
    assert "`non_event`" in registry.refusal()
    registry.configure(data={"non_event": ["alive", "home"], "columns": {"outcome": {"missing": "lost"}}})
    np.testing.assert_equal(registry.rows()[OUTCOME].to_numpy(), [np.nan, 0, *FRAME.outcome[2:]])


# Arrival on 31 January with a horizon of a month, which ends on 29 February: day 29.
ENDINGS = [(0, 1, 1), (29, 1, 1), (30, 1, 0), (29, 0, 0), (28, 0, np.nan), (400, 0, 0), (None, 0, np.nan)]


@pytest.mark.parametrize(
    "settings",
    [
        {"days": "days", "status": "vital", "event": "dead"},
        {"last_contact": "ended", "status": "vital", "event": "dead"},
        {"last_contact": "seen", "event_date": "died", "columns": {"died": {"missing": "9999-12-31"}}},
    ],
)
def test_derived_outcomes(tmp_path, settings):
    days, dead, expected = (pd.Series(each) for each in zip(*ENDINGS, strict=True))
    ended = (pd.Timestamp("2020-01-31") + pd.to_timedelta(days, "D")).dt.strftime("%Y-%m-%d")
    frame = FRAME[:7].assign(date="2020-01-31", days=days, ended=ended, vital=dead.map({0: "alive", 1: "dead"}))
    frame = frame.assign(died=ended.where(dead == 1, "9999-12-31"), seen=ended.where(dead == 0)).drop(columns="outcome")
    registry = Registry(tmp_path, frame, data={"horizon": "1 month"} | settings)
    np.testing.assert_equal(registry.rows()[OUTCOME].to_numpy(), expected.to_numpy())
    assert registry.read().tallies[200].unknown == 2


def test_an_event_date_alone_and_its_faults(tmp_path):
    frame = FRAME[:3].assign(date="2020-01-31", died=["2020-02-01", None, "2020-06-01"])
    registry = Registry(tmp_path, frame, data={"event_date": "died"})
    assert registry.rows()[OUTCOME].tolist() == [1, 0, 0]
    registry.save(frame.assign(died=["2020-01-30", "1900-01-01", None]))
    assert "row 2: `died` is before `date`" in registry.refusal()
    assert "row 3: `died` is a placeholder" in registry.refusal()


def test_negative_days_are_refused_unless_they_are_a_code(tmp_path):
    registry = Registry(tmp_path, FRAME[:2].assign(t=[-99, 50]), data={"days": "t", "status": "outcome"})
    assert "row 2: `t` is not a number of days" in registry.refusal()
    registry.configure(data={"columns": {"t": {"missing": -99}}})
    np.testing.assert_equal(registry.rows()[OUTCOME].to_numpy(), [np.nan, 0])


@pytest.mark.parametrize("typos", [["2022-01-15"], ["2022-10-05"], ["2022-02-01", "2023-01-01", "2024-01-01"]])
def test_a_mistyped_year_does_not_push_follow_up(tmp_path, typos):
    frame = changed(FRAME, "date", dict(enumerate(map(pd.Timestamp, typos))))
    result = Registry(tmp_path, frame, data={"followed_until": None}).dry_run()
    assert [period.label for period in result.periods if period.state == "ready"] == ["2021Q1", "2021Q2"]
    assert "year mistyped" in result.notes[0]


def test_a_mistyped_year_does_not_open_empty_periods(tmp_path):
    extract = Registry(tmp_path, changed(FRAME, "date", {0: pd.Timestamp("2024-01-01")})).read()
    assert extract.newest == FRAME.date.max().date()


def test_a_lone_future_date_is_refused(tmp_path):
    frame = changed(FRAME, "date", {0: pd.Timestamp("2091-01-01")})
    assert "row 2: `date` is in the future" in Registry(tmp_path, frame).refusal()


def test_future_contacts_do_not_count_as_follow_up(tmp_path):
    frame = FRAME.assign(seen=np.where(FRAME.outcome == 0, "2090-01-01", "2021-12-01"))
    extract = Registry(tmp_path, frame, data={"status": "outcome", "last_contact": "seen"}).read()
    assert extract.followed == date(2021, 12, 1)


def test_a_period_follows_the_date_as_written(tmp_path):
    frame = FRAME[:10].assign(date=5 * [pd.Timestamp("2020-03-31 23:30-08:00"), pd.Timestamp("2020-04-01 00:30+09:00")])
    cohorts = Registry(tmp_path).read(frame).cohorts
    assert {period: str(each.follow_up.arrival[0]) for period, each in cohorts.items()} == {
        200: "2020-03-31",
        201: "2020-04-01",
    }


def test_an_id_as_a_predictor(tmp_path, monkeypatch):
    registry = Registry(tmp_path, FRAME.assign(code=FRAME.id), model={"formula": "age + code"})
    assert "600 different labels" in registry.refusal()
    monkeypatch.setattr(cells, "MAX_LABELS", 1000)
    assert "over 1,000 different labels" in registry.refusal()
    assert "P0000" not in registry.refusal()


def test_the_limit_on_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(contract, "MAX_CELLS", 3599)
    assert "1,200 patients by 3 terms" in Registry(tmp_path).refusal()


def test_the_limits_on_left_out_and_unknown(tmp_path):
    frame = changed(FRAME, "age", dict.fromkeys(range(600, 616)))
    registry = Registry(tmp_path, changed(frame, "outcome", dict.fromkeys(range(750, 766))))
    assert "2021Q1: 16 of 150 patients cannot be scored" in registry.refusal()
    registry.configure(data={"max_left_out": 0.2})
    assert [period.state for period in registry.dry_run().periods[4:]] == ["ready", "waits", "waits", "waits"]
    registry.configure(data={"max_unknown": 0.2})
    assert {period.state for period in registry.dry_run().periods[4:]} == {"ready"}


def test_a_reporting_delay_postpones_maturity(tmp_path):
    registry = Registry(tmp_path)
    assert registry.dry_run(date(2021, 4, 30)).periods[4].state == "ready"
    registry.configure(data={"reporting_delay": "1 day"})
    assert registry.dry_run(date(2021, 4, 30)).periods[4].state == "waits"
