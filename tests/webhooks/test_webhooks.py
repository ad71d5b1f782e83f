"""Receivers get the journal's entries: signed, in order, and at least once."""

import base64
import contextlib
import hmac
import json
import os
import signal
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import samples
from tests.support.deployment import eventually
from tests.support.marks import on_both_databases, on_postgres
from treestill import ConfigError
from treestill_service._platform.database import leases
from treestill_service._webhooks import queries, sending
from treestill_service._webhooks.receivers import read_receivers

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers["content-length"])
        body, status = self.rfile.read(length), self.server.status
        if len(body) < length:  # Its sender was killed part-way, and no receiver would take it.
            return
        if self.path == "/slow":
            self.server.closing.wait()
            return
        self.server.seen.append((self.path, status, dict(self.headers), body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def listening(status):
    with ThreadingHTTPServer(("127.0.0.1", 0), Inbox) as listener:
        listener.seen, listener.status, listener.closing = [], status, threading.Event()
        threading.Thread(target=listener.serve_forever).start()
        try:
            yield listener
        finally:
            listener.closing.set()
            listener.shutdown()


@pytest.fixture
def inbox(monkeypatch):
    """In this process no lease or answer runs out, however busy the machine. So nothing is sent twice."""
    monkeypatch.setenv("HOOK", SECRET)
    monkeypatch.setattr(sending, "_LOOK_SECONDS", 0.1)
    monkeypatch.setattr(sending, "_FIRST_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(sending, "_ANSWER_SECONDS", 3600)
    monkeypatch.setattr(leases, "_TERM", timedelta(hours=1))
    with listening(204) as listener:
        yield listener


def hooks_file(tmp_path, port, **filters):
    entry = '[[webhooks]]\nname = "{0}"\nurl = "http://127.0.0.1:{1}/{0}"\nsecret_variable = "HOOK"\n{2}\n'
    (path := tmp_path / "hooks.toml").write_text("".join(entry.format(name, port, filters[name]) for name in filters))
    return path


def taken(inbox, name):
    return [json.loads(body) for path, status, _, body in inbox.seen if (path, status) == (f"/{name}", 204)]


def lag(server, name):
    line = f'treestill_webhook_lag_seconds{{webhook="{name}"}} '
    with contextlib.suppress(IndexError):
        return float(server.http.get("/metrics").text.split(line)[1].split()[0])


@on_both_databases
def test_entries_arrive_in_order_through_refusals_restarts_and_two_servers(deployment, inbox, tmp_path):
    filters = {"slow": "", "all": "", "gates": 'kinds = ["gate_run"]\nmodels = ["m*"]', "none": 'models = ["other"]'}
    settings = {"webhooks_file": tmp_path / "hooks.toml", "public_url": "http://127.0.0.1:1/explain/"}
    checks = [{"metric": "holdout.r2", "min": 2}, {"metric": "holdout.rmse", "max": 99}]
    with listening(307) as refusing:  # Not the inbox, which could take a message that the kill left on its way.
        hooks_file(tmp_path, refusing.server_port, **filters)
        first = deployment.host(**settings)
        job = first.distil("m", gate={"checks": checks})
        eventually(lambda: [path for path, *_ in refusing.seen].count("/all") > 2 and lag(first, "all"))
        first.kill()
    assert len({headers["webhook-id"] for path, _, headers, _ in refusing.seen if path == "/all"}) == 1
    assert "/elsewhere" not in [path for path, *_ in refusing.seen]

    hooks_file(tmp_path, inbox.server_port, **filters)
    servers = [deployment.host(workers=0, **settings) for _ in range(2)]
    for server in servers * 3:
        [made] = server.explain("m", [samples.ROW], prediction_ids=["loan-77"], metadata=[{"who": "Ada Lovelace"}])
    eventually(lambda: made["id"] in [message["data"]["subject"] for message in taken(inbox, "all")])
    sent = [message["data"]["seq"] for message in taken(inbox, "all")]
    assert sent == [*range(sent[0], sent[-1] + 1)]
    assert [message["type"] for message in taken(inbox, "all")].count("version") == 1
    eventually(lambda: lag(servers[0], "all") == 0 and lag(servers[0], "slow") and taken(inbox, "gates"))

    [gate] = taken(inbox, "gates")
    assert (gate["data"]["subject"], gate["data"]["passed"]) == (job["gate"]["id"], False)
    assert [check["metric"] for check in gate["data"]["failed_checks"]] == ["holdout.r2"]
    assert gate["data"]["report_url"] == "http://127.0.0.1:1/explain/models/m/trees/1"
    assert "holdout.r2" in gate["text"] and gate["data"]["report_url"] in gate["text"]
    assert {path for path, *_ in inbox.seen} == {"/all", "/gates"}
    for _, _, headers, body in inbox.seen:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        digest = hmac.digest(base64.b64decode(SECRET[6:]), signed, "sha256")
        assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
        assert not any(word.encode() in body for word in ("loan-77", "Ada Lovelace", *(f'"{x}"' for x in samples.ROW)))


@on_postgres
def test_another_process_takes_over_from_a_stalled_one_and_from_a_killed_one(deployment, inbox, tmp_path):
    def end_the_lease():
        deployment.query("UPDATE leases SET held_until = now()")  # In place of waiting for it.

    def has_arrived(made):
        return eventually(lambda: made["id"] in [message["data"]["subject"] for message in taken(inbox, "all")])

    def refusals(server, count):
        return eventually(lambda: server.events("webhook_failed")[count - 1 :] and server.events("webhook_failed"))

    plain, hooked = deployment.host(), {"webhooks_file": hooks_file(tmp_path, inbox.server_port, all=""), "workers": 0}
    plain.distil("m")
    first, inbox.status = deployment.serve(**hooked), 500
    made = plain.explain("m", [samples.ROW] * 3)
    assert [line["retry_seconds"] for line in refusals(first, 2)[:2]] == [1, 2]
    assert eventually(lambda: lag(first, "all")) > 0
    second = deployment.serve(**hooked)
    os.kill(first.pid, signal.SIGSTOP)
    end_the_lease()
    refusals(second, 1)
    second.kill()
    end_the_lease()
    inbox.status = 204
    third = deployment.serve(**hooked)
    has_arrived(made[-1])
    third.kill()
    end_the_lease()
    os.kill(first.pid, signal.SIGCONT)
    has_arrived(*plain.explain("m", [samples.ROW]))
    eventually(lambda: lag(first, "all") == 0)

    firsts = [*dict.fromkeys(message["data"]["seq"] for message in taken(inbox, "all"))]
    assert firsts == [*range(json.loads(inbox.seen[0][3])["data"]["seq"], firsts[-1] + 1)]


def test_a_sender_that_has_lost_its_lease_does_not_try_again(deployment, inbox, tmp_path, monkeypatch):
    monkeypatch.setattr(leases.Lease, "hold", lambda _: True)  # As it believed before it stalled.
    asked, is_due = [], queries.is_due
    monkeypatch.setattr(queries, "is_due", lambda *arguments: asked.append(is_due(*arguments)) or asked[-1])
    deployment.host(webhooks_file=hooks_file(tmp_path, inbox.server_port, all="")).distil("m")
    eventually(lambda: len(asked) > 2)
    assert inbox.seen == []


def test_drift_is_told_when_it_starts_and_when_it_ends(deployment, inbox, tmp_path):
    server = deployment.host(webhooks_file=hooks_file(tmp_path, inbox.server_port, drift='kinds = ["drift"]'))
    server.distil("m")
    for rows in ([row | {"income": row["income"] / 2} for row in samples.loan_rows(300, 4)], samples.loan_rows(900, 7)):
        server.explain("m", rows, calls=0)
        server.get("/v1/models/m/trees/1/drift")
    eventually(lambda: taken(inbox, "drift")[1:])
    assert [(message["type"], message["data"]["drifted"], message["text"]) for message in taken(inbox, "drift")] == [
        ("drift", True, "m version 1: its rows have drifted."),
        ("drift", False, "m version 1: its rows no longer drift."),
    ]


def test_the_signature_is_that_of_the_standards_own_example(tmp_path, monkeypatch):
    monkeypatch.setenv("HOOK", SECRET)
    [receiver] = read_receivers(hooks_file(tmp_path, 1, risk=""))
    headers = receiver.headers("msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}')
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


@pytest.mark.parametrize(
    ("secret", "line"),
    [("", ""), ("whsec_c2hvcnQ=", ""), ("not base 64!", ""), (SECRET, 'kinds = ["gates"]'), (SECRET, "model = 1")],
)
def test_a_file_that_cannot_work_is_refused(tmp_path, monkeypatch, secret, line):
    monkeypatch.setenv("HOOK", secret)
    with pytest.raises(ConfigError, match="TREESTILL_WEBHOOKS_FILE"):
        read_receivers(hooks_file(tmp_path, 1, risk=line))
