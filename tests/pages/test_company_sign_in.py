"""OpenID Connect against a real provider, and patterns of models on every route."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import httpx
import jwt
import pytest

from tests.conftest import _skip_outside_ci
from tests.pages.browsing import check_access
from tests.pages.configs import BARE
from tests.pages.test_access import ROUTES
from tests.support import issuers, samples
from tests.support.api import problem
from tests.support.deployment import eventually
from tests.support.gateway import NGINX, gateway
from tests.support.marks import on_both_databases
from tests.support.postgres import free_port
from treestill import ConfigError
from treestill_service._app.spec import spec_text
from treestill_service._platform.access.guards import guards_of
from treestill_service._platform.access.trust import read_trusts
from treestill_service.client import ApiError, Client

TRUST = """
[[issuers]]
url = "COMPANY"
audience = "treestill"
client_id = "pages"
client_secret_variable = "LOGIN_SECRET"
grants = [
    {claims = {groups = "makers"}, scopes = ["read", "distill", "explain"], models = ["model-*"]},
    {claims = {groups = "validators"}, scopes = ["read", "approve"]},
    {claims = {realm.roles = "owner", staff = true}, scopes = ["admin"], models = ["op*n", "HID*", "hi_de*", "hi.de*"]},
    {claims = {groups = "scorers"}, scopes = ["explain"]},
    {claims = {email = "boss@example.com"}, scopes = ["admin"]},
]

[[issuers]]
url = "CI"
audience = "treestill"
grants = [{claims = {sub = "pipeline"}, scopes = ["read"]}, {claims = {sub = "maria"}, scopes = ["approve"]}]
"""
OWNER = {"realm": {"roles": ["owner"]}, "staff": True}


@pytest.fixture(scope="module")
def providers():
    if not (issuers.FOLDER / "node_modules").exists():
        _skip_outside_ci("This test needs an OpenID provider. Run `npm ci --prefix tests/support/provider`.")
    with issuers.providers() as both, mock.patch.dict(os.environ, LOGIN_SECRET=issuers.SECRET):
        yield both


@pytest.fixture
def company(providers):
    return providers[0]


@pytest.fixture
def trust(providers, tmp_path):
    (tmp_path / "oidc.toml").write_text(TRUST.replace("COMPANY", providers[0].url).replace("CI", providers[1].url))
    return tmp_path / "oidc.toml"


@pytest.fixture
def office(guarded, second_deployment, once, trust, company):
    """Another server on the database of `guarded`, which trusts both issuers."""
    return once(f"office {company.url}", lambda: second_deployment.host(oidc_file=trust, workers=0))


def ask(server, token, path="/v1/me", method="GET", **options):
    return server.http.request(method, path, headers={"Authorization": f"Bearer {token}"}, **options)


def test_only_a_right_token_is_taken(deployment, trust, providers, company):
    server = deployment.host(oidc_file=trust, workers=0)
    problem(server.http.get("/v1/models"), 401, "missing_key")
    assert ask(server, providers[1].pipeline_token()).json()["name"] == "pipeline"
    boss = {"email": "boss@example.com"}
    caller = ask(server, company.token("u1", aud=["other", "treestill"], nbf=time.time() + 20, **boss)).json()
    assert (caller["name"], caller["person"]) == ("boss@example.com", f"{company.url} u1")
    for wrong in (
        {"iss": "http://127.0.0.1:1"},
        {"iss": providers[1].url},
        {"iss": f"{company.url}/"},
        {"aud": "pages"},
        {"aud": None},
        {"exp": time.time() - 2},
        {"exp": None},
        {"exp": "never"},
        {"nbf": time.time() + 600},
        {"sub": None},
        {"sub": "a\0"},
        {"algorithm": "none", "key": ""},
        {"algorithm": "HS256", "key": company.key["n"]},
        {"algorithm": "PS256"},
        {"key": providers[1].signer},
    ):
        problem(ask(server, company.token(**boss, **wrong)), 401, "invalid_token")
    problem(ask(server, "a.b.c"), 401, "invalid_token")
    for entitled_to_nothing in (boss | {"email_verified": False}, OWNER | {"staff": 1}, {"groups": "not-validators"}):
        problem(ask(server, company.token(**entitled_to_nothing), "/v1/models"), 403, "forbidden")
    problem(ask(server, providers[1].token(**boss), "/v1/models"), 403, "forbidden")


def test_keys_rotate_without_hammering_and_outlast_the_issuer(
    guarded, second_deployment, trust, providers, monkeypatch
):
    monkeypatch.setattr("treestill_service._platform.access.issuers.REST_SECONDS", 3600)
    server, ci = second_deployment.host(oidc_file=trust, workers=0), providers[1]
    issuer, old = server.runtime.keyring.issuers[1], ci.pipeline_token()
    ci.control(down=True)
    problem(ask(server, old), 503, "issuer_unavailable")
    assert ask(server, guarded.root).status_code == 200
    ci.control(down=False)
    issuer._stale_at = 0
    assert ask(server, old).status_code == 200

    ci.rotate()
    fetches, new = ci.control(), ci.pipeline_token()
    assert jwt.get_unverified_header(new)["kid"] != jwt.get_unverified_header(old)["kid"]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: ask(server, new).status_code, range(8))) == {200}
        assert set(pool.map(lambda n: ask(server, ci.token(kid=str(n))).status_code, range(40))) == {401}
    problem(ask(server, old), 401, "invalid_token")
    assert ci.control(down=True) == fetches + 1

    issuer._stale_at = 0
    assert [ask(server, token).status_code for token in (new, new, old, guarded.root)] == [200, 200, 401, 200]
    assert ci.control(down=False) == fetches + 2


@on_both_databases
def test_a_maker_cannot_approve_by_any_token_or_session(
    office, second_deployment, providers, company, name, tmp_path, monkeypatch
):
    groups = ["makers", "validators"]
    (tmp_path / "token").write_text(company.token("maria", email="m@old.example.com", groups=groups) + "\n")
    with mock.patch.dict(os.environ, TREESTILL_TOKEN_FILE=str(tmp_path / "token")), Client(office.url) as client:
        job = client.wait(client.submit(name, samples.loan_model(), samples.loan_csv(), config=BARE))
        assert client.version(name).created_by == client.explain(name, [samples.ROW])[0]["created_by"]
        assert (job.created_by, job.person) == ("m@old.example.com", f"{company.url} maria")
        (tmp_path / "token").write_text(company.token("maria", groups=groups))
        assert client.me().name == "maria"
        with pytest.raises(ApiError) as refusal:
            client.approve(name, 1)
        assert refusal.value.code == "self_approval"

    def run(*arguments):
        return second_deployment.run(*arguments, url=office.url)

    def confirm(words, **_):
        if words.startswith("Open "):
            confirming.append(pool.submit(company.confirm, words.split()[1], "maria"))

    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with mock.patch("typer.echo", confirm), ThreadPoolExecutor() as pool:
        confirming = []
        assert run("login").returncode == 0
        confirming[0].result()
    [file] = (tmp_path / "treestill").iterdir()
    session, approvals = file.read_text(), f"/v1/models/{name}/trees/1/approvals"
    assert (file.stat().st_mode & 0o777, json.loads(run("whoami", "--json").stdout)["name"]) == (
        0o600,
        "maria@example.com",
    )
    problem(ask(office, session, approvals, "POST", json={"decision": "approved"}), 403, "self_approval")
    assert 'value="approved"' not in ask(office, session, f"/models/{name}").text
    own_key = run("keys", "create", f"{name}-own", "--scope", "approve")
    assert "for maria@example.com" in own_key.stderr
    problem(ask(office, own_key.stdout.strip(), approvals, "POST", json={"decision": "approved"}), 403, "self_approval")
    toms = run("keys", "create", f"{name}-tom", "--scope", "distill,approve", "--for", "Tom@example.com").stdout.strip()
    with Client(office.url, toms) as client:
        client.approve(name, 1)
        client.wait(client.submit(f"{name}-tom", samples.loan_model(), samples.loan_csv(), config=BARE))
    tom = company.token("tom", email="tom@example.com", groups=groups)
    his_keys = f"/v1/models/{name}-tom/trees/1/approvals"
    problem(ask(office, tom, his_keys, "POST", json={"decision": "approved"}), 403, "self_approval")
    assert (run("logout").returncode, run("whoami").returncode) == (0, 2)
    problem(ask(office, session), 401, "session_ended")

    elsewhere = providers[1].token("maria", email="M@old.example.com")
    problem(ask(office, elsewhere, approvals, "POST", json={"decision": "approved"}), 403, "self_approval")
    namesake = providers[1].token("maria")
    assert ask(office, namesake, approvals, "POST", json={"decision": "approved"}).json()["created_by"] == "maria"


def test_a_batch_and_an_idempotency_key_are_a_persons_and_not_a_names(office, company):
    first, second = (company.token(sub, email="desk@example.com", groups="scorers") for sub in "ab")

    def submit(token):
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": "nightly"}
        files, options = {"data": samples.loan_table()[:2].to_csv(index=False)}, {"options": '{"calls": 0}'}
        return office.http.post("/v1/models/open/trees/1/batches", headers=headers, files=files, data=options).json()[
            "id"
        ]

    job = submit(first)
    assert submit(first) == job != submit(second)
    assert [ask(office, token, f"/v1/jobs/{job}").status_code for token in (first, second)] == [200, 403]


def test_a_browser_signs_in_behind_a_prefix(guarded, second_deployment, trust, company, page, faults, tmp_path):
    if not NGINX.exists():
        _skip_outside_ci("This test needs nginx. Install Debian's nginx-light package.")

    def sign_in(login):
        page.context.clear_cookies()
        page.goto(f"{url}/models/open?version=1")
        page.get_by_role("link", name="Sign in with").click()
        page.locator("[name=login]").fill(login)
        page.locator("[name=password]").fill("any")
        page.get_by_role("button", name="Sign-in").click()
        with page.expect_request(lambda request: "/sign-in/callback" in request.url) as callback:
            page.get_by_role("button", name="Continue").click()
        return callback.value.url

    with gateway(
        second_deployment.host(oidc_file=trust, root_path="/explain", workers=0), free_port(), tmp_path
    ) as url:
        callback = sign_in("victor")
        page.wait_for_url(f"{url}/models/open?version=1")
        page.get_by_label("Approve", exact=True).check()
        with page.expect_navigation():
            page.get_by_role("button", name="Record the decision").click()
        assert guarded.get("/v1/models/open/trees/1/approvals")["items"][-1]["created_by"] == "victor@example.com"
        ours = [cookie for cookie in page.context.cookies() if cookie["name"].startswith("treestill")]
        assert [(cookie["path"], cookie["httpOnly"], cookie["sameSite"]) for cookie in ours] == [
            ("/explain", True, "Lax")
        ]
        assert [fault for fault in faults if "404" not in fault] == []  # The provider has no icon.
        elsewhere = httpx.get(callback, trust_env=False)
        assert (elsewhere.status_code, "set-cookie" in elsewhere.headers) == (403, False)

        sign_in("nobody")
        assert "nobody@example.com" in page.get_by_role("alert").inner_text()
        check_access(page, 380)
        assert "/sign-in?" in page.goto(url).url


@on_both_databases
def test_patterns_hold_on_every_route_and_page(office, guarded, keys, company, name):
    """An owner of `op*n` sees nothing of `hidden`. One who may also read every model can still do nothing to it."""
    batch = guarded.finish(
        guarded.http.post(
            "/v1/models/hidden/trees/1/batches", files={"data": samples.loan_table()[:2].to_csv(index=False)}
        )
    )
    guarded.explain("hidden", [samples.ROW], prediction_ids=[name])
    guarded.post("/v1/erasures", prediction_id=name, reason="hidden reason")
    guarded.http.patch("/v1/models/hidden", json={"owner": "hidden team"})
    hold = guarded.post("/v1/holds", model="hidden", prediction_id=f"held {name}", reason="hidden case")
    ids = {"jobs": batch["id"], "holds": hold["id"], "explanations": guarded.explanations["hidden"]["id"]}
    bodies = {
        "/v1/holds": {"model": "hidden", "reason": "x"},
        "/v1/erasures": {"model": "hidden", "id": "x", "reason": "x"},
    }
    in_spec = {
        (method.upper(), path) for path, methods in json.loads(spec_text())["paths"].items() for method in methods
    }
    assert {path for _, path in in_spec - {(method, route.path_format) for method, route in ROUTES}} == {
        "/healthz",
        "/readyz",
    }
    key = keys.create("admin", models=["op*", "*x"])
    eventually(lambda: ask(office, key).is_success)

    for token, reads_all in (
        (key, False),
        (company.token(**OWNER), False),
        (company.token(groups="validators", **OWNER), True),
    ):
        for method, route in ROUTES:
            kind = route.path.removeprefix("/v1").split("/")[1]
            path = route.path_format.format(name="hidden", ref=1, other=1, alias="live", role="data", id=ids.get(kind))
            body = bodies.get(path, {"reason": "x"}) if method != "GET" else None
            response = ask(office, token, path, method, json=body)
            if reads_all and all(
                {guard.scope, *guard.alternatives} & {"read", "approve"} for guard in guards_of(route)
            ):
                assert response.status_code != 403, path
            elif "{name}" in route.path_format or (body and path in bodies):
                problem(response, 403, "forbidden")
            elif "{id}" in route.path:
                assert response.status_code == 404, path
            elif path != "/upload":
                assert [secret for secret in ("hidden", *ids.values()) if secret in response.text] == [], path
        if not reads_all:
            assert [item["name"] for item in ask(office, token, "/v1/models").json()["items"]] == ["open"]
            for path in (
                "/v1/explanations/export?format=signed",
                "/v1/explanations/export?format=csv",
                "/v1/journal?limit=1000",
            ):
                text = ask(office, token, path).text
                assert ("open" in text, "hidden" in text) == (True, False)
        erasure = {"id": ids["explanations"], "reason": "x", "dry_run": True}
        assert ask(office, token, "/v1/erasures", "POST", json=erasure).json()["erased"] == 0
        problem(ask(office, token, "/v1/holds", "POST", json={"prediction_id": "x", "reason": "x"}), 403, "forbidden")
    assert ask(office, token, "/v1/models/open/trees/1/tables/data").status_code == 200
    assert "Upload a new version" not in ask(office, token, "/models/hidden").text
    guarded.post(f"/v1/holds/{hold['id']}/release")


def test_a_key_expires_with_its_sessions(guarded, second_deployment, keys, name):
    def create(expires):
        return second_deployment.run("keys", "create", name, "--scope", "read", "--model", "op*", "--expires", expires)

    assert [create(wrong).returncode for wrong in ("2020-01-01", "soon")] == [2, 2]
    key, browser = create("90d").stdout.strip(), keys.client(guarded)
    browser.post("/sign-in", data={"key": key})
    assert browser.get("/v1/me").json()["grants"] == [{"scopes": ["read"], "models": ["op*"]}]
    second_deployment.query(f"UPDATE api_keys SET expires_at = created_at WHERE name = '{name}'")
    eventually(lambda: ask(guarded, key).status_code == 401)
    problem(browser.get("/v1/me"), 401, "session_ended")


def test_a_github_job_asks_for_its_own_token(office, providers, monkeypatch):
    def runner(url, headers, **_):
        assert (dict(url.params), headers) == (
            {"api-version": "2", "audience": "treestill"},
            {"Authorization": "Bearer r"},
        )
        return httpx.Response(200, json={"value": providers[1].pipeline_token()}, request=httpx.Request("GET", url))

    monkeypatch.setenv("TREESTILL_GITHUB_AUDIENCE", "treestill")
    with Client(office.url) as client:
        with pytest.raises(ConfigError, match="id-token"):
            client.me()
        monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", "http://127.0.0.1/token?api-version=2")
        monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "r")
        monkeypatch.setattr(httpx, "get", runner)
        assert client.me().name == "pipeline"


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("http://", "ftp://"),
        ("models =", "model ="),
        ('["model-*"]', "[]"),
        ("LOGIN_SECRET", "UNSET"),
        ('"read"', '"all"'),
        ("[[", "["),
    ],
)
def test_a_mistake_in_the_file_stops_the_server(trust, right, wrong):
    assert len(read_trusts(trust)) == 2
    trust.write_text(trust.read_text().replace(right, wrong))
    with pytest.raises(ConfigError, match="TREESTILL_OIDC_FILE"):
        read_trusts(trust)
