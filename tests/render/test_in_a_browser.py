"""Only a browser knows how wide text really is, and what a content security policy lets through."""

import pytest
from playwright.sync_api import expect

from tests.render.distilled import CASES, stored
from tests.support.layout import LAYOUT_FAULTS, NARROW_FAULTS
from tests.support.random_trees import random_rows, random_tree
from treestill import Tree
from treestill._entry.tree import frozen_of
from treestill._render.report import report_html
from treestill._render.waterfall import waterfall_chart


@pytest.mark.parametrize("leaves", [1, 3, 8, 32])
def test_nothing_overlaps_or_is_clipped_whatever_the_names(page, leaves):
    pictures = []
    for seed in range(7):
        document = random_tree(seed, leaves=leaves, features=16, hostile=True)
        tree, row = Tree(document), random_rows(document, seed)[0]
        pictures += [tree.to_svg(row), waterfall_chart(frozen_of(tree), tree.explain([row])[0], narrow=seed % 2 == 1)]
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
    assert page.evaluate(NARROW_FAULTS) == []
    expect(page.locator("#tree .outline .card:visible")).to_have_count(len(stored(case)[1]["leaves"]))
    assert not page.get_by_text("Signature").is_visible()
    page.emulate_media(media="print")
    assert page.get_by_text("Signature").is_visible()
