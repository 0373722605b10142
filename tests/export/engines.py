"""Runs exports in the real programs. Each function gives a table of results for each case."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import openpyxl
import pandas as pd
import pytest
import sqlalchemy

from dynupdate.export import write_export
from dynupdate.export.description import describe
from dynupdate.export.patients import Patient
from dynupdate.export.workbook import as_workbook

JPMML = """
import json, sys
from jpmml_evaluator import make_evaluator
for path in sys.argv[1:]:
    evaluator = make_evaluator(path + ".pmml").verify()  # on the test patients in the file
    results = [evaluator.evaluate(row) for row in json.load(open(path + ".json"))]
    json.dump(results, open(path + ".out", "w"))
"""
R = """
for (path in commandArgs(TRUE)) {
  source(paste0(path, ".R"))
  data <- read.csv(paste0(path, ".csv"), encoding = "UTF-8", na.strings = "", check.names = FALSE)
  write.csv(risk(data), paste0(path, ".out"), row.names = FALSE, na = "")
  stopifnot(nrow(risk(data[0, ])) == 0, nrow(risk(data[1, ])) == 1)
}
"""


def program(name):
    return shutil.which(name) or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def exported(case, folder, suffix, **options):
    write_export(case.model, 7, "a\nmodel's */ name", path := folder / f"{case.name}{suffix}", **options)
    return path


def rows_of(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def run_query(connection, query):
    cursor = connection.cursor()
    cursor.execute(query)
    return pd.DataFrame(list(cursor.fetchall()), columns=[each[0] for each in cursor.description])


def in_database(connection, dialect, case, folder):
    quote, mark = "`" if dialect == "mariadb" else '"', "?" if dialect in ("sqlite", "duckdb") else "%s"
    frame, cursor = case.patients.rename_axis("id").reset_index(), connection.cursor()
    kinds = {"f": "DOUBLE PRECISION", "i": "INTEGER", "O": "TEXT"}
    columns = [f"{quote}{name.replace(quote, quote * 2)}{quote} {kinds[frame[name].dtype.kind]}" for name in frame]
    charset = "CHARACTER SET utf8mb4" if dialect == "mariadb" else ""
    cursor.execute(f"CREATE TABLE {case.name} ({', '.join(columns)}) {charset}")
    row = f"({', '.join([mark] * len(columns))})"
    cells = [cell for each in rows_of(frame) for cell in each]
    cursor.execute(f"INSERT INTO {case.name} VALUES {', '.join([row] * len(frame))}", cells)
    found = run_query(connection, exported(case, folder, ".sql", dialect=dialect, table=case.name).read_text("utf-8"))
    assert found.columns.tolist()[: len(columns) + 2] == [*frame.columns, "risk", "problem"]
    return found.sort_values("id")


def connect(url):
    return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).raw_connection()


def in_r(cases, folder, locale):
    for case in cases:
        exported(case, folder, ".R")
        case.patients.to_csv(folder / f"{case.name}.csv", index=False)
    (folder / "run.R").write_text(R)
    command = [program("Rscript"), "--vanilla", "run.R", *(case.name for case in cases)]
    subprocess.run(command, cwd=folder, check=True, env=os.environ | {"LC_ALL": locale})
    return [pd.read_csv(folder / f"{case.name}.out") for case in cases]


def in_jpmml(cases, folder):
    program("java")
    for case in cases:
        exported(case, folder, ".pmml")
        rows = [dict(zip(case.patients, row, strict=True)) for row in rows_of(case.patients)]
        (folder / f"{case.name}.json").write_text(json.dumps(rows))
    subprocess.run([sys.executable, "-c", JPMML, *(case.name for case in cases)], cwd=folder, check=True)
    return [pd.DataFrame(json.loads((folder / f"{case.name}.out").read_text())) for case in cases]


def recalculated(paths, folder):
    command = [program("soffice"), f"-env:UserInstallation={(folder / 'profile').as_uri()}", "--headless"]
    subprocess.run([*command, "--convert-to", "xlsx", "--outdir", folder / "out", *paths], check=True)
    return [openpyxl.load_workbook(folder / "out" / path.name, data_only=True, read_only=True) for path in paths]


def as_typed(cell, column):
    """A spreadsheet makes a number of what is typed as one."""
    try:
        return cell if column.levels is not None or cell is None else float(cell)
    except ValueError:
        return cell


def in_libreoffice(cases, folder):
    """The patients take the place of the workbook's test patients."""
    for case in cases:
        description = describe(case.model, "model", 7)
        rows = rows_of(case.patients[[column.name for column in description.inputs]])
        unknown = [None] * len(description.risks)
        patients = [Patient(list(map(as_typed, row, description.inputs)), unknown, "") for row in rows]
        (folder / f"{case.name}.xlsx").write_bytes(as_workbook(replace(description, patients=patients)))
    books = recalculated([folder / f"{case.name}.xlsx" for case in cases], folder)
    tables = [list(book["Test patients"].values) for book in books]
    return [pd.DataFrame(rows, columns=headers) for headers, *rows in tables]
