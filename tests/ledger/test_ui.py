"""A reviewer's three questions, asked of the real MLflow UI."""

import pytest

from tests.browser import browser_page
from tests.folder import Folder
from tests.servers import mlflow_ui

REASON = "=1+1 <img src=x> *a* _b_ [c](http://d.test) $5 & $6 &amp; e@f.test :smile: `g` | # \\ ~~h~~"


@pytest.mark.slow
def test_every_answer_is_one_click_from_the_printed_link(tmp_path):
    project = Folder(
        tmp_path, name="lung risk", update={"strategy": "closed-test", "alpha": 0.99, "promotion": "review"}
    )
    project.do("backfill", "--through", "2021Q3")
    project.decide("approve", reason=REASON)
    champion = project.aliases()["champion"]

    with mlflow_ui(project.path) as link, browser_page(link.partition("/#")[0], width=1600) as page:

        def follow(label):
            page.goto(link)
            page.goto(link.partition("#")[0] + page.get_by_role("link", name=label, exact=True).get_attribute("href"))

        page.goto(link)
        page.get_by_text("Is the model drifting?").wait_for()
        assert REASON in page.locator("p", has_text="What changed, and why?").inner_text()
        follow(f"version {champion}")
        page.get_by_text("Impact on this period's patients").wait_for()
        page.get_by_role("columnheader", name="Chi-square").wait_for()
        page.get_by_text("@ champion").wait_for()
        follow("Every period")
        for period in ("2021Q1", "2021Q2", "2021Q3"):
            page.get_by_role("link", name=period, exact=True).wait_for()
        follow("Drift chart")
        lines = page.locator(".scatterlayer .js-line")
        lines.nth(1).wait_for(state="attached")
        assert {line.get_attribute("d").count("L") for line in lines.all()} == {2}  # three periods each
        follow("Calibration")
        page.wait_for_function("[...document.images].some(each => each.naturalWidth == 520 && each.width > 200)")
        follow("Committee report")
        page.frame_locator("iframe").get_by_text(f"version {champion} is now champion").wait_for()

        project.do("backfill")
        page.goto(link)
        page.reload()
        waiting = page.locator("p", has_text="What is waiting for me?")
        assert f"version {project.aliases()['challenger']}" in waiting.inner_text()
