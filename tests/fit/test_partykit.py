"""MOB and CTree against the trees that partykit grew."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from treestill import ModelTreeRegressor

ORACLE = Path(__file__).parents[1] / "data" / "partykit-oracle"
CASES = [
    "correlated",
    "integer_ties",
    "linear_categorical",
    "linear_mixed",
    "linear_smooth",
    "multilevel_factor",
    "no_interaction",
    "noise_features",
]


@pytest.mark.parametrize("algorithm", ["mob", "ctree"])
@pytest.mark.parametrize("case", CASES)
def test_the_tree_and_its_root_tests_are_partykits(case, algorithm):
    frame = pd.read_csv(ORACLE / case / "data.csv")
    y = frame.pop("y")
    oracle = json.loads((ORACLE / case / "expected.json").read_text())
    expected = oracle[algorithm]

    model = ModelTreeRegressor(algorithm, **oracle["params"]).fit(frame, y)

    nodes = model.tree_.to_dict()["nodes"]
    ours = [
        (node["n"], node.get("split", {}).get("feature"), node.get("split", {}).get("left_levels")) for node in nodes
    ]
    assert ours == [(node["n"], node["feature"], node.get("left_levels")) for node in expected["nodes"]]
    assert np.unique(model.apply(frame), return_inverse=True)[1].tolist() == expected["leaf_of_row"]
    assert model.predict(frame[:50]) == pytest.approx(expected["fitted"], abs=1e-6)

    tests = {test["feature"]: test for test in nodes[0]["evidence"]["tests"]}
    assert tests.keys() == expected["root_tests"].keys()
    for feature, reference in expected["root_tests"].items():
        slack = 0.15 if algorithm == "mob" and feature not in oracle["categorical"] else 1e-6
        assert tests[feature]["statistic"] == pytest.approx(reference["statistic"], abs=1e-6)
        assert tests[feature]["log_p_value"] == pytest.approx(reference["log_p"], rel=slack, abs=slack)
