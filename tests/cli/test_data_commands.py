import io

import numpy as np
import pandas as pd
import pytest

from tests.extracts import Registry, changed
from tests.folder import patients

FRAME = patients()


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    registry = Registry(tmp_path_factory.mktemp("run"), update={"strategy": "intercept"})
    registry.do("run")
    return registry


def table(result):
    return pd.read_csv(io.StringIO(result.out), dtype={"id": str}, keep_default_na=False, na_values={"risk": ""})


def predict(registry, path, text, *options):
    path.write_text(text, encoding="utf-8")
    return table(registry.do("predict", path, *options))


def test_predict_agrees_with_the_exported_table(registry, tmp_path):
    for options in ([], ["--version", 2], ["--on", "2021-01-01"]):
        b = table(registry.do("export", *options)).set_index("term").coefficient
        risks = predict(registry, tmp_path / "a.csv", " Age ;SEX;id\n61,5;MALE;007\n", *options)
        assert risks.id.tolist() == ["007"]
        assert risks.risk[0] == pytest.approx(1 / (1 + np.exp(-b["Intercept"] - 61.5 * b["age"] - b["sex[male]"])))
    exports = [registry.do("export", *options).out for options in ([], ["--on", "2021-07-01"], ["--version", 2])]
    assert exports[0] != exports[1] == exports[2]


def test_predict_gives_one_row_for_each_row_and_keeps_ids_text(registry, tmp_path):
    text = 'id,age,sex\n=1+1,60,male\n-5,,male\n"a,""b",999,male\né,60,@x\né,old,male\n'
    risks = predict(registry, tmp_path / "a.csv", text)
    assert risks.id.tolist() == ["'=1+1", "-5", 'a,"b', "é", "é"]
    assert risks.risk.notna().tolist() == [True, False, False, False, False]
    for problem, cause in zip(risks.problem[1:], ["missing", "plausible", '"@x"', "not a number"], strict=True):
        assert cause in problem


def test_predict_without_ids_or_rows(registry, tmp_path):
    assert predict(registry, tmp_path / "a.csv", "age,sex\n60,male\n,\n61,male\n").id.tolist() == ["1", "2", "3"]
    assert predict(registry, tmp_path / "a.csv", "id,age,sex\n").columns.tolist() == ["id", "risk", "problem"]


def test_predict_reads_other_formats_and_writes_a_file(registry, tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    registry.do("predict", tmp_path / "a.parquet", "--out", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == registry.do("predict", registry.folder / "patients.csv").out


def test_predict_refusals(registry, tmp_path):
    (path := tmp_path / "a.csv").write_text("id,age,sex\n1,60,male\n2,6")
    source = registry.folder / "patients.csv"
    for arguments in (
        [path],
        [tmp_path / "none.csv"],
        [source, "--version", 1, "--on", "2021-01-01"],
        [source, "--out", source],
    ):
        result = registry.attempt("predict", *arguments)
        assert (result.code, result.out) == (2, "")
    assert registry.attempt("export", "--out", source).code == 2


def test_check_shows_the_flow_and_stores_nothing(tmp_path):
    registry = Registry(tmp_path, changed(FRAME, "age", {600: 999, 601: None}))
    out = registry.do("check", "--as-of", "2021-05-01").out
    rows = {line.split()[0]: line.split()[1:] for line in reversed(out.splitlines())}
    assert rows["2021Q1"] == ["150", "0", "2", "148", str(FRAME.outcome[602:750].sum()), "ready"]
    assert rows["2021Q2"][-1] == "waits"
    assert "Left out: 1 where `age` is missing." in out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dynupdate.toml", "patients.csv"]
