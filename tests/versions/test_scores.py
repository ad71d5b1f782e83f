"""The life of a version that has no model file."""

import json

import numpy as np
import pytest

from tests.support import samples
from tests.support.api import problem
from treestill._evidence.bundle import verify_bundle

CONFIG = {"algorithm": "slim", "max_leaves": 3, "stability_runs": 0, "classes": ["repaid", "default"]}
SCORED = CONFIG | {"score_columns": ["risk"]}


def scored_csv(seed=0, **debt_effects):
    table = samples.loan_table(400, seed).drop(columns="region")
    scores = {name: 1 / (1 + np.exp(-samples.loan_score(table, effect))) for name, effect in debt_effects.items()}
    return table.assign(**scores).to_csv(index=False).encode()


def publish(client, name, data=None, **parts):
    job = client.wait(client.submit(name, data=data, **parts))
    assert job.status == "succeeded", job.error
    return job


@pytest.fixture
def vendor(client, once):
    return once("vendor", lambda: publish(client, "vendor", scored_csv(risk=3), config=SCORED).model)


def test_its_explanations_are_stored_shown_and_replayed(server, vendor):
    [explanation] = server.explain(vendor, [samples.ROW], production_scores=[0.01])
    path = f"/v1/explanations/{explanation['id']}"
    bundle = server.get(f"{path}/bundle")

    assert (explanation["agrees"], explanation["black_box"], explanation["model_sha256"]) == (False, None, "")
    assert server.get(f"{path}/replay")["match"]
    assert verify_bundle(bundle)["match"]
    assert "not checked against the model" in server.http.get(f"/explanations/{explanation['id']}").text
    assert "no model file to ask" in server.http.get(f"/models/{vendor}/trees/1").text
    assert explanation["id"] in server.http.get("/v1/explanations/export", params={"model": vendor}).text


def test_what_needs_a_model_file_is_refused_with_the_reason(server, vendor):
    path = f"/v1/models/{vendor}/trees/1"
    wish = {"instances": [samples.ROW], "counterfactuals": {"target": "repaid", "mutable": {"debt": {}}}}

    assert "no model file" in problem(server.http.post(f"{path}/explanations", json=wish), 422, "invalid_request")
    problem(server.http.get(f"{path}/model.onnx"), 404, "no_model_file")
    assert "both a model" in problem(server.submit(vendor, config=None, base="1"), 422, "invalid_config")


def test_an_evaluation_reads_the_new_tables_scores(server, client, vendor):
    same, changed = (client.evaluate(vendor, scored_csv(1, risk=effect)) for effect in (3, -3))
    unscored = server.http.post(f"/v1/models/{vendor}/trees/1/evaluations", files={"data": samples.loan_csv()})

    assert same["metrics"]["r2"] > 0.9 > 0 > changed["metrics"]["r2"]
    assert any("were not checked" in finding for finding in same["verdict"]["findings"])
    assert "no column 'risk'" in problem(unscored, 422, "invalid_data")


def test_drift_is_of_the_scores_that_are_sent(server, client, vendor):
    same, changed = (client.evaluate(vendor, scored_csv(1, risk=effect))["drift"] for effect in (3, -3))
    server.explain(vendor, samples.loan_rows(60), production_scores=[0.99] * 60)

    assert (same["drifted"], changed["output"]["drifted"]) == (False, True)
    assert server.get(f"/v1/models/{vendor}/trees/1/drift")["output"]["drifted"]


def test_one_versions_scores_are_never_taken_for_anothers(server, client, name):
    gate = {"checks": [{"metric": "diff.black_box.flipped", "max": 1}]}
    publish(client, name, scored_csv(risk=3), config=SCORED)
    rescored = publish(client, name, scored_csv(risk=-3), base=1, baseline=1, gate=gate)
    other_rows = publish(client, name, scored_csv(1, risk=-3), base=1, baseline=1, gate=gate)
    publish(client, name, scored_csv(2, risk=3, new=-3), config=CONFIG | {"score_columns": ["new"]})
    publish(client, name, model=samples.loan_model(), base=1, config=CONFIG | {"proxy_rows": 0})

    assert rescored.gate.passed and rescored.gate.checks[0]["value"] > 0.1
    assert not other_rows.gate.passed and "are not known" in other_rows.gate.checks[0]["detail"]
    problem(server.http.get(f"/v1/models/{name}/trees/1/diff/3"), 422, "no_model_file")
    side_by_side = client.diff(name, 1, 4)
    assert (side_by_side["black_box"]["changed"], "reliance" in side_by_side) == (True, False)
    assert client.diff(name, 1, 5)["black_box"]["max_shift"] < 1e-5
    assert "was not compared" in server.http.get(f"/models/{name}/diff", params={"before": 1, "after": 2}).text


def test_the_upload_page_takes_score_columns(server, name):
    files = {"model": ("", b""), "data": ("scored.csv", scored_csv(risk=3))}
    fields = {"name": name, "score_columns": " risk, ", "config": json.dumps(CONFIG)}

    job = server.finish(server.http.post("/upload", files=files, data=fields))

    assert (job["status"], server.get(f"/v1/models/{name}/trees/1/fidelity")["score_columns"]) == (
        "succeeded",
        ["risk"],
    )


def test_the_command_needs_no_model_only_where_there_are_scores(treestill, vendor, loans):
    again, forgotten = (treestill("distill", model, "--base", "1") for model in (vendor, loans))

    assert (again.returncode, "version 1 exists already" in again.stdout) == (0, True), again.stderr
    assert (forgotten.returncode, "Give --model" in forgotten.stderr) == (2, True)
