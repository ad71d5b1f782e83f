"""Work stops when its client has gone, unless a retry has come for it. Bodies that would be misread are refused."""

import gzip
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.conftest import _skip_outside_ci
from tests.support import postgres, samples
from tests.support.api import problem
from tests.support.deployment import eventually
from tests.support.marks import on_postgres
from treestill_service._explanations import explaining
from treestill_service._platform import grouping
from treestill_service._platform.callers import current_callers
from treestill_service._platform.database import leases

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def held(monkeypatch):
    """Holds each request before its rows are explained. Lists its callers, and then how it ended."""
    started, ended, gate, record_rows = [], [], threading.Event(), explaining.record_rows

    def hold(*arguments):
        started.append(current_callers.get())
        gate.wait(60)
        try:
            return record_rows(*arguments)
        except Exception as error:
            ended.append(error.code)
            raise

    monkeypatch.setattr(explaining, "record_rows", hold)
    yield started, ended, gate
    gate.set()


def send_and_leave(server, path, body, started, header=""):
    content = json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n{header}"
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content)
        eventually(lambda: started)
    eventually(lambda: started[0].waiting[0].left_at < float("inf"))


def test_work_stops_when_its_client_has_gone(server, loans, name, held):
    started, ended, gate = held
    body = {"instances": [samples.ROW] * 2000, "prediction_ids": [name] * 2000, "calls": 0}
    send_and_leave(server, f"/v1/models/{loans}/trees/1/explanations", body, started)
    gate.set()
    assert eventually(lambda: ended) == ["request_abandoned"]
    assert server.get("/v1/explanations", prediction_id=name)["items"] == []


def test_retries_wait_for_the_first_request_and_keep_it_going(server, loans, name, held, monkeypatch):
    monkeypatch.setattr(grouping, "_RETRY_SECONDS", 0)
    started, ended, gate = held
    path, body = f"/v1/models/{loans}/trees/1/explanations", {"instances": [samples.ROW] * 9}
    send_and_leave(server, path, body, started, f"Idempotency-Key: {name}\r\n")
    with ThreadPoolExecutor() as threads:
        retries = [threads.submit(server.http.post, path, json=body, headers={"Idempotency-Key": name}) for _ in "abc"]
        eventually(lambda: sum(caller.left_at == float("inf") for caller in started[0].waiting) == 3)
        gate.set()
    assert len({retry.result().raise_for_status().content for retry in retries}) == 1
    assert (len(started), ended) == (1, [])


@pytest.fixture
def pair(shared_deployment, server):
    """`server`, and another on its database that reaches it through PgBouncer."""
    if not postgres.find_pgbouncer():
        _skip_outside_ci("This test needs PgBouncer.")
    with postgres.pgbouncer(shared_deployment.settings["database_url"]) as pooled:
        yield server, (other := shared_deployment.host(workers=0, database_url=pooled))
        other.kill()


@on_postgres
def test_a_retry_on_another_server_waits_too_unless_the_first_has_stalled(
    pair, shared_deployment, loans, name, held, monkeypatch
):
    monkeypatch.setattr(leases, "_TERM", timedelta(hours=1))
    monkeypatch.setattr(grouping, "_RETRY_SECONDS", 3600)
    (first, other), (started, ended, gate) = pair, held
    path, body = f"/v1/models/{loans}/trees/1/explanations", {"instances": [samples.ROW] * 9}

    def send(server, key):
        sent = body | {"prediction_ids": [key] * 9}
        return server.http.post(path, json=sent, headers={"Idempotency-Key": key}).raise_for_status().content

    with ThreadPoolExecutor() as threads:
        send_and_leave(first, path, body | {"prediction_ids": [name] * 9}, started, f"Idempotency-Key: {name}\r\n")
        left, retry = time.monotonic(), threads.submit(send, other, name)
        eventually(lambda: max(caller.left_at for caller in started[0].waiting) > left)
        gate.set()
        assert (len(json.loads(retry.result())["explanations"]), len(started), ended) == (9, 1, [])
        eventually(lambda: shared_deployment.query("SELECT name FROM leases") == [])

        gate.clear()
        monkeypatch.setattr(grouping, "_ASK_SECONDS", 3600)  # The holder renews nothing.
        stalled = threads.submit(send, first, f"{name}-2")
        eventually(lambda: len(started) == 2)
        shared_deployment.query("UPDATE leases SET held_until = now()")
        retry = threads.submit(send, other, f"{name}-2")
        eventually(lambda: len(started) == 3)
        gate.set()
    assert stalled.result() == retry.result()
    assert len(first.get("/v1/explanations", prediction_id=f"{name}-2")["items"]) == 9


def test_a_compressed_body_is_named(server, loans):
    content = gzip.compress(json.dumps({"instances": [samples.ROW]}).encode())
    sent = server.http.post(f"/v1/models/{loans}/trees/1/explanations", content=content, headers=JSON)
    assert "compressed" in problem(sent, 415, "unsupported_media_type")


def test_an_integer_in_metadata_is_kept_whole_or_refused(server, loans):
    for number in (123456789012345678901234, 2**64, -(2**63) - 1):
        body = {"instances": [samples.ROW], "metadata": [{"case": [number]}]}
        problem(server.http.post(f"/v1/models/{loans}/trees/1/explanations", json=body), 422, "invalid_request")
    kept = {"largest": 2**64 - 1, "float": 1.5e30, "text": "123456789012345678901234"}
    assert server.explain(loans, [samples.ROW], metadata=[kept])[0]["metadata"] == kept
