"""Work stops when its client has gone, unless a retry has come for it. Bodies that would be misread are refused."""

import gzip
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import samples
from tests.support.api import problem
from tests.support.deployment import eventually
from treestill_service._explanations import explaining
from treestill_service._platform import grouping
from treestill_service._platform.callers import current_callers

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
        eventually(lambda: len(started[0].waiting) == 4)
        gate.set()
    assert len({retry.result().raise_for_status().content for retry in retries}) == 1
    assert (len(started), ended) == (1, [])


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
