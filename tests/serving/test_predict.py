"""What `predict` gives for a file or a DataFrame, and what it refuses."""

import io
from dataclasses import replace

import pandas as pd
import pytest
from scipy.special import expit, logit

from dynupdate import InputError, Project
from dynupdate.scoring.sites import Offset, Sites
from dynupdate.serving.predict import score


def test_earlier_risks_follow_the_problem(registry):
    model = replace(registry.equation(), earlier=(("risk_7_days", 0.0),))
    risks = score(model, registry.frame[:2].assign(age=[60, None]), Project(registry.path).config.data)
    assert list(risks) == ["id", "risk", "problem", "risk_7_days"]
    assert risks.risk_7_days[0] == risks.risk[0] / 2 and risks.risk_7_days.isna()[1]


def test_sites_are_read_as_text(registry, tmp_path):
    model = replace(registry.equation(), sites=Sites("unit", (Offset("007", 1.0), Offset("7", -1.0))))
    (tmp_path / "new.csv").write_text("age,sex,unit\n60,male,\n60,male,007\n60,male,7\n")
    risk = score(model, tmp_path / "new.csv", Project(registry.path).config.data).risk
    assert risk.tolist() == pytest.approx(expit(logit(risk[0]) + pd.Series([0, 1, -1])))


def test_a_changed_unit_is_refused_unless_the_group_is_special(registry, tmp_path):
    registry.frame.assign(age=registry.frame.age / 2).to_csv(tmp_path / "young.csv", index=False)
    refused = registry.attempt("predict", tmp_path / "young.csv", "--out", tmp_path / "out.csv")
    assert refused.code == 2 and "`age` is below" in refused.err and "--special-group" in refused.err
    assert not (tmp_path / "out.csv").exists()
    assert len(registry.do("predict", tmp_path / "young.csv", "--special-group").out.splitlines()) == 1201


def test_a_sorted_table_is_judged_whole(registry, monkeypatch):
    monkeypatch.setattr("dynupdate.data.sources.table.BATCH_ROWS", 200)
    assert Project(registry.path).predict(registry.frame.sort_values("age")).risk.notna().all()


def test_no_id_is_invented_beside_an_index(registry):
    project, frame = Project(registry.path), registry.frame[:3].drop(columns="id")
    for indexed in (frame.set_axis([3, 2, 1]), frame.set_index(["date", "outcome"])):
        risks = project.predict(indexed)
        assert risks.id.isna().all() and risks.index.equals(indexed.index)
    both = project.predict(registry.frame[:3].set_index(["id", "date"]))
    assert len(both.merge(registry.frame, on="id")) == 3


@pytest.mark.parametrize("name", ["risks.xlsx", "risks.json", "risks.csv.gz", "risks.dta"])
def test_a_file_never_gets_another_format_than_its_name_says(registry, tmp_path, name):
    with pytest.raises(InputError, match="cannot write"):
        Project(registry.path).predict(registry.frame, out=tmp_path / name)
    assert not (tmp_path / name).exists()


def test_details_on_the_command_line_name_the_version_and_the_reference_patient(registry):
    result = registry.do("predict", "--details", "--version", 1)
    risks = pd.read_csv(io.StringIO(result.out))
    assert list(risks)[3:] == [
        *("version", "risk_lower", "risk_upper", "reference_log_odds", "contribution_age", "contribution_sex")
    ]
    assert len(risks) == 1200 and set(risks.version) == {1} and "age = 60.0, sex = female" in result.err
    effect = registry.equation(1).named["age"]
    assert risks.contribution_age.tolist() == pytest.approx(effect * (registry.frame.age - 60))


@pytest.mark.parametrize("command", ["export", "sites"])
@pytest.mark.parametrize("name", ["ward.sqlite", "model.xls", "model.json"])
def test_csv_never_goes_under_the_name_of_another_format(registry, tmp_path, command, name):
    (out := tmp_path / name).write_text("before")
    assert f"cannot write a {out.suffix} file" in registry.attempt(command, "--out", out).err
    assert out.read_text() == "before"


@pytest.mark.parametrize("command", ["export", "sites", "predict"])
def test_the_store_is_never_overwritten_whatever_its_name(registry, tmp_path, command):
    (out := tmp_path / "store").symlink_to(registry.folder / "mlruns" / "mlflow.db")
    for part in (out, next((registry.folder / "mlruns").rglob("version.txt"))):
        assert "part of the store" in registry.attempt(command, "--out", part).err
