"""Processes are killed and the database restarts, and nothing is lost, doubled or left behind."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.runaway_models import looping_model
from tests.service.watching import all_end, job_of, mid_job, version_numbers
from tests.support import samples
from tests.support.deployment import Deployment, eventually, problem

IMPATIENT = {"job_silence_seconds": 3}
on_postgres = pytest.mark.parametrize("deployment", ["postgres"], indirect=True)


def test_a_killed_server_keeps_its_answers_and_finishes_its_job_at_restart(deployment):
    server = deployment.serve(**IMPATIENT)
    submission = server.submit("m")
    mid_job(server)
    children = server.descendants()
    server.kill()
    all_end(children)
    assert list((deployment.directory / "tmp").glob("treestill-scratch-*")) == []

    job = server.start().finish(submission)
    assert (job["status"], job["attempts"]) == ("succeeded", 2)
    assert version_numbers(server, "m") == [1]

    sent = server.http.post("/v1/models/m/trees/1/explanations", json={"instances": [samples.ROW]})
    children = server.descendants()
    server.kill()
    all_end(children)
    stored = server.start().http.get(f"/v1/explanations/{sent.json()['explanations'][0]['id']}")
    assert sent.content == b'{"explanations":[%b]}' % stored.content


@on_postgres
def test_another_worker_finishes_the_job_of_a_killed_one(deployment):
    server, first = deployment.serve(workers=0, **IMPATIENT), deployment.worker()
    submission = server.submit("m")
    mid_job(first)
    children = first.descendants()
    first.kill()
    all_end(children)

    deployment.worker()
    job = server.finish(submission)
    assert (job["status"], job["attempts"]) == ("succeeded", 2)
    assert version_numbers(server, "m") == [1]


@on_postgres
def test_a_worker_that_was_only_frozen_does_not_publish_a_second_version(deployment):
    server, slow = deployment.serve(workers=0, **IMPATIENT), deployment.worker()
    submission = server.submit("m")
    work = mid_job(slow).parent()
    frozen = [work, work.parent().parent()]
    for process in frozen:
        process.suspend()
    try:
        deployment.worker()
        assert server.finish(submission)["status"] == "succeeded"
        work.resume()
        all_end([work])
    finally:
        frozen[1].resume()

    assert version_numbers(server, "m") == [1]
    assert slow.events("job_succeeded") == []


def test_a_job_that_keeps_killing_its_worker_fails(deployment):
    server = deployment.serve(job_attempts=2, **IMPATIENT)
    submission = server.submit("m", looping_model())
    model = mid_job(server)
    model.parent().kill()
    all_end([model])
    mid_job(server)
    server.kill()

    job = server.start().finish(submission)
    assert (job["status"], job["error"]["code"], job["attempts"]) == ("failed", "job_crashed", 2)


def test_sigterm_finishes_what_it_can_and_hands_the_rest_back(deployment):
    server = deployment.serve(drain_seconds=200)
    running, waiting = server.submit("m"), server.submit("m", looping_model())
    mid_job(server)
    children = server.descendants()
    with ThreadPoolExecutor(1) as threads:
        long_poll = threads.submit(server.get, waiting.headers["location"], wait=250)
        job_of(server, waiting)
        job_of(server, running)
        server.terminate()
        assert long_poll.result()["status"] == "queued"
    assert server.wait() == 0
    all_end(children)
    assert deployment.query("SELECT status FROM jobs ORDER BY id") == [("succeeded",), ("queued",)]

    worker = deployment.worker(drain_seconds=0.5)
    mid_job(worker)
    children = worker.descendants()
    worker.terminate()
    assert worker.wait() == 0
    all_end(children)
    assert deployment.query("SELECT status, attempts FROM jobs ORDER BY id") == [("succeeded", 1), ("queued", 0)]


def test_postgres_crashes_under_load(private_postgres, tmp_path):
    with Deployment(tmp_path, private_postgres.url) as deployment:
        server, worker = deployment.serve(workers=0), deployment.worker()
        server.distil("m")
        acknowledged, refused, stop = [], [], threading.Event()

        def ask():
            while not stop.wait(0.02):
                body = {"instances": [samples.ROW], "black_box": False}
                response = server.http.post("/v1/models/m/trees/1/explanations", json=body)
                (acknowledged if response.is_success else refused).append(response)

        with ThreadPoolExecutor(3) as threads:
            clients = [threads.submit(ask) for _ in range(3)]
            try:
                interrupted = server.submit("m", config=samples.QUICK | {"seed": 1})
                mid_job(worker)
                private_postgres.crash()
                eventually(lambda: len(refused) > 20 and worker.events("worker_reconnecting"))
                problem(server.http.get("/readyz"), 503, "database_unavailable")
                problem(server.submit("m"), 503, "database_unavailable")
                assert server.get("/healthz") == {"status": "ok"}
                assert "treestill_database_up 0" in server.http.get("/metrics").text
                before = len(acknowledged)
                private_postgres.start()
                eventually(lambda: len(acknowledged) > before + 20)
            finally:
                stop.set()
            assert [client.result() for client in clients] == [None] * 3

        assert before > 0
        assert {(response.status_code, response.headers["retry-after"]) for response in refused} == {(503, "2")}
        stored = {row.id for row in deployment.query("SELECT id FROM explanation_bodies")}
        assert {response.json()["explanations"][0]["id"] for response in acknowledged} <= stored
        assert server.get("/readyz") == {"status": "ok"}
        assert server.finish(interrupted)["version"] == 2
        assert server.distil("m", config=samples.QUICK | {"seed": 2})["version"] == 3


@on_postgres
def test_a_lost_announcement_is_made_again(deployment):
    server = deployment.serve(workers=0, **IMPATIENT)
    server.submit("m")

    deployment.query("DELETE FROM procrastinate_jobs")
    assert len(eventually(lambda: deployment.query("SELECT id FROM procrastinate_jobs"))) == 1


def test_processes_that_start_together_migrate_once_and_serve_the_same_answers(deployment):
    servers = [deployment.serve(workers=0, wait=False) for _ in range(2)]
    workers = [deployment.worker(wait=False) for _ in range(2)]
    for process in servers + workers:
        process.wait_until_ready()
    submissions = [server.submit("m", config=samples.QUICK | {"seed": seed}) for seed, server in enumerate(servers)]
    assert sorted(servers[0].finish(submission)["version"] for submission in submissions) == [1, 2]

    for version, mover in zip((1, 2, 1), servers * 2, strict=False):
        assert mover.http.put("/v1/models/m/aliases/live", json={"version": version}).is_success
        one, other = (server.explain("m", [samples.ROW], "live")[0] for server in servers)
        assert one["version"] == version
        assert one | {"id": 0, "created_at": 0} == other | {"id": 0, "created_at": 0}
        assert servers[1].get(f"/v1/explanations/{one['id']}") == one
