"""Behind nginx, at /explain/: links, and each form when its session has ended."""

import contextlib
import json
import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.conftest import _skip_outside_ci
from tests.pages.configs import BARE
from tests.support import samples
from tests.support.gateway import NGINX, gateway
from tests.support.keys import Keys
from tests.support.marks import on_both_databases, on_postgres
from tests.support.postgres import free_port
from treestill_service.client import Client


@pytest.fixture
def url(guarded, second_deployment, once, tmp_path):
    if not NGINX.exists():
        _skip_outside_ci("This test needs nginx. Install Debian's nginx-light package.")
    server = once("prefixed", lambda: second_deployment.host(root_path="/explain/", workers=0))
    with gateway(server, free_port(), tmp_path) as address:
        yield address


@on_both_databases
def test_links_redirects_and_lists_keep_to_the_prefix(guarded, url):
    with httpx.Client(base_url=url, headers={"Accept": "text/html"}, trust_env=False, timeout=120) as reader:
        assert reader.get("/jobs").headers["location"] == "/explain/sign-in?next=%2Fexplain%2Fjobs"
        for asked, given in {"/explain/jobs": "jobs", "/../x": "", "/explain/%2E%2e/x": "", "/explain//x": ""}.items():
            answer = reader.post("/sign-in", data={"key": guarded.root, "next": asked})
            assert answer.headers["location"] == f"/explain/{given}"
        assert "Path=/explain;" in answer.headers["set-cookie"]
        assert reader.get("/jobs/").headers["location"] == "/explain/jobs"
        record, version = f"/explanations/{guarded.explanations['open']['id']}", "/models/open/trees/1"
        pages = ["/?limit=1", "/jobs?limit=1", "/upload", "/docs", "/nowhere", "/models/open", "/explanations"]
        for path in (*pages, record, f"{record}/what-if", version, f"{version}/explain", f"{version}/explain-file"):
            paths = re.findall(r'="(/[^"]*)"', reader.get(path).text)
            assert len(paths) > 5
            assert [found for found in paths if not re.match("/explain/(?!explain/)", found)] == []
        assert reader.get("/v1/models?limit=1").json()["next"].startswith("/explain/v1/models?")
        assert reader.get("/v1/journal?limit=1").json()["next"].startswith("/explain/v1/journal?")
        assert reader.get("/openapi.json").json()["servers"] == [{"url": "/explain"}]
    with Client(url, guarded.root) as client:
        made = client.explain("open", [samples.ROW] * 501, prediction_ids=["paged"] * 501, black_box=False)
        assert len(list(client.find_explanations(prediction_id="paged"))) == len(made)


@on_both_databases
def test_a_browser_never_leaves_the_prefix(guarded, url, page, faults, name):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{url}/upload?name={name}")
    page.get_by_label("API key").fill(guarded.root)
    page.get_by_role("button", name="Sign in").click()
    for field, content in {"model": samples.loan_model(), "data": samples.loan_csv()}.items():
        page.locator(f"[name={field}]").set_input_files({"name": field, "mimeType": "text/plain", "buffer": content})
    page.locator("[name=config]").evaluate("(field, text) => field.value = text", json.dumps(BARE))
    page.locator("#upload button.primary").click()
    page.wait_for_url(f"{url}/models/{name}/trees/1")
    page.get_by_role("link", name="API", exact=True).click()
    page.locator(".opblock").first.wait_for()
    page.goto(f"{url}/models/open/trees/1/explain")
    page.evaluate("sessionStorage.neighbour = 1")
    page.locator("form[data-draft]").dispatch_event("input")
    assert page.evaluate("sessionStorage.length") == 2
    with page.expect_navigation():
        page.get_by_role("button", name="Sign out").click()
    assert (page.evaluate("Object.keys(sessionStorage)"), page.context.cookies()) == (["neighbour"], [])
    assert [address for address in asked if not address.startswith((f"{url}/", "data:"))] == faults == []


@pytest.fixture
def expiring(guarded, keys, url, page, second_deployment):
    """Open a page as an admin, and then let the session end."""

    def sign_in(tab=page):
        tab.get_by_label("API key").fill(key)
        with tab.expect_navigation():
            tab.get_by_role("button", name="Sign in", exact=True).click()

    def open_page(path):
        page.goto(url + path)
        sign_in()
        second_deployment.query("UPDATE sessions SET expires_at = created_at")
        return sign_in

    key = keys.create("admin")
    return open_page


ROW_FORM = "/models/{name}/trees/1/explain"
FORMS = {
    "decide": ("/models/{name}", {"Comment": "Read it all"}, "Approve", "Record the decision", "Approved"),
    "promote": (
        "/models/{name}",
        {"Its name": "next", "Reason": "Why"},
        "A new alias",
        "Promote version 1",
        "now points to",
    ),
    "describe": ("/models/{name}", {"Owner": "Retail"}, None, "Save", "Owner: Retail"),
    "explain": (ROW_FORM, {"age": "31", "Prediction id": "kept"}, None, "Explain", "Explanation of kept"),
    "correct": (ROW_FORM + "?correct={id}", {"age": "31"}, None, "Explain", "Replaces"),
    "paste": (
        ROW_FORM + "?paste=true",
        {"Row as JSON": json.dumps(samples.ROW)},
        None,
        "Fill in the form",
        "now hold the pasted row",
    ),
    "what-if": ("/explanations/{id}/what-if", {"age": "31"}, None, "Try these values", "Changed from 37"),
}


@on_postgres
@pytest.mark.parametrize("form", FORMS)
def test_a_form_keeps_what_was_typed_when_its_session_has_ended(guarded, url, page, expiring, once, form):
    name = once("expiring", lambda: guarded.distil("expiring", config=BARE)["model"])
    path, typed, tick, button, outcome = FORMS[form]
    sign_in = expiring(path.format(name=name, id=guarded.explain(name, [samples.ROW])[0]["id"]))
    controls = {label: page.get_by_role("textbox", name=re.compile(f"^{label}")) for label in typed}
    if tick:
        page.get_by_label(tick, exact=True).check()
    for label, text in typed.items():
        controls[label].fill(text)
    page.get_by_role("button", name=button, exact=True).click()
    sign_in()
    assert {label: control.input_value() for label, control in controls.items()} == typed
    expect(page.get_by_role("status").filter(has_text="this was not sent")).to_be_visible()
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()
    assert "was not sent" not in page.inner_text("main")
    assert outcome in page.inner_text("main") and page.url.startswith(f"{url}/")


@on_postgres
@pytest.mark.parametrize("path", ["/upload?name=late&score_columns=debt", "/models/open/trees/1/explain-file"])
def test_a_form_keeps_its_files_when_its_session_has_ended(url, page, expiring, path):
    sign_in = expiring(path)
    page.locator("[name=data]").set_input_files(
        {"name": "rows", "mimeType": "text/csv", "buffer": samples.loan_csv(20)}
    )
    page.locator("#upload button.primary").click()
    expect(page.locator("#failure")).to_contain_text("Your session has ended", timeout=120_000)
    with page.context.new_page() as other:
        other.goto(f"{url}/jobs")
        sign_in(other)
    with page.expect_response(lambda response: response.request.method == "POST") as sent:
        page.locator("#upload button.primary").click()
    assert sent.value.status == 202


@on_postgres
def test_cancelling_leads_back_to_the_job_when_its_session_has_ended(deployment, page, tmp_path):
    with contextlib.closing(Keys(deployment)) as keys:
        key, server = keys.create("admin"), deployment.host(root_path="/explain", workers=0)
    server.http.headers["Authorization"] = f"Bearer {key}"
    job = server.submit("waiting", config=BARE).json()
    with gateway(server, free_port(), tmp_path) as address:
        page.goto(f"{address}/jobs/{job['id']}")
        for is_ended in (True, False):
            page.get_by_label("API key").fill(key)
            page.get_by_role("button", name="Sign in", exact=True).click()
            page.get_by_role("button", name="Cancel").wait_for()
            if is_ended:
                deployment.query("UPDATE sessions SET expires_at = created_at")
            page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_role("alert")).to_contain_text("The job was cancelled", timeout=120_000)
