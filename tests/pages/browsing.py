"""Working a page in Chromium, and checking how it looks."""

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.support.layout import LAYOUT_FAULTS, NARROW_FAULTS


def press(page, role, name):
    """Reach a control with the Tab key alone, and work it with Enter."""
    found = page.get_by_role(role, name=name, exact=True)
    found.wait_for()
    control = found.element_handle()  # A locator would search the page again at each Tab.
    for _ in range(60):
        if control.evaluate("control => control === document.activeElement"):
            with page.expect_navigation():
                return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    return pytest.fail(f"The keyboard cannot reach '{name}'.")


def check_layout(page):
    assert page.evaluate(LAYOUT_FAULTS) == []
    assert page.evaluate("[...document.querySelectorAll('input, select, textarea')].every(f => f.labels?.length ?? 1)")
    assert page.locator("h1").count() == 1
    assert page.locator("main b, main i, main script").count() == 0
    for width in (380, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        faults = page.evaluate(NARROW_FAULTS) if width < 700 else []
        assert not faults, faults


def check_access(page, width):
    """Every rule of axe: contrast, names, roles, landmarks and the order of headings."""
    page.set_viewport_size({"width": width, "height": 800})
    violations = Axe().run(page).response["violations"]
    assert [(page.title(), rule["id"], node["html"][:200]) for rule in violations for node in rule["nodes"]] == []
