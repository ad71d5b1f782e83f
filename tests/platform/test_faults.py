"""Processes are killed, and nothing is lost, doubled or left behind."""

from tests.platform.runaway_models import looping_model
from tests.platform.watching import all_end, mid_job, temporary_files, version_numbers
from tests.support import samples
from tests.support.deployment import eventually
from tests.support.marks import on_both_databases, on_postgres
from treestill_service._versions.queries.versions import lock_model

IMPATIENT = {"job_silence_seconds": 3}


@on_both_databases
def test_a_killed_server_keeps_its_answers_and_finishes_its_job_at_restart(deployment):
    server = deployment.serve(**IMPATIENT)
    with deployment.holding_models():
        submission = server.submit("m")
        mid_job(server)
        children = server.descendants()
        server.kill()
        all_end(children)
    assert temporary_files(deployment) == []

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
    server, first = deployment.host(workers=0, **IMPATIENT), deployment.worker()
    with deployment.holding_models():
        submission = server.submit("m")
        mid_job(first)
        children = first.descendants()
        first.kill()
        all_end(children)

    deployment.host()
    job = server.finish(submission)
    assert (job["status"], job["attempts"]) == ("succeeded", 2)
    assert version_numbers(server, "m") == [1]


@on_postgres
def test_a_worker_that_was_only_frozen_does_not_publish_a_second_version(deployment):
    server, slow = deployment.host(workers=0, **IMPATIENT), deployment.worker()
    with deployment.holding_models():
        submission = server.submit("m")
        work = mid_job(slow).parent()
        frozen = [work, work.parent().parent()]
        for process in frozen:
            process.suspend()
    try:
        deployment.host()
        assert server.finish(submission)["status"] == "succeeded"
        work.resume()
        all_end([work])
    finally:
        frozen[1].resume()

    assert version_numbers(server, "m") == [1]
    assert slow.events("job_succeeded") == []


@on_postgres
def test_a_job_that_waited_to_publish_still_logs_its_success(deployment):
    server = deployment.serve()
    server.distil("m")
    with deployment.database() as database, database.write() as connection:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        lock_model(connection, "m")
        submission = server.submit("m")
        # The job waits for the model's row, and its pulse for the job's.
        eventually(lambda: len(deployment.query("SELECT pid FROM pg_locks WHERE NOT granted")) >= 2)

    assert server.finish(submission)["status"] == "succeeded"
    eventually(lambda: len(server.events("job_succeeded")) == 2)
    assert server.events("job_released") == []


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


@on_postgres
def test_a_lost_announcement_is_made_again(deployment):
    server = deployment.host(workers=0, **IMPATIENT)
    server.submit("m")

    deployment.query("DELETE FROM procrastinate_jobs")
    assert len(eventually(lambda: deployment.query("SELECT id FROM procrastinate_jobs"))) == 1


@on_both_databases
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
