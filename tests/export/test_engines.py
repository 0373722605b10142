"""Exports give what `predict` gives, in programs that we did not write."""

import sqlite3
from contextlib import closing

import openpyxl
import pytest

from tests import servers
from tests.export import engines
from tests.export.cases import assert_equal, generated, whole


def cases(count):
    return [whole(False), whole(True), *map(generated, range(count))]


def check(found, cases):
    for results, case in zip(found, cases, strict=True):
        assert_equal(results, case.expected)


def check_database(connection, dialect, cases, folder):
    with closing(connection):
        check((engines.in_database(connection, dialect, case, folder) for case in cases), cases)


def test_sqlite(tmp_path):
    check_database(sqlite3.connect(":memory:"), "sqlite", cases(6), tmp_path)


@pytest.mark.slow
def test_duckdb(tmp_path):
    import duckdb

    check_database(duckdb.connect(), "duckdb", cases(6), tmp_path)


@pytest.mark.slow
def test_postgresql(postgres, tmp_path):
    check_database(engines.connect(postgres()), "postgresql", cases(6), tmp_path)


@pytest.mark.slow
def test_mariadb(tmp_path):
    with servers.mariadb() as url:
        check_database(engines.connect(url), "mariadb", cases(6), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_r(tmp_path, locale):
    check(engines.in_r(cases(6), tmp_path, locale), cases(6))


@pytest.mark.slow
def test_jpmml(tmp_path):
    check(engines.in_jpmml(cases(4)[1:], tmp_path), cases(4)[1:])


@pytest.mark.slow
def test_libreoffice(tmp_path):
    check(engines.in_libreoffice(cases(4)[1:], tmp_path), cases(4)[1:])


@pytest.mark.slow
def test_the_calculator_scores_what_is_typed_and_notices_a_damaged_formula(tmp_path):
    case = generated(2)
    expected = case.expected
    row = expected.risk.first_valid_index()
    book = openpyxl.load_workbook(engines.exported(case, tmp_path, ".xlsx"))
    [cells] = engines.rows_of(case.patients.loc[[row]])
    typed = dict(zip(case.patients, cells, strict=True))
    for label, cell, _ in book["Calculator"].iter_rows():
        if label.value in typed:
            cell.value = typed[label.value]
            cell.data_type = "s" if isinstance(cell.value, str) else "n"
    book.save(sound := tmp_path / "sound.xlsx")
    for label, *formulas in book["Steps"].iter_rows():
        for cell in formulas if label.value == "log odds" else ():
            cell.value += "+0.000001"
    book.save(damaged := tmp_path / "damaged.xlsx")

    books = engines.recalculated([sound, damaged], tmp_path)
    shown, spoilt = ({label: value for label, value, *_ in each["Calculator"].values} for each in books)
    assert shown["risk"] == pytest.approx(expected.risk[row], abs=1e-9) and not shown["problem"]
    assert shown["Invented test patients"].startswith("all ")
    assert spoilt["Invented test patients"].startswith("DO NOT USE")
