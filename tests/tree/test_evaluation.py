"""Every way of running a tree gives what the format's independent evaluator gives."""

import numpy as np
import pandas as pd
import pytest

from tests.support import evaluate_tree
from tests.support.random_trees import UNSEEN_LEVEL, random_rows, random_tree
from treestill import DataError, Tree, rand_index
from treestill._entry.tree import frozen_of
from treestill._tree.compiled import run_compiled
from treestill._tree.encoding import encode

SEEDS = range(42)
CLOSE = {"rtol": 1e-12, "atol": 1e-12}


def case(seed, **shape):
    document = random_tree(seed, **shape)
    return document, Tree.from_dict(document), random_rows(document, seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_batches_match_the_evaluator(seed):
    document, tree, rows = case(seed)
    leaves, scores, outputs = zip(*(evaluate_tree.evaluate(document, row) for row in rows), strict=True)
    for data in (rows, pd.DataFrame(rows), {name: [row[name] for row in rows] for name in tree.feature_names}):
        assert tree.apply(data).tolist() == list(leaves)
        np.testing.assert_allclose(tree.predict(data), outputs, **CLOSE)
    compiled_leaves, compiled_scores = run_compiled(frozen_of(tree).flat, encode(document["features"], rows))
    assert compiled_leaves.tolist() == list(leaves)
    np.testing.assert_allclose(compiled_scores, scores, **CLOSE)


@pytest.mark.parametrize("seed", SEEDS)
def test_explanations_match_the_evaluator_and_add_up(seed):
    document, tree, rows = case(seed)
    for row, explanation in zip(rows, tree.explain(rows), strict=True):
        leaf, scores, outputs = evaluate_tree.evaluate(document, row)
        baseline, effects = evaluate_tree.explain(document, row)
        ours = {entry["feature"]: entry["effect"] for entry in explanation["contributions"]}
        assert (explanation["leaf"], explanation["baseline"], ours.keys()) == (leaf, baseline, effects.keys())
        np.testing.assert_allclose([ours[name] for name in effects], list(effects.values()), **CLOSE)
        np.testing.assert_allclose(explanation["surrogate"]["output"], outputs, **CLOSE)
        np.testing.assert_allclose(np.sum([baseline, *ours.values()], axis=0), scores, rtol=1e-9, atol=1e-9)
        sizes = [max(map(abs, effect)) for effect in ours.values()]
        assert sizes == sorted(sizes, reverse=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_each_step_of_a_path_is_true_as_it_reads(seed):
    document, tree, rows = case(seed, leaves=6)
    holds = {
        "<=": lambda step: step["value"] <= step["threshold"],
        ">": lambda step: step["value"] > step["threshold"],
        "in": lambda step: step["value"] in step["levels"],
        "not in": lambda step: step["value"] not in step["levels"],
        "is missing": lambda step: step["value"] is None,
    }
    for row, explanation in zip(rows, tree.explain(rows), strict=True):
        visited = evaluate_tree.path(document, row)
        assert [step["node"] for step in explanation["path"]] == [node["id"] for node in visited[:-1]]
        assert [step["n"] for step in explanation["path"]] == [node["n"] for node in visited[1:]]
        assert all(holds[step["op"]](step) and step["value"] == row[step["feature"]] for step in explanation["path"])


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_missing_values_and_unseen_levels_are_warned_of(seed):
    _, tree, rows = case(seed, hostile=False)
    for row, explanation in zip(rows, tree.explain(rows), strict=True):
        for name in (name for name, value in row.items() if value in (None, UNSEEN_LEVEL)):
            assert any(warning.startswith(f"'{name}'") for warning in explanation["warnings"])


def test_a_large_batch_gives_the_same_bits_as_small_ones():
    _, tree, rows = case(5, leaves=8, terms=8)
    assert tree.predict(pd.DataFrame(rows * 1000)).tolist() == tree.predict(rows).tolist() * 1000


def test_no_rows_give_no_answers():
    document, tree, _ = case(0)
    assert tree.predict([]).shape == (0, len(document["outputs"]))
    assert tree.explain([]) == []


@pytest.mark.parametrize("method", ["predict", "explain"])
@pytest.mark.parametrize(("value", "cause"), [("many", "needs a number"), (np.inf, "infinite"), (..., "absent")])
def test_a_bad_value_is_refused_by_name(method, value, cause):
    document, tree, rows = case(0, features=7, hostile=False)
    name = next(feature["name"] for feature in document["features"] if feature["kind"] == "numeric")
    row = {key: cell for key, cell in (rows[0] | {name: value}).items() if cell is not ...}
    with pytest.raises(DataError, match=f"'{name}'.*{cause}"):
        getattr(tree, method)([row])


@pytest.mark.parametrize("seed", range(5))
def test_the_rand_index_counts_pairs(seed):
    first, second = np.random.default_rng(seed).integers(0, 2 + seed, (2, 40))
    agree = (first[:, None] == first) == (second[:, None] == second)
    assert rand_index(first, second) == pytest.approx(agree[np.triu_indices(40, 1)].mean())
