"""What the report takes from a model's own trees: rules proved or broken off the table, and interactions."""

import numpy as np
import pandas as pd
import pytest
from onnx import helper
from skl2onnx import to_onnx
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from tests.attribute.test_ensembles import NUMBERS, QUICK, graph_of
from treestill import distill
from treestill._entry.tree import frozen_of
from treestill._render.report import report_html

ROWS = NUMBERS.fillna(0.5)
SCORE = ROWS["pay"] / 40 * (1 + ROWS["code"] % 2) - 2 * ROWS["debt"]


def named(report, key):
    return {(rule["feature"], rule["rule"]) for rule in report[key]}


def fitted(model, truth, rows=ROWS, **config):
    content = to_onnx(model.fit(rows.to_numpy(), truth), rows.to_numpy()[:1]).SerializeToString()
    return distill(content, rows.assign(unread=1.5), inputs={"X": list(rows)}, **QUICK | config)


def with_a_rare_path(fall):
    """Steps up with `pay`. Only where `pay` is over 5,000, as on no row, does `debt` over 0.5 add `fall`."""
    trees = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=[0] * 7,
        nodes_nodeids=range(7),
        nodes_featureids=[0, 0, 0, 0, 1, 0, 0],
        nodes_modes=["BRANCH_LEQ", "LEAF", "BRANCH_LEQ", "LEAF", "BRANCH_LEQ", "LEAF", "LEAF"],
        nodes_values=[50.0, 0, 5000, 0, 0.5, 0, 0],
        nodes_truenodeids=[1, 0, 3, 0, 5, 0, 0],
        nodes_falsenodeids=[2, 0, 4, 0, 6, 0, 0],
        target_treeids=[0] * 4,
        target_nodeids=[1, 3, 5, 6],
        target_ids=[0] * 4,
        target_weights=[0.0, 1, 2, 2 + fall],
    )
    return graph_of([trees]).replace(b"ai.onnx.ml\x10\x05", b"ai.onnx.ml\x10\x03")


@pytest.mark.parametrize(("fall", "is_rising"), [(-0.5, True), (-1.5, False)])
def test_a_path_that_no_row_takes_still_breaks_a_rule(fall, is_rising):
    rules = {"prohibited": ["debt", "code"], "expected_directions": {"pay": "up"}}
    result = distill(with_a_rare_path(fall), ROWS, **QUICK | rules)
    report, direction = result.fidelity, {("pay", "expected_directions")}
    assert named(report, "rules_proved") == {("code", "prohibited")} | (direction if is_rising else set())
    assert named(report, "rules_broken") == {("debt", "prohibited")} | (set() if is_rising else direction)
    assert np.ravel(report["rules_broken"][0]["example"]["outputs"]).tolist() == [2, 2 + fall]
    page = report_html({"tree": frozen_of(result.tree).document}, report)
    assert "<strong>exact</strong>" in page and all(rule["detail"] in page for rule in report["rules_proved"])


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        (HistGradientBoostingRegressor(max_iter=20, monotonic_cst=[1, -1, 0]), SCORE),
        (RandomForestClassifier(8, monotonic_cst=[1, -1, 0], random_state=0), SCORE > 1),
        (LogisticRegression(), SCORE > 1),
    ],
)
def test_a_constraint_of_training_is_proved(model, truth):
    rules = {"prohibited": ["unread", "code"], "expected_directions": {"pay": "up", "debt": "down"}}
    report = fitted(model, truth, **rules).fidelity
    assert {rule["feature"] for rule in report["rules_proved"]} == {"unread", "pay", "debt"}
    assert named(report, "rules_broken") == {("code", "prohibited")}


@pytest.mark.parametrize(
    ("model", "truth", "scale"),
    [
        (PoissonRegressor(), np.exp(SCORE / 2), "log"),
        (LogisticRegression(), SCORE > 1, "log_odds"),
        (LogisticRegression(), pd.qcut(SCORE, 3, labels=False), "log_odds"),
    ],
)
def test_a_link_makes_no_interactions(model, truth, scale):
    report = fitted(model, truth, (ROWS - ROWS.mean()) / ROWS.std()).fidelity
    assert (report["interactions"], report["interactions_scale"]) == ([], scale)
