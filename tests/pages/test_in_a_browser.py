"""The web view as a person uses it, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.pages import odd_model
from tests.pages.browsing import check_layout, press
from tests.support import samples
from tests.support.marks import on_sqlite

MORE_SETTINGS = '{"stability_runs": 0, "proxy_rows": 1000}'
CASES = {
    "regression": ((samples.loan_model("regression"),), samples.QUICK),
    "multi-output": (
        (odd_model.odd_model("multi_output"), odd_model.odd_csv()),
        samples.QUICK | {"outputs": ["scores"], "reading": "values"},
    ),
    "additive": ((), {"algorithm": "additive", "stability_runs": 0, "proxy_rows": 0}),
    "one leaf": ((), samples.QUICK | {"max_leaves": 1, "holdout": 0.0}),
}


def choose(page, label, content):
    page.get_by_label(label).set_input_files({"name": "file", "mimeType": "text/plain", "buffer": content})


def fill_upload_form(page, name, table):
    page.get_by_label("Name").fill(name)
    choose(page, "Model file", samples.loan_model())
    choose(page, "Reference table", table)
    page.get_by_label("Algorithm").select_option("slim")
    page.get_by_label("Most leaves").fill("4")
    page.get_by_label("More settings").fill(MORE_SETTINGS)


def test_sign_in_upload_read_explain_and_find_again_by_keyboard(page, faults, guarded, keys, name):
    page.goto(f"{guarded.url}/upload")
    page.get_by_label("API key").fill(keys.secrets["root"])
    press(page, "button", "Sign in")
    fill_upload_form(page, name, samples.loan_csv())
    press(page, "button", "Upload and distil")
    expect(page.get_by_role("progressbar")).to_be_visible()

    page.wait_for_url(f"**/models/{name}/trees/1")
    version = guarded.get(f"/v1/models/{name}/trees/1")
    assert (version["config"]["algorithm"], version["config"]["max_leaves"]) == ("slim", 4)
    expect(page.locator("#tree [data-leaf]")).to_have_count(sum("leaf" in node for node in version["tree"]["nodes"]))
    check_layout(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    assert download.value.suggested_filename == f"{name}-1-report.html"

    press(page, "link", "Explain a row")
    typical = {feature["name"]: feature["typical"] for feature in version["tree"]["features"]}
    assert float(page.get_by_label("income").input_value()) == typical["income"]
    page.get_by_label("age").fill("31")
    page.get_by_label("home").select_option(label="rent")
    page.get_by_label("Prediction id").fill(f"{name} #7/ü")
    press(page, "button", "Explain")
    (stored,) = guarded.get("/v1/explanations", prediction_id=f"{name} #7/ü")["items"]
    assert (stored["instance"], stored["created_by"]) == (typical | {"age": 31, "home": "rent"}, "root")
    expect(page.locator("[data-leaf][data-on-path]")).to_have_attribute("data-leaf", str(stored["leaf"]))
    page.get_by_text("How the tree’s score adds up").click()
    expect(page.locator("svg", has_text="This row’s score").first).to_be_visible()
    expect(page.locator(".headline")).to_contain_text(f"{stored['black_box']['output'][1]:.1%}")
    check_layout(page)

    press(page, "link", "Look up")
    page.get_by_label("Prediction id").fill(f"{name} #7/ü ")
    press(page, "button", "Find")
    assert page.url == f"{guarded.url}/explanations/{stored['id']}"
    press(page, "button", "Sign out")
    page.goto(guarded.url)
    expect(page.get_by_label("API key")).to_be_visible()
    assert faults == []


@pytest.mark.parametrize("case", ["multiclass", *CASES])
def test_every_page_is_legible_for_every_kind_of_tree(page, faults, server, odd, name, case):
    if case == "multiclass":
        name = odd
    else:
        files, config = CASES[case]
        server.distil(name, *files, config=config)
    page.goto(f"{server.url}/models/{name}")
    for role, control in [("link", "Version 1"), ("link", "Explain a row"), ("button", "Explain")]:
        check_layout(page)
        with page.expect_navigation():
            page.get_by_role(role, name=control, exact=True).click()
    expect(page.get_by_role("heading", name="Reasons")).to_be_visible()
    check_layout(page)
    assert page.goto(f"{server.url}/models/{name}/trees/1/explain-file").ok
    check_layout(page)
    assert page.goto(f"{server.url}/models/{name}/diff?before=1&after=latest").ok
    check_layout(page)
    assert faults == []


def test_the_diff_shows_where_the_model_changed(page, faults, server, retrained):
    page.goto(f"{server.url}/models/{retrained}")
    press(page, "button", "Compare")
    expect(page.get_by_role("heading", level=1)).to_contain_text("from version 1 to version 2")
    expect(page.get_by_role("group", name="Regions")).to_contain_text("age")
    expect(page.get_by_role("listitem").filter(has_text="debt now lowers “default”")).to_be_visible()
    check_layout(page)
    assert faults == []


def test_odd_levels_reach_the_model_as_they_are(page, faults, server, odd):
    for index, level in enumerate(sorted(odd_model.LEVELS)):
        page.goto(f"{server.url}/models/{odd}/trees/1/explain")
        page.get_by_label(odd_model.KIND).select_option(index=index)
        page.get_by_role("button", name="Explain").click()
        page.get_by_role("link", name="Try other values").click()
        expect(page.locator("option").nth(index)).to_have_attribute("selected", "")
        assert server.get(f"/v1/models/{odd}/explanations")["items"][-1]["instance"][odd_model.KIND] == level
    assert faults == []


def test_a_failed_upload_says_why_and_keeps_the_form(page, server, name):
    page.goto(f"{server.url}/upload")
    fill_upload_form(page, name, samples.loan_csv().replace(b"income", b"salary"))
    page.get_by_label("More settings").fill('{"max_leafs": 3}')
    page.get_by_role("button", name="Upload and distil").click()
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'max_leaves'?", timeout=60_000)

    page.get_by_label("More settings").fill(MORE_SETTINGS)
    page.get_by_role("button", name="Upload and distil").click()
    expect(page.get_by_role("alert")).to_contain_text("'income'", timeout=120_000)
    expect(page.get_by_role("alert")).to_be_focused()

    choose(page, "Reference table", samples.loan_csv())
    page.get_by_role("button", name="Upload and distil").click()
    page.wait_for_url(f"**/models/{name}/trees/1")


@on_sqlite
def test_a_waiting_job_survives_a_reload_and_can_be_cancelled(page, faults, deployment):
    server = deployment.host(workers=0)
    page.goto(f"{server.url}/upload")
    fill_upload_form(page, "loans", samples.loan_csv())
    page.get_by_role("button", name="Upload and distil").click()
    page.wait_for_url("**/jobs/*")
    page.reload()
    expect(page.get_by_role("progressbar", name="Waiting for a worker")).to_be_visible()
    press(page, "button", "Cancel")
    expect(page.get_by_role("alert")).to_contain_text("The job was cancelled")
    assert server.get("/v1/jobs")["items"][0]["status"] == "cancelled"
    assert faults == []


def test_the_api_docs_and_the_exports_open_without_the_internet(page, faults, server, loans):
    page.goto(f"{server.url}/docs")
    page.locator(".opblock-summary", has_text="/healthz").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"ok"', timeout=60_000)
    page.goto(f"{server.url}/v1/models/loans/trees/1/report.html")
    expect(page.locator(".headline")).to_have_css("display", "grid")
    page.goto(f"{server.url}/v1/models/loans/trees/1/tree.svg")
    expect(page.locator("[data-leaf]").first).to_be_visible()
    assert faults == []
