"""What a key may and may not do, on every route."""

import json
import re

import pytest
from fastapi.routing import iter_route_contexts

from tests.pages.configs import BARE
from tests.support import samples
from tests.support.api import problem
from tests.support.keys import Keys
from tests.support.marks import on_both_databases, on_sqlite
from treestill_service._app.assembly import create_app
from treestill_service._platform.access.guards import guards_of

SCOPES = ["read", "explain", "distill", "approve"]
# None of these tells anything about a model, a job or a person.
OPEN = {"/healthz", "/readyz", "/openapi.json", "/docs", "/static/{file}", "/sign-in", "/sign-out"}
OPEN |= {"/sign-in/start", "/sign-in/callback", "/sign-in/device", "/sign-out/device"}
ROUTES = [
    (method, route)
    for route in iter_route_contexts(create_app(None).routes)
    for method in sorted(route.methods)
    if route.path not in OPEN
]


def address(route, server, model):
    """Name things that exist, so that nothing but the guard stands in the way."""
    record = server.jobs[model] if "/jobs/" in route.path else server.explanations[model]
    values = {"name": model, "ref": 1, "other": 1, "alias": "live", "role": "data", "id": record["id"]}
    return route.path_format.format_map(values)


def test_every_route_refuses_a_request_without_a_valid_key(guarded, keys):
    stranger, root = keys.client(guarded), keys.secrets["root"]
    attempts = [
        ({}, "missing_key"),
        ({"Authorization": f"Bearer {root[:-1]}"}, "invalid_key"),
        ({"Authorization": f"Basic {root}"}, "invalid_key"),
        ({"Cookie": f"treestill_session={root}", "Origin": guarded.url}, "session_ended"),
    ]
    assert len(ROUTES) > 50
    for method, route in ROUTES:
        for headers, code in attempts:
            response = stranger.request(method, address(route, guarded, "open"), headers=headers, content=b"{")
            problem(response, 401, code)
            assert response.headers["www-authenticate"] == "Bearer"


@on_both_databases
@pytest.mark.parametrize("scope", SCOPES)
def test_every_route_needs_its_scope(guarded, keys, scope):
    client = keys.client(guarded, keys.create(scope))
    for method, route in ROUTES:
        allowed = all(scope in (guard.scope, *guard.alternatives) for guard in guards_of(route))
        allowed &= not (scope == "explain" and "/jobs/" in route.path)  # It may follow only its own batches.
        response = client.request(method, address(route, guarded, "open").replace("/live", "/other"))
        assert (response.status_code != 403) == allowed, (method, route.path, response.text)
        assert response.status_code < 500, (method, route.path)


def test_the_scopes_are_the_documented_ones():
    def expected(method, path):
        if re.search("/(erasures|purge|withdraw|tables/{role})$", path):
            return "admin"
        if method != "GET" and re.search("/(approvals|policy|holds|release|retention)$", path):
            return "approve" if path.endswith("/approvals") else "admin"
        if re.search(
            "/(expla|predic|evalua|batches)|:explain" if method == "POST" else "/(explain(-file)?|what-if)$", path
        ):
            return "explain"
        return "read" if (method == "GET" and path != "/upload") or path.endswith("/audit-pack") else "distill"

    assert [route.path for method, route in ROUTES if guards_of(route)[-1].scope != expected(method, route.path)] == []


@on_both_databases
def test_no_route_shows_a_model_to_a_key_that_is_limited_to_another(guarded, keys):
    client = keys.client(guarded, keys.create("admin", models=["open"]))
    guarded.explain("hidden", [samples.ROW], prediction_ids=["to-erase"])
    guarded.post("/v1/erasures", prediction_id="to-erase", reason="hidden reason")
    for method, route in ROUTES:
        body = {"reason": "Asked"} if route.path.endswith("/purge") else None
        response = client.request(method, address(route, guarded, "hidden"), json=body)
        if "{name}" in route.path_format:
            problem(response, 403, "forbidden")
        elif "{id}" in route.path:
            assert response.status_code == 404, (method, route.path)
        elif route.path != "/upload":
            assert "hidden" not in response.text, (method, route.path)

    for path in ("/v1/explanations", "/v1/explanations/export", "/explanations"):
        found = client.get(path, params={"prediction_id": "shared-id"}, follow_redirects=True).text
        assert guarded.explanations["open"]["id"] in found
        assert guarded.explanations["hidden"]["id"] not in found
        assert client.get(path, params={"prediction_id": "to-erase"}).status_code == 200
        problem(client.get(path, params={"model": "hidden"}), 403, "forbidden")
    assert client.get("/v1/jobs", params={"model": "hidden"}).json()["items"] == []
    hidden = guarded.explanations["hidden"]["id"]
    assert client.get("/v1/models/open/trees/1/tree.svg", params={"explanation": hidden}).status_code == 404
    assert client.get("/models/open/trees/1/explain", params={"from": hidden}).status_code == 404
    erasure = {"prediction_id": "shared-id", "reason": "asked", "dry_run": True}
    assert client.post("/v1/erasures", json=erasure).json()["erased"] == 1
    files = {"model": samples.loan_model(), "data": samples.loan_csv()}
    problem(client.post("/upload", data={"name": "hidden"}, files=files), 403, "forbidden")


@on_both_databases
def test_records_name_their_key(guarded, keys, name):
    client = keys.client(guarded, keys.create("distill", "explain", name=f"ci-{name}"))
    files = {"model": samples.loan_model(), "data": samples.loan_csv()}
    job = client.post(f"/v1/models/{name}/distillations", files=files, data={"config": json.dumps(BARE)}).json()
    assert client.get(f"/v1/jobs/{job['id']}", params={"wait": 200}).json()["status"] == "succeeded"
    client.put(f"/v1/models/{name}/aliases/live", json={"version": 1})
    client.post(f"/v1/models/{name}/trees/1/explanations", json={"instances": [samples.ROW]})
    client.post(f"/v1/models/{name}/trees/1/evaluations", files={"data": samples.loan_csv(seed=3)})

    lists = ["trees", "explanations", "aliases/live/history", "trees/1/evaluations"]
    records = [job, *(guarded.get(f"/v1/models/{name}/{path}")["items"][0] for path in lists)]
    assert {record["created_by"] for record in records} == {f"ci-{name}"}


@on_sqlite
def test_logs_and_the_database_hold_no_key_and_logs_no_value(deployment):
    keys = Keys(deployment)
    root = keys.create("admin", name="root")
    guarded = deployment.serve(log_level="debug")
    guarded.http.headers["Authorization"] = f"Bearer {root}"
    guarded.distil("open", config=BARE)
    value, browser = "Zq-private-value", keys.client(guarded)
    path = "/v1/models/open/trees/1/explanations"
    guarded.explain("open", [samples.ROW | {"home": value, "income": 8675.309}])
    problem(guarded.http.post(path, json={"instances": [samples.ROW | {"age": value}]}), 422, "invalid_data")
    problem(guarded.http.post(path, json={"instances": value}), 422, "invalid_request")
    guarded.http.post("/models/open/trees/1/explain", data={"row": value})
    for address_with_secret in (f"/explanations?prediction_id={value}", f"/v1/{root}", f"/v1/jobs/{root}?key={root}"):
        guarded.http.get(address_with_secret)
    table = samples.loan_table().astype({"age": object})
    table.loc[5, "age"] = value
    assert guarded.finish(guarded.submit("open", data=table.to_csv(index=False).encode()))["status"] == "failed"
    browser.post("/sign-in", data={"key": root + "-mistyped"})
    browser.post("/sign-in", data={"key": root})
    assert browser.get("/").status_code == 200

    secrets = [*keys.secrets.values(), browser.cookies["treestill_session"]]
    stored = str([deployment.query(f"SELECT * FROM {table}") for table in ("api_keys", "sessions")])
    assert [text for text in [*secrets, value, "8675.309"] if text in guarded.log() + stored] == []
    assert "root" in {event.get("key") for event in guarded.events("request")}


def test_the_spec_says_which_scope_each_route_needs(guarded, keys):
    spec = keys.client(guarded).get("/openapi.json").json()
    assert spec["components"]["securitySchemes"]["key"]["scheme"] == "bearer"
    assert {"key": ["admin"]} in spec["paths"]["/v1/erasures"]["post"]["security"]
    unsecured = {path for path, methods in spec["paths"].items() for one in methods.values() if "security" not in one}
    assert unsecured == {"/healthz", "/readyz"}
