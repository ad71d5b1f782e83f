"""Only a browser knows how wide text really is, and what a content security policy lets through."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.render.distilled import CASES, stored
from tests.support.random_trees import random_rows, random_tree
from treestill import Tree
from treestill._render.report import report_html
from treestill._render.waterfall import waterfall_chart

LAYOUT_FAULTS = """() => [...document.querySelectorAll("svg")].flatMap(svg => {
  const box = element => element.getBoundingClientRect();
  const within = (a, b) =>
    a.left >= b.left - 1 && a.right <= b.right + 1 && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
  const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 2 && b.top < a.bottom - 2;
  const overlaps = elements => elements.flatMap((one, index) => elements.slice(0, index)
    .filter(other => meet(box(one), box(other))).map(other => `${one.textContent} overlaps ${other.textContent}`));
  const frames = "[data-node], [data-leaf]", texts = [...svg.querySelectorAll("text")];
  const frameOf = text => text.closest(frames)?.querySelector("rect") ?? svg;
  const clipped = texts.filter(text => !within(box(text), box(frameOf(text))) || !within(box(text), box(svg)));
  const groups = [...svg.querySelectorAll(frames)];
  return [...clipped.map(text => `${text.textContent} is clipped`), ...overlaps(groups.length ? groups : texts)];
})"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Install chromium to check the layout of the pictures and the report.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.mark.parametrize("leaves", [1, 3, 8, 32])
def test_nothing_overlaps_or_is_clipped_whatever_the_names(page, leaves):
    pictures = []
    for seed in range(7):
        document = random_tree(seed, leaves=leaves, features=16, hostile=True)
        tree, row = Tree(document), random_rows(document, seed)[0]
        pictures += [tree.to_svg(row), waterfall_chart(tree, tree.explain([row])[0])]
    page.set_content("".join(pictures))
    assert page.evaluate(LAYOUT_FAULTS) == []


@pytest.mark.parametrize("case", CASES)
def test_the_report_opens_styled_with_no_request_and_fits_any_screen(page, case, tmp_path):
    file, events = tmp_path / "report.html", []
    file.write_text(report_html(*stored(case)), encoding="utf-8")
    page.on("console", lambda message: events.append(message.text))
    page.on("request", lambda request: events.append(request.url))
    page.goto(file.as_uri())
    assert events == [file.as_uri()]
    assert page.evaluate("getComputedStyle(document.querySelector('.headline')).display") == "grid"
    assert page.evaluate(LAYOUT_FAULTS) == []
    for width in (1280, 720, 380):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
