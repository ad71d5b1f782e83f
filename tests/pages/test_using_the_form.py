"""The form in Chromium: clicks, history, sessions, keys, the keyboard and axe."""

import json

from playwright.sync_api import expect

from tests.pages.browsing import check_access, check_layout, press
from tests.pages.reading import EXPLAIN, fields, words
from tests.support import samples
from tests.support.marks import on_both_databases, on_postgres


def box(page, name):
    return page.get_by_role("textbox", name=name)


def test_from_pasting_a_row_to_a_what_if_by_keyboard_with_nothing_for_axe_to_fault(page, server, loans, name):
    page.goto(server.url + EXPLAIN)
    press(page, "link", "Paste a row as JSON")
    box(page, "Row as JSON").fill(json.dumps(samples.ROW | {"debt": "40%", "home": "Rent"}))
    press(page, "button", "Fill in the form")
    expect(page.get_by_role("alert")).to_be_focused()
    check_access(page, 390)
    for field in ("debt", "home"):
        page.get_by_role("alert").get_by_role("link", name=field).press("Enter")
        page.keyboard.press("Tab")
        page.keyboard.press("Space")
    box(page, "Prediction id").fill(name)
    press(page, "button", "Explain")
    assert server.get("/v1/explanations", prediction_id=name)["items"][0]["instance"] == samples.ROW
    check_access(page, 390)

    press(page, "link", "Try other values")
    press(page, "button", "Find changes")
    expect(page.get_by_role("region", name="Before and after")).to_be_focused()
    press(page, "button", "Try change 1")
    expect(page.locator("td.tried").nth(1)).to_contain_text("repaid")
    check_layout(page)
    check_access(page, 1280)
    box(page, "age").fill("60")
    expect(page.get_by_text("Out of date")).to_be_visible()

    for path in ("/explanations?limit=5", "/models/loans/trees/1"):
        page.goto(server.url + path)
        check_access(page, 1280)


@on_postgres
def test_a_row_survives_an_expired_session_a_double_click_and_back(page, guarded, keys, second_deployment, name):
    def sign_in():
        page.get_by_label("API key").fill(key)
        press(page, "button", "Sign in")

    keys.client(guarded, key := keys.create("read", "explain", models=["open"]))
    page.goto(f"{guarded.url}/models/open/trees/live/explain")
    sign_in()
    box(page, "age").fill("31")
    box(page, "Prediction id").fill(name)
    page.get_by_label("home").select_option(label="(missing)")
    second_deployment.query("UPDATE sessions SET expires_at = created_at")
    press(page, "button", "Explain")
    sign_in()
    expect(box(page, "age")).to_have_value("31")
    assert guarded.get("/v1/explanations", prediction_id=name)["items"] == []

    page.get_by_role("button", name="Explain").dblclick(delay=20)
    page.get_by_role("heading", name=f"Explanation of {name}").wait_for()  # The second click aborts a navigation.
    page.go_back()
    expect(box(page, "age")).to_have_value("31")
    expect(page.get_by_text("typical values")).to_have_count(0)
    press(page, "button", "Explain")
    (stored,) = guarded.get("/v1/explanations", prediction_id=name)["items"]
    assert (stored["instance"]["age"], stored["instance"]["home"]) == (31, None)

    press(page, "button", "Sign out")
    assert page.evaluate("sessionStorage.length") == 0


@on_both_databases
def test_a_limited_key_is_shown_only_its_models_and_what_it_may_do(guarded, keys):
    own, hidden = (f"/explanations/{guarded.explanations[model]['id']}" for model in ("open", "hidden"))
    viewer, clerk = (keys.client(guarded, keys.create("read", *more, models=["open"])) for more in ([], ["explain"]))
    viewer.headers["Accept"] = clerk.headers["Accept"] = "text/html"
    assert "Try other values" not in words(viewer.get(own)) and "Try other values" in words(clerk.get(own))
    assert "scope 'explain'" in words(viewer.get(f"{own}/what-if"), 403)
    assert "There is no explanation" in words(clerk.post(f"{hidden}/what-if", data=fields()), 404)
    assert "hidden, version" not in words(clerk.get("/explanations"))
    elsewhere = clerk.get("/explanations", params={"model": "open", "prediction_id": hidden.rpartition("/")[2]})
    assert "among the models that this key may see" in words(elsewhere)
