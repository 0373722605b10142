import re
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from dynupdate import compare, load_config
from dynupdate.report.study_charts import boxes
from dynupdate.study.publish import report_html
from tests.folder import Folder, patients

MARKUP = "<img src=x>"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """With an empty quarter, a quarter without events, and markup in a column's name."""
    frame = patients(12).rename(columns={"age": MARKUP})
    frame = frame.assign(outcome=frame.outcome.mask(frame.index // 150 == 8, 0))[frame.index // 150 != 6]
    return load_config(Folder(tmp_path_factory.mktemp("report"), frame, model={"formula": f"`{MARKUP}` + sex"}).path)


@pytest.fixture(scope="module")
def study(config):
    return compare(config, strategies=["closed-test", "adaptive"], intervals=[1], windows=[1, 2])


@pytest.fixture(scope="module")
def html(study):
    return report_html(study)


def test_it_opens_with_the_recommendation_and_has_every_table_and_figure(study, html):
    assert html.index(study.recommendation.headline) < html.index("<svg")
    assert sorted(re.findall(r"<b>((?:Table|Figure) \d)", html)) == [
        *(f"Figure {n}" for n in range(1, 7)),
        *(f"Table {n}" for n in range(1, 9)),
    ]
    assert all(f"{brier:.5f}" in html for brier in study.summary.brier)
    assert re.search(r"no patients:\s+2021Q3", html)
    assert re.search(r"no events:\s+2022Q1", html)
    assert not re.search(r"\bnan\b", html)


def test_it_is_offline_and_a_columns_name_stays_text(html):
    assert "&lt;img src=x&gt;" in html
    assert not re.search(r"<img|<script|https?:", html.replace('xmlns="http://www.w3.org/2000/svg"', ""))


def test_one_arm_in_one_tiny_period(config):
    frame = (
        patients(5)
        .rename(columns={"age": MARKUP})
        .head(606)
        .assign(outcome=lambda f: f.outcome.mask(f.index >= 600, 0))
    )
    html = report_html(compare(config, frame, strategies=["never"], as_published=True))
    assert all(words in html for words in ("Undefined in every period", "ignores the outcome delay"))


def test_users_own_updaters_are_drawn_without_a_window_and_in_colours_of_their_own(study):
    names = {"closed-test": "<mine>", "adaptive": "yours"}

    def renamed(table):
        return (table.query("window == 1") if "window" in table else table).replace(names)

    kept = ("config", "recommendation", "notes", "as_published", "baseline_reason", "delay")
    html = report_html(
        SimpleNamespace(
            **{name: getattr(study, name) for name in kept},
            summary_with_never=renamed(study.summary_with_never),
            tables={name: renamed(table) for name, table in study.tables.items()},
        )
    )
    legend = {name: colour for colour, name in re.findall(r'background: (#\w+)"></i>(.*?)</li>', html)}
    assert list(legend) == ["never", "&lt;mine&gt; every 1", "yours every 1"] and len(set(legend.values())) == 3
    assert html.count('aria-label="&lt;mine&gt;') == 3 and "<mine>" not in html


def test_a_box_plot_is_drawn_from_the_other_periods_when_one_score_is_withheld():
    def drawn(differences):
        periods = pd.DataFrame({"strategy": "refit", "interval": 1, "window": 1, "brier_difference": differences})
        return list(boxes(periods, {"refit": "red"}))

    [plot] = drawn([0.001, np.nan, 0.002, 0.004])
    assert 'fill="red"' in plot and [plot] == drawn([0.001, 0.002, 0.004])


@pytest.mark.slow
@pytest.mark.parametrize("width", [375, 1200])
def test_in_a_browser_nothing_overflows_and_no_label_is_cut_off(html, width):
    from playwright.sync_api import sync_playwright

    cut_off = """[...document.querySelectorAll('svg text')].filter(text => {
        const a = text.getBoundingClientRect(), b = text.ownerSVGElement.getBoundingClientRect();
        return a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
    }).map(text => text.textContent)"""
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        page.set_content(html)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("svg text").count() > 100
        assert page.evaluate(cut_off) == []
