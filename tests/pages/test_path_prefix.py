"""Behind nginx, at /explain/."""

import json
import re

import httpx
import pytest

from tests.conftest import _skip_outside_ci
from tests.pages.configs import BARE
from tests.support import samples
from tests.support.gateway import NGINX, gateway
from tests.support.postgres import free_port
from treestill_service.client import Client


@pytest.fixture
def url(guarded, second_deployment, once, tmp_path):
    if not NGINX.exists():
        _skip_outside_ci("This test needs nginx. Install Debian's nginx-light package.")
    server = once("prefixed", lambda: second_deployment.host(root_path="/explain/", workers=0))
    with gateway(server, free_port(), tmp_path) as address:
        yield address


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
