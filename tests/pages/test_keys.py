"""`treestill keys`, and a server that has none."""

import json

import pytest

from tests.support.api import problem
from tests.support.marks import on_both_databases, on_sqlite
from treestill._base.errors import ConfigError
from treestill_service._app.server import require_keys_to_listen
from treestill_service._platform.access.keyring import Keyring
from treestill_service._platform.access.queries import create_key


@on_both_databases
def test_a_key_counts_from_the_moment_it_is_made_until_it_is_revoked(deployment):
    server = deployment.host(workers=0)
    assert server.get("/v1/models")["items"] == []

    made = deployment.run("keys", "create", "ci", "--scope", "read,distill", "--model", "loans", "--model", "cards")
    problem(server.http.get("/v1/models"), 401, "missing_key")
    server.http.headers["Authorization"] = f"bearer {made.stdout.strip()}"
    assert server.http.get("/v1/models", headers={"Host": "treestill.example"}).status_code == 200
    assert server.http.post("/sign-in", data={"key": made.stdout}).status_code == 303

    assert deployment.run("keys", "revoke", "ci").returncode == 0
    problem(server.http.get("/v1/models"), 401, "invalid_key")
    del server.http.headers["Authorization"]
    problem(server.http.get("/v1/models"), 401, "session_ended")
    server.http.cookies.clear()
    problem(server.http.get("/v1/models"), 401, "missing_key")
    assert server.get("/readyz") == {"status": "ok"}

    (listed,) = json.loads(deployment.run("keys", "list", "--json").stdout)
    assert (listed["name"], listed["scopes"], listed["models"]) == ("ci", ["distill", "read"], ["cards", "loans"])
    assert listed["revoked_at"] > listed["created_at"]
    assert "cards, loans" in deployment.run("keys", "list").stdout
    assert "is taken" in deployment.run("keys", "create", "ci", "--scope", "read").stderr


@on_sqlite
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["create", "ci", "--scope", "write"], "no scope 'write'"),
        (["create", "my key", "--scope", "read"], "starts with a letter"),
        (["create", "ci", "--scope", "read", "--model", ""], "starts with a letter"),
        (["revoke", "nobody"], "no key named 'nobody'"),
    ],
)
def test_a_mistaken_command_says_what_is_wrong(deployment, arguments, words):
    result = deployment.run("keys", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


@on_sqlite
def test_only_loopback_can_be_served_without_a_key(deployment):
    refused = deployment.run_process("serve", "--host", "0.0.0.0", "--port", "0")
    assert refused.returncode == 2
    assert "treestill keys create" in refused.stderr

    with deployment.database() as database:
        for address in ("127.0.0.1", "127.8.0.2", "::1"):
            require_keys_to_listen(address, Keyring(database))
        for address in ("::", "192.0.2.7"):
            with pytest.raises(ConfigError, match="needs an API key"):
                require_keys_to_listen(address, Keyring(database))
        create_key(database, "first", ["read"], [])
        require_keys_to_listen("0.0.0.0", Keyring(database))


@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80", "0.0.0.0", ""])
def test_without_keys_a_foreign_host_is_refused(server, host):
    for path in ("/v1/models", "/", "/openapi.json", "/nothing"):
        problem(server.http.get(path, headers={"Host": host}), 403, "foreign_host")


@pytest.mark.parametrize("origin", ["https://evil.example", "null", "http://127.0.0.1:1", "http://localhost"])
def test_without_keys_a_foreign_origin_is_refused(server, origin):
    for method, path in [("GET", "/v1/models"), ("POST", "/upload"), ("POST", "/v1/models/a/distillations")]:
        problem(server.http.request(method, path, headers={"Origin": origin}), 403, "foreign_origin")


def test_without_keys_this_machine_is_served_under_any_of_its_names(server):
    for name in ("localhost", "LOCALHOST", "127.0.0.1", "[::1]"):
        host = f"{name}:{server.port}"
        assert server.http.get("/v1/models", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200
    assert server.http.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200, "A link must work."
    problem(server.http.post("/upload", headers={"Sec-Fetch-Site": "same-site"}), 403, "foreign_origin")
    assert server.http.get("/sign-in").headers["location"] == "/"
