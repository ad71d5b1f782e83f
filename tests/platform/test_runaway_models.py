"""A model that loops, eats memory or crashes harms only its own job or query."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.platform.runaway_models import greedy_model, looping_model
from tests.platform.watching import all_end, begin_request, job_of, mid_job, model_processes
from tests.support import samples
from tests.support.api import problem
from tests.support.deployment import eventually
from tests.support.marks import on_sqlite

TRAP = samples.ROW | {"debt": 1e6}


def test_only_its_own_job_fails(deployment):
    server = deployment.serve(workers=2, model_seconds=6)

    crashing = server.submit("crashes", looping_model())
    mid_job(server).send_signal(signal.SIGSEGV)
    assert server.finish(crashing)["error"]["code"] == "model_crashed"
    looping, greedy, sound = (
        server.submit("m", model) for model in (looping_model(), greedy_model(), samples.loan_model())
    )

    assert server.finish(looping)["error"]["code"] == "model_timeout"
    assert server.finish(greedy)["error"]["code"] == "model_memory"
    assert server.finish(sound)["version"] == 1
    assert model_processes(server) == []


def test_only_its_own_query_fails(deployment):
    server = deployment.serve(workers=2, model_seconds=6, live_models=2)
    models = {"loops": looping_model(1000), "greedy": greedy_model(1000), "sound": samples.loan_model()}
    for submission in [server.submit(name, model) for name, model in models.items()]:
        assert server.finish(submission)["status"] == "succeeded"

    def answers(name):
        return server.explain(name, [samples.ROW])[0]["black_box"] is not None

    def trap(name):
        body = {"instances": [TRAP], "prediction_ids": ["trap"]}
        return server.http.post(f"/v1/models/{name}/trees/1/explanations", json=body)

    assert answers("sound")
    with ThreadPoolExecutor(1) as threads:
        stuck = threads.submit(trap, "loops")
        eventually(lambda: len(model_processes(server)) == 2)
        assert answers("sound")
        assert not stuck.done()
    problem(stuck.result(), 503, "model_timeout")
    problem(trap("greedy"), 422, "model_memory")
    assert server.get("/v1/explanations", prediction_id="trap")["items"] == []
    assert all(map(answers, models))

    eventually(lambda: len(model_processes(server)) == 2)
    crashed = model_processes(server)
    for process in crashed:
        process.send_signal(signal.SIGSEGV)
    all_end(crashed)
    assert all(map(answers, reversed(models)))


@on_sqlite
def test_queries_that_wait_together_get_their_own_answers_and_their_own_failures(deployment):
    server = deployment.serve(live_models=1)
    server.distil("greedy", greedy_model(1000))
    server.distil("other")
    sound = [samples.loan_rows(1 + seed % 3, seed) for seed in range(8)]

    def ask_together(queries):
        server.explain("greedy", [samples.ROW])
        eventually(lambda: len(model_processes(server)) == 1)
        [model] = model_processes(server)
        model.suspend()
        bodies = [json.dumps({"instances": rows}).encode() for rows in queries]
        path = "/v1/models/greedy/trees/1/explanations"
        waiting = [begin_request(server, path, len(body), "application/json") for body in bodies]
        for connection, body in zip(waiting, bodies, strict=True):
            connection.send(body)
        server.explain("greedy", [samples.ROW], black_box=False)  # By now the others are in their queue.
        model.resume()
        answers = [json.load(connection.getresponse()) for connection in waiting]
        assert server.explain("other", [samples.ROW])[0]["black_box"]  # This takes the only place.
        assert len(model_processes(server)) == 1
        return [one.get("code") or [made["black_box"]["output"][0] for made in one["explanations"]] for one in answers]

    expected = [pytest.approx([samples.loan_score(row) for row in rows], abs=1e-5) for rows in sound]
    assert ask_together(sound) == expected
    assert ask_together([*sound[:4], [TRAP], *sound[4:]]) == [*expected[:4], "model_memory", *expected[4:]]


def test_cancelling_and_the_time_limit_stop_the_work(deployment):
    server = deployment.serve(job_seconds=3000, model_seconds=3000)
    submission = server.submit("m", looping_model())
    model = mid_job(server)
    working = [model, model.parent()]
    # Linux compares niceness only within a session.
    assert all(os.getsid(one.pid) == os.getsid(server.pid) and one.nice() > os.nice(0) for one in working)

    server.post(f"{submission.headers['location']}/cancel")
    all_end(working)
    assert (job_of(server, submission)["status"], job_of(server, submission)["version"]) == ("cancelled", None)

    server.kill()
    server = deployment.serve(job_seconds=2, model_seconds=3000)
    error = server.finish(server.submit("m", looping_model()))["error"]
    assert error["code"] == "time_limit"
    assert "TREESTILL_JOB_SECONDS" in error["detail"]
    all_end(model_processes(server))
