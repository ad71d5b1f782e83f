"""SIGTERM: what has begun is finished, or handed back."""

import json

import httpx

from tests.platform.runaway_models import looping_model
from tests.platform.watching import all_end, begin_request, mid_job, temporary_files
from tests.support import samples
from tests.support.deployment import eventually
from tests.support.marks import on_both_databases


@on_both_databases
def test_a_running_job_is_finished_and_a_waiting_one_is_left(deployment):
    server = deployment.host(workers=0)
    server.submit("m"), server.submit("m", looping_model())
    with deployment.holding_models():
        worker = deployment.worker(drain_seconds=200)
        mid_job(worker)
        children = worker.descendants()
        for process in (worker, *children):  # As systemd does.
            process.terminate()
    assert worker.wait() == 0
    all_end(children)
    assert deployment.query("SELECT status, attempts FROM jobs ORDER BY id") == [("succeeded", 1), ("queued", 0)]


def test_a_job_that_outlasts_the_drain_is_handed_back_at_no_cost(deployment):
    server = deployment.serve(drain_seconds=0.5)
    server.submit("m", looping_model())
    mid_job(server)
    children = server.descendants()

    server.terminate()

    assert server.wait() == 0
    all_end(children)
    assert deployment.query("SELECT status, attempts FROM jobs") == [("queued", 0)]


def test_an_upload_is_finished_and_a_long_poll_is_answered(deployment):
    server = deployment.serve(workers=0, drain_seconds=200)
    long_poll = begin_request(server, f"{server.submit('m').headers['location']}?wait=3000", 0, method="GET")
    form = httpx.Request("POST", server.url, files={"model": samples.loan_model(), "data": samples.loan_csv()})
    body = form.read()
    upload = begin_request(server, "/v1/models/m/distillations", len(body), form.headers["content-type"])
    upload.send(body[:1000])
    eventually(lambda: temporary_files(deployment))

    server.terminate()

    assert json.load(long_poll.getresponse())["status"] == "queued"
    upload.send(body[1000:])
    assert upload.getresponse().status == 202
    assert server.wait() == 0
    assert deployment.query("SELECT status FROM jobs") == [("queued",), ("queued",)]
