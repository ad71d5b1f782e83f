"""Clients that stall are cut off, and a crowd of them does not keep others out."""

import contextlib
import http.client
import json
import select
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.platform.watching import temporary_files
from tests.support.deployment import eventually
from treestill_service._platform.http import connections

PROBE = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
POST = b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n"
JSON = POST % (b"/v1/erasures", b"application/json", 100_000)
UPLOAD = POST % (b"/v1/models/m/distillations", b"multipart/form-data; boundary=x", 100_000)
UPLOAD += b'--x\r\nContent-Disposition: form-data; name="model"; filename="m"\r\n\r\nbytes'


@pytest.fixture
def impatient(lasting_deployment, once):
    return once("impatient", lambda: lasting_deployment("impatient").host(workers=0, client_seconds=1))


def connect(server, opening=b""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall(opening)
    return connection


def answer_on(connection):
    with contextlib.closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        return response.status, json.load(response).get("code")


def trickle(connection, piece):
    """Send `piece` again and again, until the server says something or hangs up."""
    for _ in range(300):
        if select.select([connection], [], [], 0.1)[0]:
            return
        with contextlib.suppress(ConnectionError):
            connection.sendall(piece)
    pytest.fail("The server is still waiting.")


def has_hung_up(connection):
    with contextlib.suppress(ConnectionError):
        return connection.recv(1) == b""
    return True


def test_a_request_that_stalls_or_trickles_gets_408(impatient):
    form = POST % (b"/sign-in", b"application/x-www-form-urlencoded", 1000)
    openings = (b"", PROBE[:-2] + b"X-Slow: ", JSON, UPLOAD, form)
    cases = [(opening, piece) for opening in openings for piece in (b"", b" " if opening else b"\r\n")]

    def outcome(case):
        with connect(impatient, case[0]) as connection:
            trickle(connection, case[1])
            return answer_on(connection), has_hung_up(connection)

    with ThreadPoolExecutor(len(cases)) as threads:
        assert list(threads.map(outcome, cases)) == [((408, "request_timeout"), True)] * len(cases)


def test_an_idle_connection_is_closed_whatever_it_sends_between_requests(impatient, monkeypatch):
    monkeypatch.setattr(impatient._server.config, "timeout_keep_alive", 0.5)
    refused_early = POST % (b"/v1/nothing", b"application/json", 100_000)
    for opening, piece in ((PROBE, b""), (PROBE, b"\r\n"), (refused_early, b" ")):
        with connect(impatient, opening) as connection:
            assert answer_on(connection)[0] in (200, 404)
            trickle(connection, piece)
            assert has_hung_up(connection)


def test_a_slow_but_steady_body_and_a_long_poll_are_left_alone(impatient):
    job = impatient.submit("m").json()["id"]
    with connect(impatient, PROBE.replace(b"/healthz", f"/v1/jobs/{job}?wait=2".encode())) as polling:
        with connect(impatient, JSON) as sending:
            for _ in range(50):
                sending.sendall(b" " * 2000)
                time.sleep(0.04)
            assert answer_on(sending) == (422, "invalid_json")
        assert answer_on(polling) == (200, None)


def test_an_upload_may_pause_for_longer(impatient):
    with connect(impatient, UPLOAD) as uploading, connect(impatient, JSON) as other:
        assert answer_on(other) == (408, "request_timeout")
        uploading.sendall(b" " * (100_000 - len(UPLOAD.partition(b"\r\n\r\n")[2])))
        assert answer_on(uploading) == (400, "incomplete_upload")


def test_a_pause_of_the_servers_own_is_not_held_against_a_client(impatient):
    held = impatient._server.server_state.connections
    with connect(impatient, PROBE[:-2]) as connection:
        address = connection.getsockname()
        eventually(lambda: address in [one.client for one in list(held)])
        next(iter(held)).loop.call_soon_threadsafe(time.sleep, 1.5)
        time.sleep(1.7)
        connection.sendall(b"\r\n")
        assert answer_on(connection) == (200, None)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_an_offer_of_http_2_loses_no_body(server, is_chunked):
    offer = b"\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\nHost"
    body = b'{"instances": [{"age": 1}]}'
    head = (POST % (b"/v1/models/nobody:explain", b"application/json", len(body))).replace(b"\r\nHost", offer)
    if is_chunked:
        head = head.replace(b"Content-Length: %d" % len(body), b"Transfer-Encoding: chunked")
        body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)

    with connect(server, PROBE.replace(b"\r\nHost", offer)) as connection:
        assert answer_on(connection) == (200, None)
        for pieces in ([head + body], [head[:90], head[90:], body]):
            for piece in pieces:
                connection.sendall(piece)
                time.sleep(0.02)
            assert answer_on(connection) == (404, "model_not_found")


def test_a_client_that_reads_nothing_is_dropped(impatient, monkeypatch):
    monkeypatch.setattr(connections, "_READER_PATIENCE", 1)
    with connect(impatient, PROBE.replace(b"/healthz", b"/static/swagger-ui-bundle.js") * 20) as connection:
        held, address = impatient._server.server_state.connections, connection.getsockname()
        eventually(lambda: address in [one.client for one in list(held)])
        eventually(lambda: address not in [one.client for one in list(held)], 30)


def test_headers_cannot_go_on_for_ever(server):
    with connect(server, PROBE[:-2] + b"X-Long: ") as connection:
        trickle(connection, b"x" * 50_000)
        assert answer_on(connection) == (431, "headers_too_large")


def test_a_newcomer_is_turned_away_only_while_all_the_others_are_being_served(deployment):
    server = deployment.host(workers=0, max_connections=1)
    job = server.submit("m").json()["id"]
    with connect(server, PROBE.replace(b"/healthz", f"/v1/jobs/{job}?wait=30".encode())):
        eventually(lambda: server._server.server_state.tasks)
        with connect(server) as newcomer:
            assert answer_on(newcomer) == (503, "too_many_connections")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can limit a running process's file descriptors.")
def test_a_crowd_that_stalls_leaves_descriptors_for_others(deployment):
    server = deployment.serve(workers=0, client_seconds=600, wait=False)
    psutil.Process(server.pid).rlimit(psutil.RLIMIT_NOFILE, (256, 256))
    server.wait_until_ready()

    with contextlib.ExitStack() as crowd:
        for opening in (UPLOAD, JSON, PROBE[:-2], b""):
            for _ in range(150):
                crowd.enter_context(connect(server, opening))
            assert server.http.get("/readyz", headers={"connection": "close"}).status_code == 200
        assert server.submit("m").status_code == 202

    eventually(lambda: not temporary_files(deployment))
    assert server.events("unexpected_error") == []
    assert 'treestill_clients_cut_off_total{code="too_many_connections"}' in server.http.get("/metrics").text
