import json
import math
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from pydantic import TypeAdapter

from tests.support.evaluate_tree import apply_link
from tests.support.versions import CLASSES, KINDS, as_probabilities, curved, quickly, table, two_regimes
from treestill import DataError
from treestill._entry.tree import frozen_of
from treestill._explain.released.format_1 import Format1
from treestill._explain.shapes import ExplanationBody

ROW = {"a": 0.5, "b": 0.6, "c": -0.8, "kind": "x"}


@cache
def distilled(kind, **config):
    model, needed = KINDS[kind]
    return quickly(model, **needed | config)


def explainer_of(result):
    return Format1(frozen_of(result.tree), json.loads(json.dumps(result.fidelity)))


def explained(kind, count=150):
    rows, explainer = table(count, seed=4), explainer_of(distilled(kind))
    answers = np.asarray(KINDS[kind][0](rows)).reshape(count, -1).tolist()
    return [explainer.explain(*pair) for pair in zip(rows.to_dict("records"), answers, strict=True)]


@pytest.mark.parametrize("kind", KINDS)
def test_every_field_is_given_and_consistent(kind):
    report = distilled(kind).fidelity
    leaves = {leaf["leaf"]: leaf for leaf in report["leaves"]}
    for body in explained(kind):
        TypeAdapter(ExplanationBody).validate_python(json.loads(json.dumps(body, allow_nan=False)), strict=True)
        own, true = body["surrogate"], body["black_box"]
        gaps = np.abs(np.subtract(own["output"], true["output"]))
        assert body["agrees"] == (
            all(gaps <= report["tolerance"]) if report["tolerance"] else own["label"] == true["label"]
        )
        assert body["reasons"][0].startswith("The tree disagrees") != body["agrees"]
        assert 1 <= len(body["reasons"]) <= 4
        assert body["reasons_for"] == true["label"]
        assert all(low <= mid <= high for mid, (low, high) in zip(own["output"], body["interval"], strict=True))
        assert body["leaf_fidelity"]["rmse"] == leaves[body["leaf"]]["holdout"]["rmse"]


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_taking_any_reason_away_makes_the_black_box_class_less_likely_in_the_tree(kind):
    tree = distilled(kind).tree.to_dict()
    for body in explained(kind):
        index = tree["classes"].index(body["reasons_for"])
        effects = {entry["feature"]: entry["effect"] for entry in body["contributions"]}
        without = [
            apply_link(tree["link"], np.subtract(body["score"], effects[name]))[index]
            for name in body["reason_features"]
        ]
        assert without == sorted(without)
        own = body["surrogate"]["output"][index]
        assert all(chance < own or chance == own in (0, 1) for chance in without)


def test_a_regressor_gives_its_largest_effects_either_way_unless_a_direction_is_asked():
    explainer = explainer_of(quickly(two_regimes, max_leaves=2))
    body = explainer.explain(ROW)
    assert body["reason_features"] == [entry["feature"] for entry in body["contributions"]]
    assert (
        body["reasons"][0] == f"b is 0.6, which raises the prediction by {body['contributions'][0]['effect'][0]:.3g}."
    )
    lower, higher = (explainer.explain(ROW, reasons_for=way) for way in ("lower", "higher"))
    assert (lower["reason_features"][0], higher["reason_features"][:2]) == ("c", ["b", "kind"])
    assert all("lowers" in reason for reason in lower["reasons"])


def test_a_feature_that_acts_only_through_the_path_can_rank_first():
    result = quickly(lambda rows: 10 * (rows["a"] > 0) + rows["b"], max_leaves=2, leaf_features=["b"])
    assert explainer_of(result).explain(ROW)["reason_features"] == ["a", "b"]


def test_reasons_may_be_asked_for_the_other_class_or_for_one_output():
    body = explainer_of(distilled("binary")).explain(ROW, [0.2, 0.8], reasons_for="repaid")
    assert (body["black_box"]["label"], body["reasons_for"], body["reason_features"][0]) == ("default", "repaid", "c")
    assert explainer_of(distilled("multiclass")).explain(ROW, reasons_for="1")["reasons_for"] == 1
    several = explainer_of(distilled("multi_output"))
    for name in ("small", "large"):
        assert all(f"'{name}'" in reason for reason in several.explain(ROW, reasons_for=name)["reasons"])
    with pytest.raises(DataError, match="'repaid', 'default'"):
        explainer_of(distilled("binary")).explain(ROW, reasons_for="denied")


def test_no_reason_is_made_up_for_a_tree_that_has_none():
    body = explainer_of(distilled("binary", max_leaves=1, leaf="constant")).explain(ROW)
    assert body["reason_features"] == []
    assert body["reasons"][0].startswith("By the tree, no feature")
    assert any("do not rely" in warning for warning in body["warnings"])
    assert any("weak leaf" in warning for warning in body["warnings"])


def test_a_term_that_only_fits_the_models_rounding_is_no_reason():
    result = quickly(lambda rows: (100 + rows["b"]).astype("float32"), max_leaves=1)
    body = explainer_of(result).explain(ROW)
    assert len(body["contributions"]) > 1
    assert body["reason_features"] == ["b"]


def test_labels_and_agreement_use_the_cutoff():
    explainer = explainer_of(quickly(as_probabilities(curved), classes=CLASSES, cutoff=0.2))
    assert explainer.explain(ROW, [0.7, 0.3])["agrees"] is True
    assert explainer.explain(ROW, [0.8, 0.2])["black_box"]["label"] == "repaid"


def test_the_tolerance_decides_when_a_regressor_agrees():
    explainer = explainer_of(distilled("regression", tolerance=0.01))
    (own,) = explainer.explain(ROW)["surrogate"]["output"]
    assert [explainer.explain(ROW, [own + gap])["agrees"] for gap in (0.009, -0.011)] == [True, False]


@pytest.mark.parametrize(
    ("given", "warned"), [({}, False), ({"failure": "It timed out."}, True), ({"black_box": [math.nan]}, True)]
)
def test_without_the_black_box_nothing_is_said_to_agree(given, warned):
    body = explainer_of(distilled("regression")).explain(ROW, production=1.0, **given)
    assert (body["black_box"], body["agrees"], body["production"]["matches"]) == (None, None, None)
    assert any("black box gave no answer" in warning for warning in body["warnings"]) == warned


def test_without_held_out_rows_there_is_no_interval_and_no_leaf_fidelity():
    body = explainer_of(distilled("regression", holdout=0)).explain(ROW)
    assert (body["interval"], body["leaf_fidelity"]) == (None, None)


@pytest.mark.parametrize(("score", "matches"), [(0.8123, True), ([0.18766, 0.81234], True), (0.8, False), (0.1, False)])
def test_a_production_score_is_kept_and_flagged_if_the_model_file_disagrees(score, matches):
    body = explainer_of(distilled("binary")).explain(ROW, [0.187656, 0.812344], production=score)
    assert (body["production"]["output"][1], body["production"]["matches"]) == (np.ravel(score)[-1], matches)
    assert any("production gave" in warning for warning in body["warnings"]) != matches


@pytest.mark.parametrize("score", [712, -0.1, [0.5, 0.9], [0.2, 0.3, 0.5], math.nan, "0.5", [], 10**400])
def test_a_production_score_that_cannot_be_the_models_is_refused(score):
    with pytest.raises(DataError, match="production score"):
        explainer_of(distilled("binary")).explain(ROW, production=score)


def test_odd_values_are_warned_of():
    body = explainer_of(distilled("regression")).explain(ROW | {"a": 7, "b": None, "kind": "w"}, warnings=["First."])
    for words, warning in zip(("First.", "outside", "missing", "unseen"), body["warnings"], strict=False):
        assert words in warning
    assert len(body["warnings"]) >= 4


def test_explaining_and_verifying_load_no_compiler():
    script = "import sys, treestill._evidence.bundle, treestill._gate.gate; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numba", "sklearn", "scipy", "onnx", "onnxruntime"} & set(loaded)
