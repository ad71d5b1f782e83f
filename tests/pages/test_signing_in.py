"""Sessions, and what keeps other sites from using one."""

import pytest

from tests.pages.test_access import ROUTES, address
from tests.support.api import problem
from tests.support.marks import on_both_databases

AS_A_BROWSER = {"Accept": "text/html"}


@pytest.fixture
def signed_in(guarded, keys):
    client = keys.client(guarded)
    assert client.post("/sign-in", data={"key": keys.secrets["root"]}).status_code == 303
    return client


def test_a_page_leads_to_signing_in_and_back(guarded, keys):
    client, wanted = keys.client(guarded), "/models/open/diff?before=1&after=1"
    form = client.get(wanted, headers=AS_A_BROWSER, follow_redirects=True)
    assert (form.url.path, form.url.params["next"]) == ("/sign-in", wanted)
    problem(client.get("/v1/models", headers=AS_A_BROWSER), 401, "missing_key")

    accepted = client.post("/sign-in", data={"key": keys.secrets["root"], "next": wanted})
    assert accepted.headers["location"] == wanted
    cookie = accepted.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie


def test_the_cookie_is_secure_behind_a_proxy_that_ends_tls(guarded, keys):
    headers = {"Origin": "https://treestill.example", "Sec-Fetch-Site": "same-origin"}
    response = keys.client(guarded).post("/sign-in", data={"key": keys.secrets["root"]}, headers=headers)
    assert "Secure" in response.headers["set-cookie"]


def test_signing_in_never_leads_to_another_site(guarded, keys):
    for elsewhere in (
        "https://evil.example",
        "//evil.example",
        "/\\evil.example",
        "/\t/evil.example",
        "/a\r\nX: 1",
        "",
    ):
        response = keys.client(guarded).post("/sign-in", data={"key": keys.secrets["root"], "next": elsewhere})
        assert response.headers["location"] == "/"


def test_a_key_that_cannot_read_opens_no_session(guarded, keys):
    client, explainer = keys.client(guarded), keys.create("explain")
    keys.client(guarded, explainer)
    for key, words in [("guess", "unknown or has been revoked"), (explainer, "This needs a key with the scope")]:
        response = client.post("/sign-in", data={"key": key})
        assert (response.status_code, words in response.text, key in response.text) == (403, True, False)
    assert not client.cookies
    problem(client.post("/sign-in", data={"key": "k" * 20_000}), 413, "limit_exceeded")


@pytest.mark.parametrize(
    "headers",
    [{}, {"Origin": "https://evil.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}],
    ids=["unproven", "foreign", "null", "sibling"],
)
def test_no_other_site_can_make_a_session_change_anything(guarded, signed_in, headers):
    for method, route in ROUTES:
        if method != "GET":
            problem(signed_in.request(method, address(route, guarded, "open"), headers=headers), 403, "foreign_origin")
    for path in ("/sign-in", "/sign-out") if headers else ():
        problem(signed_in.post(path, headers=headers), 403, "foreign_origin")
    assert signed_in.get("/").status_code == 200


@on_both_databases
def test_a_session_ends_at_signing_out_and_with_time(guarded, keys, signed_in, second_deployment):
    copy = keys.client(guarded)
    copy.cookies.update(signed_in.cookies)
    assert copy.get("/").status_code == 200
    signed_in.post("/sign-out", headers={"Origin": guarded.url})
    problem(copy.get("/"), 401, "session_ended")

    signed_in.post("/sign-in", data={"key": keys.secrets["root"]})
    assert signed_in.get("/").status_code == 200
    second_deployment.query("UPDATE sessions SET expires_at = created_at")
    problem(signed_in.get("/"), 401, "session_ended")
