"""What other people's clients, probes and proxies rely on. `make test-clients` tries two such clients themselves."""

import json

import pytest

from tests.support import samples
from tests.support.api import problem
from tests.support.deployment import eventually
from tests.support.keys import Keys

BODY = json.dumps({"instances": [samples.ROW]})


def test_kserve_needs_no_content_type_though_other_routes_do(server, loans):
    assert server.http.post(f"/v1/models/{loans}:explain", content=BODY).json()["predictions"] == ["default"]
    as_text = server.http.post(f"/v1/models/{loans}:explain", content=BODY, headers={"content-type": "text/plain"})
    problem(as_text, 415, "unsupported_media_type")
    for route in ("explanations", "predictions"):
        problem(server.http.post(f"/v1/models/{loans}/trees/1/{route}", content=BODY), 415, "unsupported_media_type")


@pytest.mark.parametrize(
    ("headers", "media_type"),
    [
        ({}, "application/json"),
        ({"content-type": "application/json", "accept": "application/json"}, "application/json"),
        ({"content-type": "application/json"}, "application/problem+json"),
    ],
)
def test_kserve_finds_an_errors_message(server, headers, media_type):
    response = server.http.post("/v1/models/nobody:explain", content=BODY, headers=headers)

    assert (response.status_code, response.headers["content-type"]) == (404, media_type)
    assert "nobody" in response.json()["error"] == response.json()["detail"]


def test_kserve_asks_whether_a_model_is_ready(server, loans, name):
    assert server.get(f"/v1/models/{loans}") == {"name": loans, "ready": True}
    assert name in problem(server.http.get(f"/v1/models/{name}"), 404, "model_not_found")
    problem(server.http.get(f"/v1/models/{loans}?ref=live"), 404, "alias_not_found")

    server.distil(name, config={"algorithm": "cart", "stability_runs": 0, "proxy_rows": 0})
    server.post(f"/v1/models/{name}/trees/1/withdraw", reason="Wrong data")
    assert server.get(f"/v1/models/{name}") == {"name": name, "ready": False}


def test_kserves_routes_keep_out_other_sites_and_keys_without_their_scope(deployment):
    server, keys = deployment.host(workers=0), Keys(deployment)
    foreign = ({"origin": "https://other.example"}, {"origin": "null"}, {"sec-fetch-site": "cross-site"})

    def ask(client, headers):
        return client.post("/v1/models/m:explain", content=BODY, headers=headers)

    for headers in foreign:
        problem(ask(server.http, headers), 403, "foreign_origin")
    key = keys.create("admin")
    eventually(lambda: server.http.get("/v1/models").status_code == 401)
    browser = keys.client(server)
    browser.post("/sign-in", data={"key": key}, headers={"origin": server.url})
    for headers in (*foreign, {}):
        problem(ask(browser, headers), 403, "foreign_origin")
    problem(ask(browser, {"origin": server.url}), 404, "model_not_found")
    for scope, status in {"read": 404, "explain": 404, "distill": 403}.items():
        assert keys.client(server, keys.create(scope)).get("/v1/models/m").status_code == status
    keys.close()


@pytest.mark.parametrize(
    "path",
    ["/healthz", "/readyz", "/", "/v1/models/loans/trees/1", "/v1/models/loans/trees/1/model.onnx", "/v1/jobs/none"],
)
def test_head_is_get_without_the_body(server, loans, path):
    head, got = server.http.head(path), server.http.get(path)

    assert (head.status_code, head.content) == (got.status_code, b"")
    for header in ("content-type", "content-length", "content-disposition"):
        assert head.headers.get(header) == got.headers.get(header)


@pytest.mark.parametrize(
    ("method", "path", "allowed"),
    [
        ("POST", "/healthz", "GET, HEAD"),
        ("POST", "/v1/models/m/aliases/live", "DELETE, GET, HEAD, PUT"),
        ("PUT", "/v1/holds", "GET, HEAD, POST"),
        ("GET", "/v1/models/m:explain", "POST"),
        ("HEAD", "/v1/erasures", "POST"),
    ],
)
def test_allow_names_every_method(server, method, path, allowed):
    response = server.http.request(method, path)

    assert (response.status_code, response.headers["allow"]) == (405, allowed)


def test_a_trailing_slash_redirects_without_naming_a_scheme_or_a_host(server, loans):
    response = server.http.get("/v1/models/?limit=1")
    assert (response.status_code, response.headers["location"]) == (307, "/v1/models?limit=1")

    path = f"/v1/models/{loans}/trees/1/explanations/"
    assert server.http.post(path, json=json.loads(BODY), follow_redirects=True).status_code == 200
    for path in ("/v1/nothing/", "//other.example/", "//"):
        problem(server.http.get(server.url + path), 404, "route_not_found")
