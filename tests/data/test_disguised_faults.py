"""Faults that read as sound data, and sound data that looks faulty."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from tests.extracts import DAY, OUTCOME, Registry, changed
from tests.folder import patients

FRAME = patients()


def left_out(registry):
    return sum(sum(period.flow.left_out.values()) for period in registry.dry_run().periods)


@pytest.mark.parametrize(("code", "scale"), [(999, 1), (9998, 1), (-99, 10)])
def test_a_common_code_in_the_baseline_is_no_measurement(tmp_path, code, scale):
    coded, frame = FRAME.index % 12 == 0, FRAME.assign(age=FRAME.age * scale)
    registry = Registry(tmp_path, frame[~coded])
    clean = registry.baseline().coefficients
    registry.save(frame.assign(age=frame.age.mask(coded, code)))
    assert left_out(registry) == 100
    assert registry.baseline().coefficients == pytest.approx(clean)


def test_a_value_that_only_looks_like_a_code_is_kept(tmp_path):
    assert left_out(Registry(tmp_path, FRAME.assign(age=np.minimum(FRAME.age.round() + 30, 99)))) == 0


@pytest.mark.parametrize("gap", ["NULL", r"\N", "#N/A", "NaN"])
def test_a_programs_word_for_a_gap_is_no_level(tmp_path, gap):
    registry = Registry(tmp_path, FRAME.assign(sex=FRAME.sex.mask(FRAME.index % 50 == 0, gap)))
    assert left_out(registry) == 24
    registry.configure(data={"columns": {"sex": {"map": {gap: "not stated"}}}})
    assert left_out(registry) == 0


def test_names_in_a_small_extract_do_not_become_levels(tmp_path):
    frame = patients(size=12)
    refusal = Registry(tmp_path, frame.assign(sex="Smith " + frame.id)).refusal()
    assert "nearly every patient" in refusal
    assert "smith" not in refusal.lower()


@pytest.mark.parametrize("date_format", [None, "%d/%m/%Y"])
def test_dates_that_a_spreadsheet_half_converted(tmp_path, date_format):
    typed, late = FRAME.date.dt.strftime("%d/%m/%Y"), FRAME.date.dt.day > 12
    frame = FRAME.assign(date=typed.where(late, FRAME.date.dt.strftime("%Y-%d-%m")))
    registry = Registry(tmp_path, frame, data={"date_format": date_format})
    assert "probably swapped" in registry.refusal()
    registry.save(FRAME.assign(date=typed.where(FRAME.index < 600, FRAME.date.dt.strftime("%Y-%m-%d"))))
    assert registry.rows()[DAY].tolist() == FRAME.date.tolist()


def test_an_event_in_the_future_is_not_survival(tmp_path):
    frame = FRAME.assign(died=FRAME.date.where(FRAME.outcome == 1), days=np.where(FRAME.outcome, 3, 40))
    row = int(FRAME.outcome.idxmax())
    registry = Registry(tmp_path, changed(frame, "died", {row: pd.Timestamp("2092-01-01")}))
    registry.configure(data={"event_date": "died"})
    assert f"row {row + 2}: `died` puts the event in the future" in registry.refusal()
    registry.save(changed(frame, "days", {row: 9999}))
    registry.configure(data={"event_date": None, "days": "days", "status": "outcome"})
    assert f"row {row + 2}: `days` puts the event in the future" in registry.refusal()


def test_only_events_ticked(tmp_path):
    frame = FRAME.assign(outcome=np.where(FRAME.outcome, "x", ""))
    registry = Registry(tmp_path, frame, data={"event": "x", "non_event": [""]})
    assert registry.rows()[OUTCOME].tolist() == FRAME.outcome.tolist()


def test_a_misspelt_event_is_blamed(tmp_path):
    frame = FRAME.assign(outcome=np.where(FRAME.outcome, "Dead", "Alive"))
    assert "`event`, which matches none" in Registry(tmp_path, frame, data={"event": "Died"}).refusal()


def test_check_names_a_period_without_rows(tmp_path):
    result = Registry(tmp_path, FRAME[FRAME.index // 150 != 5]).dry_run()
    assert [note[:18] for note in result.notes if note.startswith("No rows")] == ["No rows in 2021Q2:"]


@pytest.mark.parametrize("ending", ["; -- everyone\n", " WHERE sex <> '; -- x'", ";\n;"])
def test_a_query_as_pasted(tmp_path, ending):
    with closing(sqlite3.connect(tmp_path / "registry.db")) as connection:
        FRAME.to_sql("registry", connection)
    data = {"source": "registry.db", "query": "SELECT * FROM registry" + ending}
    assert len(Registry(tmp_path, data=data).rows()) == len(FRAME)


@pytest.mark.parametrize("formula", ["age + age^2", "age**2 + sex"])
def test_a_square_is_not_dropped(tmp_path, formula):
    assert "I(age**2)" in Registry(tmp_path, model={"formula": formula}).refusal()
