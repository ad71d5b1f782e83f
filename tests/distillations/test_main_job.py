"""From an upload to a stored explanation."""

import hashlib
import math

import pytest
import rfc8785

from tests.support import evaluate_tree, samples
from tests.support.marks import on_both_databases

pytestmark = on_both_databases


def test_a_version_records_how_it_was_made(server, loans):
    version = server.get(f"/v1/models/{loans}/trees/1")

    assert (version["model"], version["version"]) == (loans, 1)
    assert version["sha256"] == hashlib.sha256(rfc8785.dumps(version["tree"])).hexdigest()
    assert version["submitted_config"] == samples.QUICK
    assert version["config"].items() >= (samples.QUICK | {"leaf": "linear", "seed": 0, "holdout": 0.2}).items()
    provenance = version["provenance"]
    assert provenance["model_sha256"] == hashlib.sha256(samples.loan_model()).hexdigest()
    assert provenance["data_sha256"] == hashlib.sha256(samples.loan_csv()).hexdigest()
    assert {"treestill", "onnxruntime", "numpy"} <= provenance["libraries"].keys()
    assert server.get(f"/v1/models/{loans}/trees/latest") == version


def test_fidelity_is_reported_overall_and_per_leaf(server, loans):
    report = server.get(f"/v1/models/{loans}/trees/1/fidelity")

    assert (report["train"]["n"], report["holdout"]["n"]) == (480, 120)
    assert report["holdout"]["r2"] > 0.9
    assert report["holdout"]["agreement"] > 0.9
    assert sum(leaf["train"]["n"] for leaf in report["leaves"]) == 480


def test_an_explanation_has_the_black_box_beside_the_tree_and_is_stored(server, loans):
    [explanation] = server.explain(loans, [samples.ROW], prediction_ids=["loan-1"])

    probability = 1 / (1 + math.exp(-samples.loan_score(samples.ROW)))
    assert explanation["black_box"]["output"] == pytest.approx([1 - probability, probability], abs=1e-6)
    assert explanation["black_box"]["label"] == explanation["surrogate"]["label"] == "default"
    assert explanation["agrees"] is True
    assert (explanation["prediction_id"], explanation["instance"]) == ("loan-1", samples.ROW)
    assert explanation["tree_sha256"] == server.get(f"/v1/models/{loans}/trees/1")["sha256"]
    assert server.get(f"/v1/explanations/{explanation['id']}") == explanation


def test_the_served_tree_reproduces_the_served_answers(server, loans):
    rows = [*samples.loan_rows(50), samples.ROW | {"income": None}, samples.ROW | {"home": "boat", "age": 500}]
    tree = server.get(f"/v1/models/{loans}/trees/1")["tree"]

    predictions = server.post(f"/v1/models/{loans}/trees/1/predictions", instances=rows)
    explanations = server.explain(loans, rows, black_box=False)

    for index, (row, explanation) in enumerate(zip(rows, explanations, strict=True)):
        leaf, _, output = evaluate_tree.evaluate(tree, row)
        baseline, effects = evaluate_tree.explain(tree, row)
        assert predictions["leaves"][index] == explanation["leaf"] == leaf
        assert predictions["outputs"][index] == pytest.approx(output, abs=1e-9)
        assert predictions["labels"][index] == explanation["surrogate"]["label"]
        assert explanation["surrogate"]["output"] == pytest.approx(output, abs=1e-9)
        assert explanation["baseline"] == pytest.approx(baseline, abs=1e-9)
        served = {entry["feature"]: entry["effect"][0] for entry in explanation["contributions"]}
        assert served == pytest.approx({feature: effect[0] for feature, effect in effects.items()}, abs=1e-9)
        assert explanation["black_box"] is None
