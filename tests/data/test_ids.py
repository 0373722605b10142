"""Ids of one column, several or none; and every row of the source is counted once."""

import pandas as pd
import pytest

from dynupdate.serving.predict import score
from tests.extracts import Registry
from tests.folder import patients

FRAME = patients(periods=6, size=60)
ADMISSIONS = FRAME.assign(id=FRAME.index % 100)


def test_repeated_admissions_need_a_composite_id(tmp_path):
    registry = Registry(tmp_path, ADMISSIONS)
    assert 'set `id = ["id", "date"]`' in registry.refusal()
    registry.configure(data={"id": ["id", "date"]})
    assert registry.read().tallies == Registry(tmp_path / "clean", FRAME).read().tallies
    expected = (ADMISSIONS.id.astype(str) + "|" + ADMISSIONS.date.astype(str)).tolist()
    for source in (ADMISSIONS, ADMISSIONS.set_index(["id", "date"]), tmp_path / "patients.csv"):
        assert score(registry.baseline(), source, registry.config.data).id.tolist() == expected
    registry.save(pd.concat([ADMISSIONS, ADMISSIONS[:1]]))
    assert "rows 2, 362: `id` with `date` is a duplicate" in registry.refusal()


def test_the_parts_of_an_id_do_not_run_together_and_none_may_be_empty(tmp_path):
    registry = Registry(tmp_path, FRAME[:2].assign(a=["1|", "1"], b=["2", "|2"]), data={"id": ["a", "b"]})
    assert registry.rows().index.nunique() == 2
    registry.save(FRAME[:2].assign(a=1, b=["2", ""]))
    assert "row 3: `a` with `b` is empty" in registry.refusal()


def test_without_an_id_column_rows_are_numbered(tmp_path):
    registry = Registry(tmp_path, FRAME.drop(columns="id"))
    assert registry.rows().index.tolist() == list(range(1, 361))
    assert "rows are numbered" in registry.do("check").out
    assert score(registry.baseline(), tmp_path / "patients.csv", registry.config.data).id.tolist() == [*range(1, 361)]
    registry.configure(data={"id": "patient"})
    assert "no column `patient`" in registry.refusal()
    registry.save(ADMISSIONS)
    registry.configure(data={"id": []})
    assert len(registry.rows()) == 360


@pytest.mark.parametrize("duplicates", ["refuse", "last"])
@pytest.mark.parametrize("rounded", [lambda n: f"2.{n // 3:05}E+11", lambda n: f"1234567890{n // 3:05}000"])
def test_rounded_ids_are_never_dropped_as_duplicates(tmp_path, duplicates, rounded):
    said = Registry(tmp_path, FRAME.assign(id=FRAME.index.map(rounded)), data={"duplicates": duplicates}).refusal()
    assert "has been rounded, as a spreadsheet does to long numbers, so 240 rows" in said


@pytest.mark.parametrize("duplicates", ["refuse", "first"])
def test_redcap_s_rows_for_repeated_forms(tmp_path, duplicates):
    frame = pd.concat([FRAME, FRAME[["id"]][:50].assign(lab=3.2)]).sort_index(kind="stable")
    registry = Registry(tmp_path, frame, data={"duplicates": duplicates})
    assert registry.read().tallies == Registry(tmp_path / "clean", FRAME).read().tallies
    assert "410 rows: 360 in the table, 50 with nothing but a patient's id." in registry.do("check").out


def test_check_accounts_for_every_row(tmp_path):
    mistaken = FRAME[:7].assign(date="soon", outcome=1)
    text = pd.concat([mistaken, FRAME]).to_csv(index=False).replace("\nP000030", "\n\n,,,,\n \nP000030")
    registry = Registry(tmp_path, data={"duplicates": "last"}).write(text)
    assert "370 rows: 360 in the table, 3 blank, 7 dropped as `duplicates`." in registry.do("check").out
