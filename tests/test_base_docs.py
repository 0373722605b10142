"""Runs docs/base.md: a weighted pipeline is calibrated, and then gives way to an unweighted one."""

import tomllib
from pathlib import Path

import mlflow
import pytest

from dynupdate import Project
from dynupdate.config import Config
from tests.docs import blocks
from tests.test_docs import run


@pytest.mark.slow
def test_the_journey_keeps_the_served_risk_near_the_true_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook, served = {}, []
    try:
        for language, text in blocks("docs/base.md", "python", "toml", "sh"):
            if language == "toml" and text.startswith("name"):
                Path("dynupdate.toml").write_text(text)
            elif language == "python":
                exec(text, notebook)
            elif language == "sh":
                run(language, text)
            if language != "toml" and Path("dynupdate.toml").exists():
                later = notebook["patients"].tail(500)
                served.append(mlflow.pyfunc.load_model("models:/mortality@champion").predict(later))
    finally:
        mlflow.set_tracking_uri(None)
    before, _, moved, after = served
    assert (moved == before).all() and (notebook["risks"] == before).all() and (after != before).any()
    assert [before.mean(), after.mean()] == pytest.approx([later.true_risk.mean()] * 2, rel=0.1)
    assert "base-moved" not in [alert.kind for alert in Project().status().alerts]


def test_each_piece_of_config_is_valid():
    for _, text in blocks("docs/base.md", "toml"):
        whole = {"name": "x", "path": Path("x.toml"), "data": {"source": "x.csv", "horizon": "1 year"}}
        assert Config.model_validate(whole | tomllib.loads(text)).model.parsed.products[0][0].startswith("logit(")
