"""A pricing validator, through the API, the pages and the command."""

import csv
import io
import json

from tests.report.test_truth import faults, policies, rate
from tests.support.api import problem


def scored(seed, *fault):
    return policies(2500, seed, *fault).assign(price=rate).to_csv(index=False).encode()


def test_a_model_that_goes_wrong_on_new_rows_fails_a_gate_and_its_tree_is_a_tariff(
    server, client, treestill, name, loans, tmp_path
):
    config = {"score_columns": "price", "link": "log", "max_size": 6, "stability_runs": 0, "inputs": {"x": [*"abc"]}}
    client.wait(client.submit(name, None, scored(0), config=config | {"target": "claims", "exposure": "years"}))
    path = f"/models/{name}/trees/1"
    assert client.fidelity(name)["accuracy"]["weak_segments"] == []

    gate = {"checks": [{"metric": "evaluation.accuracy.weak_segments.count", "max": 0}]}
    right = client.evaluate(name, scored(1))
    wrong = client.evaluate(name, scored(2, faults), config={"group_by": "race", "exposure": "years"})
    assert wrong["accuracy"]["groups"][0]["groups"][1]["wrong"]
    assert not server.post(f"/v1{path}/gates", **gate)["passed"]
    assert server.post(f"/v1{path}/gates", **gate, drift={"evaluation": right["id"]})["passed"]
    assert "Where race is q" in server.http.get(f"/models/{name}").text

    (rows := tmp_path / "new.csv").write_bytes(scored(3, faults))
    (file := tmp_path / "gate.json").write_text(json.dumps(gate))
    checked = treestill("drift", name, "--data", rows, "--gate", file)
    assert checked.returncode == 1 and "actual over expected" in checked.stdout

    served, printed = server.http.get(f"/v1{path}/tariff.csv").text, treestill("show", name, "--tariff").stdout
    factors = [[line["factor"] for line in csv.DictReader(io.StringIO(table))] for table in (served, printed)]
    assert factors[0] == factors[1] != [] and "tariff.csv" in server.http.get(path).text
    problem(server.http.get(f"/v1/models/{loans}/trees/1/tariff.csv"), 404, "not_a_tariff")
