"""Runs the commands and code that the docs show."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
import typer

from dynupdate.cli import app
from dynupdate.config import Config
from dynupdate.draft.project_files import write_demo
from tests.docs import ROOT, blocks
from tests.folder import attempt

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def run(language, text):
    if language == "python":
        exec(text, {})
        return
    for program, *arguments in map(shlex.split, text.splitlines()):
        if program == "python":
            runpy.run_path(*arguments)
        else:
            result = attempt(*arguments)
            assert result.code == 0, result.err


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_first_model():
    for language, text in blocks("docs/first-model.md", "sh", "toml"):
        if language == "toml":
            config = Path("dynupdate.toml")
            config.write_text(config.read_text().replace('# horizon = ""', text.strip()))
        else:
            run(language, text)
    assert Path("risks.csv").read_text().startswith("id,risk,problem\n1,0.")


def test_the_life_cycle_in_python():
    notebook = {}
    for _, text in blocks("docs/python.md", "python"):
        exec(text, notebook)
    status = notebook["project"].status()
    assert [each["action"] for each in status.decisions] == ["approve", "reject", "rollback"]
    assert notebook["risks"].attrs["version"] == notebook["status"].challenger > status.champion == 1
    brier = notebook["study"].summary.set_index("strategy")["brier"]
    assert 0 < abs(brier["half-shift"] - brier["intercept"]) < 0.01
    assert notebook["risks"]["risk"].between(0, 1).all() and Path("report.html").exists()


@pytest.mark.slow
def test_the_study():
    for block in blocks("docs/study.md", "sh", "python"):
        run(*block)
    assert Path("study/report.html").exists()


@pytest.mark.slow
def test_the_worked_example():
    for name in ("fetch.py", "dynupdate.toml"):
        shutil.copy(ROOT / "examples" / "aids2" / name, name)
    run(*blocks("examples/aids2/README.md", "sh")[0])
    rows = [line.split() for line in attempt("history").out.splitlines()[2:]]
    assert (rows[0][0], rows[-1][0]) == ("1987Q1", "1990Q2")
    assert [row[3] == row[4] for row in rows[:6]] == [True] * 5 + [False]


@pytest.mark.slow
def test_using_the_model_and_deciding_on_it(capsys):
    import mlflow

    config = write_demo(Path())
    run("sh", "dynupdate backfill --through 2011Q1")
    config.write_text(config.read_text() + 'promotion = "review"\n')
    (_, decisions), *_ = blocks("docs/operations.md", "sh")
    for quarter, decision in zip(("2011Q2", "2011Q3", "2011Q4"), decisions.splitlines(), strict=True):
        run("sh", f"dynupdate backfill --through {quarter}\n{decision}")
    try:
        run(*blocks("docs/operations.md", "python")[0])
        assert mlflow.MlflowClient().get_model_version_by_alias("lung-demo", "champion").version == 5
    finally:
        mlflow.set_tracking_uri(None)
    assert capsys.readouterr().out.startswith("[0.")


@every_page
def test_each_command_and_option_exists(page):
    commands = typer.main.get_command(app).commands
    for name, rest in re.findall(r"(?:^|`|bin/)dynupdate ([a-z]+)([^`\n]*)(?:`|$)", _code_of(page), re.MULTILINE):
        known = {flag for option in commands[name].params for flag in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", rest)) <= known, name


@every_page
def test_each_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", ["configuration", "outcomes", "contract", "formulas", "own-model", "review"])
def test_each_piece_of_config_is_valid(page):
    pieces = blocks(f"docs/{page}.md", "toml")
    assert pieces
    for _, text in pieces:
        piece = tomllib.loads(f"[model]\n{text}" if text.startswith("formula") else text)
        data = {"source": "registry.csv", "horizon": "1 year"} | piece.get("data", {})
        model = {"baseline_until": "2009Q4"} | piece.get("model", {"formula": "creatinine + sex"})
        Config.model_validate({"name": "x", "path": Path("x.toml")} | piece | {"data": data, "model": model})


def _code_of(page):
    spans = re.findall(r"`[^`\n]+`", page.read_text(encoding="utf-8"))
    return "\n".join([*spans, *(text for _, text in blocks(page, "sh"))])
