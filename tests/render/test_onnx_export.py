import json
import os
from typing import get_args

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

from tests.render.distilled import distillation
from tests.support.random_trees import KINDS, random_rows, random_tree
from treestill import Tree
from treestill._base.config import Algorithm, LeafKind


def session_of(tree):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(tree.to_onnx(), options, providers=["CPUExecutionProvider"])


def feed(document, rows):
    def column(feature):
        values = [row[feature["name"]] for row in rows]
        if feature["kind"] == "numeric":
            return np.array(values, dtype=np.float64).reshape(-1, 1)
        return np.array([value or "" for value in values], dtype=object).reshape(-1, 1)

    return {feature["name"]: column(feature) for feature in document["features"]}


def assert_matches(document, rows):
    tree = Tree(document)
    outputs, leaves = session_of(tree).run(None, feed(document, rows))
    np.testing.assert_array_equal(leaves, tree.apply(rows))
    np.testing.assert_allclose(outputs, tree.predict(rows), rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("seed", range(140))
def test_the_export_predicts_what_the_tree_predicts(seed):
    document = random_tree(seed)
    assert_matches(document, random_rows(document, seed))


@pytest.mark.parametrize("task", ["regression", "multiclass"])
@pytest.mark.parametrize(
    "config",
    [{"algorithm": name} for name in get_args(Algorithm)] + [{"leaf": name} for name in get_args(LeafKind)],
    ids=str,
)
def test_the_export_matches_for_every_algorithm_and_leaf_model(task, config):
    tree_alone = {"synthetic_rows": 0, "stability_runs": 0, "proxy_rows": 0}
    document = distillation(task, max_leaves=3, **tree_alone, **config).tree.to_dict()
    assert_matches(document, random_rows(document, 0, 200))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("leaves", "terms"), [(1, 0), (1, 4), (6, 0), (32, 12)])
def test_every_size_passes_the_full_checker_and_takes_any_batch(kind, leaves, terms):
    document = random_tree(5, kind=kind, leaves=leaves, terms=terms, features=18, hostile=True)
    onnx.checker.check_model(Tree(document).to_onnx(), full_check=True)
    assert_matches(document, random_rows(document, 0, 1))
    assert_matches(document, random_rows(document, 1, 200))
    outputs, ids = session_of(Tree(document)).run(None, feed(document, []))
    assert (outputs.shape, ids.shape) == ((0, len(document["outputs"])), (0,))


def test_the_reference_runtime_agrees():
    document = random_tree(3, leaves=5, features=6, terms=6, hostile=False)
    rows, tree = random_rows(document, 0), Tree(document)
    outputs, _ = ReferenceEvaluator(tree.to_onnx()).run(None, feed(document, rows))
    np.testing.assert_allclose(outputs, tree.predict(rows), atol=1e-12)


def level_tree(name, levels):
    split = {"feature": name, "left_levels": levels[:1], "right_levels": levels[1:], "unseen": "left"}
    leaves = [{"id": i, "n": 1, "mean_score": [i], "leaf": {"intercept": [i], "terms": []}} for i in (7, 3)]
    root = {"id": 0, "n": 2, "mean_score": [5], "split": split | {"missing": "right"}, "left": 7, "right": 3}
    header = {"format": 1, "algorithm": "cart", "task": "regression", "classes": None, "link": "identity"}
    features = [{"name": name, "kind": "categorical", "levels": levels}]
    return Tree(header | {"outputs": ["y"], "features": features, "nodes": [*leaves, root]})


@pytest.mark.parametrize("name", ["outputs", "leaf", "root", "exits", "Cast_1", "N", "年齢 / x"])
def test_a_feature_keeps_its_name_whatever_it_is(name):
    session = session_of(level_tree(name, ["a", "b"]))
    assert [(put.name, put.shape) for put in session.get_inputs()] == [(name, ["N", 1])]
    assert [put.name.rstrip("_") for put in session.get_outputs()] == ["outputs", "leaf"]
    assert session.run(None, {name: np.array([["a"], ["b"], ["c"], [""]])})[1].tolist() == [7, 3, 7, 3]


def test_a_nameless_feature_is_called_unnamed():
    assert [put.name for put in session_of(level_tree("", ["a", "b"])).get_inputs()] == ["unnamed"]


def test_an_empty_level_stays_a_level_and_missing_gets_another_spelling():
    session = session_of(level_tree("x", ["", "b"]))
    assert json.loads(session.get_modelmeta().custom_metadata_map["missing"]) == {"x": "<missing>"}
    assert session.run(None, {"x": np.array([[""], ["<missing>"]])})[1].tolist() == [7, 3]


def test_the_file_is_reproducible_and_names_its_tree():
    tree = Tree(random_tree(2))
    assert tree.to_onnx() == Tree(tree.to_dict()).to_onnx()
    assert session_of(tree).get_modelmeta().custom_metadata_map["tree_sha256"] == tree.sha256
