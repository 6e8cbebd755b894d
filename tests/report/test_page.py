"""Pages in a real browser."""

import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import taojin as tj
from tests.support import EXAMPLE

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
VALUES = ["</script><i>", "O'Brien", "=1+1"]


@pytest.fixture(scope="module")
def browser():
    path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if path is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", *OFFLINE])


@pytest.fixture
def show(browser, tmp_path):
    """Open a report and scroll through it. Any error or request fails the test."""
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("file:", "data:", "blob:")) or trouble.append(request.url)
        ),
    )

    def open_report(report):
        report.to_html(tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        for chart in page.locator(".chart").all():
            chart.scroll_into_view_if_needed()
            chart.locator(".trace, .hm").first.wait_for(state="attached")
        return page

    yield open_report
    page.close()
    assert trouble == []


def test_every_chart_draws_and_tables_sort_and_filter(show):
    page = show(tj.mine(EXAMPLE, "churn", effort="quick"))
    assert page.locator(".chart").count() > 20
    grid = page.locator(".grid", has_text="Baseline").first
    for first in "Baseline", "Baseline":
        grid.get_by_role("button", name="ROC AUC").click()
        assert (
            first
            in grid.locator("tbody tr")
            .nth(-1 if grid.locator("[aria-sort=descending]").count() else 0)
            .inner_text()
        )
    grid = page.locator(".grid:has(input)").first
    grid.locator("input").fill("no such words")
    assert grid.locator("tbody tr:visible").count() == 0


def test_a_phone_needs_no_sideways_scrolling(show):
    page = show(tj.profile(EXAMPLE))
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 375")
    assert page.locator("h1").is_visible()


def test_rep_3_text_stays_text_on_the_page_and_in_charts(show):
    table = pl.DataFrame({"<b>x</b>": VALUES * 30, "size": range(0, 180, 2), "y": [*"aab"] * 30})
    page = show(tj.mine(table, "y", effort="quick"))
    assert page.locator("main i, main b").count() == 0
    assert {"<b>x</b>", *VALUES} <= set(page.locator(".chart text").all_text_contents())
    assert "<b>x</b>" in page.locator("#findings").inner_text()


def test_rep_1_chinese_labels_are_text_that_the_browser_draws(show):
    page = show(tj.profile({"城市": ["北京", "北京", "深圳"], "温差": [-3, 0, 6]}))
    assert {"北京", "深圳", "2", "1"} <= set(page.locator(".chart text").all_text_contents())
    assert "-3" in page.locator("td").all_text_contents()
