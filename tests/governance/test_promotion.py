"""Gates, promotion, `base`, tags and repeated submissions, over HTTP."""

import pytest

from tests.support import samples
from tests.support.api import problem
from tests.support.marks import on_both_databases
from tests.support.samples import QUICK
from treestill_service.client import Client

pytestmark = on_both_databases


def gate(*checks):
    return {"checks": list(checks)}


def statuses(run):
    return [check["status"] for check in run["checks"]]


def test_the_same_inputs_return_the_existing_version_and_judge_it_afresh(server, client, name):
    first = server.distil(name, tags={"commit": "aaa", "build": 7}, gate=gate({"metric": "holdout.r2", "min": 2}))
    published = server.http.get(f"/v1/models/{name}/trees/1").content
    lenient = gate({"metric": "holdout.r2", "min": 0.5})
    second = server.distil(name, config=QUICK | {"seed": 0}, tags={"commit": "bbb"}, gate=lenient, promote="live")
    assert [(job["version"], job["reused"], job["gate"]["passed"]) for job in (first, second)] == [
        (1, False, False),
        (1, True, True),
    ]
    assert second["promotion"]["status"] == "promoted"
    assert server.get(f"/v1/models/{name}/trees/live/gates")["items"] == [first["gate"], second["gate"]]

    assert server.http.get(f"/v1/models/{name}/trees/1").content == published
    assert client.version(name).tags == {"commit": "aaa", "build": "7"}
    assert [tag["value"] for tag in server.get(f"/v1/models/{name}/trees/1/tags")["items"]] == ["aaa", "7", "bbb"]
    assert [len(list(client.versions(name, tag=f"commit={value}"))) for value in ("bbb", "ccc")] == [1, 0]
    assert server.distil(name, config=QUICK | {"seed": 1})["version"] == 2


def test_identical_jobs_that_run_together_make_one_version(server, name):
    jobs = [server.finish(submission) for submission in [server.submit(name, promote="live") for _ in range(3)]]
    assert sorted((job["version"], job["reused"]) for job in jobs) == [(1, False), (1, True), (1, True)]
    assert sorted(job["promotion"]["status"] for job in jobs) == ["promoted", "unchanged", "unchanged"]


def test_a_submission_with_the_same_key_is_one_job(server, name):
    def send(model):
        files = {"model": model, "data": samples.loan_csv(), "config": (None, '{"algorithm": "cart"}')}
        return server.http.post(f"/v1/models/{name}/distillations", files=files, headers={"Idempotency-Key": name})

    assert send(samples.loan_model()).json()["id"] == send(samples.loan_model()).json()["id"]
    problem(send(samples.loan_model("regression")), 422, "idempotency_key_reused")
    assert len(server.get("/v1/jobs", model=name)["items"]) == 1


def test_base_lends_its_submitted_config_and_its_evaluation_only_with_its_data(server, client, name):
    server.distil(name, evaluation=samples.loan_csv(200, seed=3))
    client.wait(client.submit(name, samples.loan_model("regression"), base="latest"))
    client.wait(client.submit(name, data=samples.loan_csv(seed=4), base=1, config={"algorithm": "cart"}))
    first, new_model, new_data = (client.version(name, number) for number in (1, 2, 3))

    def shared(version):
        hashes = {role: f"{role}_sha256" for role in ("model", "data", "evaluation")}
        return [role for role, key in hashes.items() if version.provenance[key] == first.provenance[key]]

    assert (shared(new_model), new_model.submitted_config) == (["data", "evaluation"], QUICK)
    assert (first.config["classes"], new_model.config["classes"]) == (["repaid", "default"], None)
    assert (shared(new_data), new_data.submitted_config) == (["model"], {"algorithm": "cart"})
    assert new_data.provenance["evaluation_sha256"] is None


def test_relative_checks_score_both_versions_on_the_same_rows(server, client, name):
    checks = gate(
        {"metric": "holdout.r2", "max_drop": 0.01},
        {"metric": "diff.black_box.flipped", "max": 0},
        {"metric": "stability.rand_index", "min": 0, "level": "warn"},
    )
    first = server.distil(name, gate=checks, promote="live")
    assert (statuses(first["gate"]), first["promotion"]["status"]) == (["skipped", "skipped", "warned"], "promoted")

    rows = samples.loan_csv(300, seed=9)
    worse = server.distil(name, evaluation=rows, config=QUICK | {"max_leaves": 1}, gate=checks, promote="live")
    assert (statuses(worse["gate"]), worse["promotion"]["status"]) == (["failed", "passed", "warned"], "blocked")
    assert worse["gate"]["checks"][0]["baseline"] == pytest.approx(client.evaluate(name, rows, 1)["metrics"]["r2"])
    assert client.alias(name, "live").version == 1

    path = f"/v1/models/{name}/trees/2/gates"
    request = {"json": checks | {"baseline": "live"}, "headers": {"Idempotency-Key": name}}
    again, retried = (server.http.post(path, **request).json() for _ in range(2))
    assert retried == again
    assert (again["checks"], again["baseline_version"]) == (worse["gate"]["checks"], 1)
    assert statuses(server.post(path, checks=[{"metric": "stability.rand_index", "min": 0}])) == ["failed"]
    problem(server.http.post(path, json=gate({"metric": "holdout.r3", "min": 0})), 422, "invalid_gate")
    assert len(server.get(path)["items"]) == 3


def test_a_metric_that_this_report_lacks_fails_the_job_and_publishes_nothing(server, name):
    job = server.finish(server.submit(name, gate=gate({"metric": "leaves.99.share", "min": 0}), promote="live"))
    assert (job["status"], job["error"]["code"]) == ("failed", "invalid_gate")
    problem(server.http.get(f"/v1/models/{name}/trees"), 404, "model_not_found")


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        ({"gate": gate({"metric": "holdout.r3", "min": 0})}, 422, "invalid_gate"),
        ({"gate": {}}, 422, "invalid_gate"),
        ({"promote": "latest"}, 422, "invalid_request"),
        ({"promote": "two words"}, 422, "invalid_request"),
        ({"tags": {"commit": ["a"]}}, 422, "invalid_request"),
        ({"tags": {"commit": "a\0"}}, 422, "invalid_request"),
        ({"base": "9"}, 404, "version_not_found"),
        ({"baseline": "absent"}, 404, "alias_not_found"),
    ],
)
def test_what_cannot_work_is_refused_at_submission(server, loans, fields, status, code):
    problem(server.submit(loans, **fields), status, code)


def test_a_slow_pipeline_cannot_undo_a_newer_one(deployment):
    server = deployment.host(workers=0)
    worker = deployment.host()
    for effect in (3.0, 2.0):
        server.distil("loans", samples.loan_model(debt_effect=effect))
    worker.kill()
    aliases = ("moved", "moved-back", "confirmed", "untouched")
    with Client(server.url) as client:
        for alias in aliases:
            client.set_alias("loans", alias, 1)
        newest = samples.loan_model(debt_effect=1.0)
        slow = [client.submit("loans", newest, base=alias, promote=alias) for alias in aliases]
        for alias, version in (("moved", 2), ("moved-back", 2), ("moved-back", 1)):
            client.set_alias("loans", alias, version)
        # A later job that only confirmed the live version, and that another worker has finished first.
        revert = client.submit("loans", base=1, promote="confirmed")
        outcome = '{"promotion": {"alias": "confirmed", "status": "unchanged"}}'
        deployment.query(f"UPDATE jobs SET status = 'succeeded', outcome = '{outcome}' WHERE id = '{revert.id}'")
        deployment.host()

        ended = [client.wait(job) for job in slow]
        assert [job.promotion.status for job in ended] == ["superseded", "superseded", "superseded", "promoted"]
        assert [client.alias("loans", alias).version for alias in aliases] == [2, 1, 1, 3]
