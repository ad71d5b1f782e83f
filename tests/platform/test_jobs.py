"""Jobs on a healthy server: progress, waiting, cancelling, failing and running side by side."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.platform.runaway_models import looping_model
from tests.platform.watching import job_of, version_numbers
from tests.support import samples
from tests.support.api import problem
from tests.support.deployment import eventually
from tests.support.marks import on_both_databases

pytestmark = on_both_databases


def test_a_job_is_accepted_at_once_and_ends_with_a_version(server, name):
    submission = server.submit(name, samples.loan_model("regression"))

    assert submission.status_code == 202
    queued = submission.json()
    assert submission.headers["location"] == f"/v1/jobs/{queued['id']}"
    assert (queued["status"], queued["progress"], queued["version"], queued["error"]) == ("queued", 0, None, None)
    seen = []
    while (job := server.get(submission.headers["location"], wait=0.1))["status"] in ("queued", "running"):
        seen.append(job["progress"])
    assert seen == sorted(seen)
    assert (job["status"], job["progress"], job["version"], job["error"]) == ("succeeded", 1, 1, None)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert server.get("/v1/jobs", model=name, status="succeeded")["items"] == [job]
    assert "already succeeded" in problem(server.http.post(f"/v1/jobs/{job['id']}/cancel"), 409, "job_finished")


def test_concurrent_jobs_number_their_versions_without_gaps(server, name):
    configs = [samples.QUICK | {"seed": seed} for seed in range(1, 5)]
    with ThreadPoolExecutor(4) as threads:
        jobs = list(threads.map(lambda config: server.distil(name, config=config), configs))

    assert sorted(job["version"] for job in jobs) == version_numbers(server, name) == [1, 2, 3, 4]
    for job, config in zip(jobs, configs, strict=True):
        assert server.get(f"/v1/models/{name}/trees/{job['version']}")["config"]["seed"] == config["seed"]
    assert server.get(f"/v1/models/{name}/trees/latest")["version"] == 4

    for order, expected in (("oldest", [[1, 2, 3], [4]]), ("newest", [[4, 3, 2], [1]])):
        first = server.get(f"/v1/models/{name}/trees", limit=3, order=order)
        last = server.get(first["next"])
        assert [[item["version"] for item in page["items"]] for page in (first, last)] == expected
        assert last["next"] is None


def test_the_same_inputs_and_seed_give_the_same_tree(server, loans, name):
    server.distil(name)

    assert server.get(f"/v1/models/{name}/trees/1")["sha256"] == server.get(f"/v1/models/{loans}/trees/1")["sha256"]
    page, listed = {"next": "/v1/models?limit=1"}, {}
    while page["next"]:
        page = server.get(page["next"])
        listed |= {model["name"]: model["latest_version"] for model in page["items"]}
    assert listed[name] == listed[loans] == 1


def test_an_evaluation_file_takes_the_place_of_the_holdout(server, name):
    server.distil(name, evaluation=samples.loan_table(90, seed=5).to_parquet())

    report = server.get(f"/v1/models/{name}/trees/1/fidelity")
    assert (report["train"]["n"], report["holdout"]["n"]) == (600, 90)


@pytest.mark.parametrize(
    ("files", "code", "named"),
    [
        ({"model": b"not a model"}, "invalid_model", "ONNX"),
        ({"data": samples.loan_table().drop(columns="debt").to_csv().encode()}, "invalid_data", "debt"),
        ({"data": b"age,income,debt,home\n" + b"30,40,0.5,own\n" * 99 + b"30,lots,0.5,own\n"}, "invalid_data", "101"),
        ({"evaluation": b"PAR1\x00\x01"}, "invalid_data", "Parquet"),
    ],
    ids=["model", "column", "cell", "evaluation"],
)
def test_a_bad_file_fails_its_job_with_the_cause_and_publishes_nothing(server, name, files, code, named):
    job = server.finish(server.submit(name, **files))

    assert (job["status"], job["version"], job["error"]["code"]) == ("failed", None, code)
    assert named in job["error"]["detail"]
    assert "treestill-scratch" not in job["error"]["detail"]
    problem(server.http.get(f"/v1/models/{name}/trees"), 404, "model_not_found")


def test_waiting_ends_with_the_time_or_with_the_job(server, name):
    submission = server.submit(name, looping_model())
    path = submission.headers["location"]
    eventually(lambda: job_of(server, submission)["stage"])

    started = time.monotonic()
    assert server.get(path, wait=0.5)["status"] == "running"
    assert time.monotonic() - started >= 0.5
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(server.get, path, wait=250)
        assert server.post(f"{path}/cancel")["status"] == "cancelled"
        assert waiting.result(60)["status"] == "cancelled"
    assert server.post(f"{path}/cancel")["status"] == "cancelled"
