"""Tree format 1: what is kept on a round trip, and what is refused."""

import hashlib
import json
import pickle
import random
import re
from pathlib import Path

import pytest
import rfc8785

from tests.support import evaluate_tree
from tests.support.random_trees import random_rows, random_tree
from treestill import Tree, TreeFormatError


def documented_tree():
    page = Path(__file__).parents[2].joinpath("docs", "tree-format.md").read_text(encoding="utf-8")
    return json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])


def changed(path, value):
    """Return the documented tree with one entry replaced, or removed if `value` is `...`."""
    document = part = documented_tree()
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        part = part[key]
    if value is ...:
        del part[last]
    else:
        part[last] = value
    return document


def test_the_documented_example_works_out_as_the_page_says():
    document, row = documented_tree(), {"age": 25, "home": "rent"}
    (explanation,) = Tree.from_dict(document).explain([row])
    assert explanation["score"] == pytest.approx([0.6]) == evaluate_tree.evaluate(document, row)[1]
    assert explanation["surrogate"]["output"][1] == pytest.approx(0.646, abs=5e-4)
    effects = {entry["feature"]: entry["effect"][0] for entry in explanation["contributions"]}
    assert effects == pytest.approx({"age": 0.8, "home": 0.4})


@pytest.mark.parametrize("seed", range(21))
def test_a_round_trip_keeps_the_tree_and_its_hash(seed):
    document = random_tree(seed)
    tree = Tree.from_dict(document)
    assert tree.to_dict() == document
    assert tree.sha256 == hashlib.sha256(rfc8785.dumps(document)).hexdigest()
    for twin in (Tree.from_json(tree.to_json()), Tree.from_dict(tree.to_dict()), pickle.loads(pickle.dumps(tree))):
        assert (twin, twin.sha256) == (tree, tree.sha256)


def test_unknown_fields_are_kept():
    document = changed("nodes.1.leaf.note", {"by": "a later release"})
    assert Tree.from_dict(document).to_dict() == document


def test_a_tree_cannot_be_changed_through_its_dictionaries():
    document = documented_tree()
    tree = Tree.from_dict(document)
    for copy in (document, tree.to_dict()):
        copy["nodes"][1]["leaf"]["terms"][0]["coef"][0] = 9.0
    assert tree.to_dict() == documented_tree()


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("format", 3, "not format 3"),
        ("format", 2, "goes with format 2"),
        ("link", "identity", "does not suit"),
        ("classes", ["same", "same"], "its own class"),
        ("cutoff", 1.5, "cutoff"),
        ("features.1.name", "age", "share a name"),
        ("features.1.levels", ["own", "own"], "twice"),
        ("nodes.0.right", 1, "reached twice"),
        ("nodes.0.right", 0, "reached twice"),
        ("nodes.0.right", ..., "two children"),
        ("nodes.2.id", 1, "share an id"),
        ("nodes.0.split.feature", "height", "not a feature"),
        ("nodes.0.split.feature", "home", "left_levels"),
        ("nodes.0.split.missing", ..., "missing"),
        ("nodes.0.split.threshold", float("nan"), "finite"),
        ("nodes.1.leaf.intercept", [0.3, 0.3], "1 intercept"),
        ("nodes.1.leaf.intercept", [0.4], "mean_score"),
        ("nodes.1.leaf.fill", {}, "fill"),
        ("nodes.1.leaf.bounds.age", [41, 18], "bounds"),
        ("nodes.1.leaf.terms.0.basis", "above", "knot"),
        ("nodes.1.leaf.terms.1.levels", ["boat"], "levels"),
    ],
)
def test_an_impossible_tree_is_refused_with_the_cause(path, value, cause):
    with pytest.raises(TreeFormatError, match=cause):
        Tree.from_dict(changed(path, value))


@pytest.mark.parametrize("text", ["", "{", "[]", "null", b"\xff\xfe\x00"])
def test_other_text_is_refused(text):
    with pytest.raises(TreeFormatError):
        Tree.from_json(text)


def entries(part):
    for key in list(part) if isinstance(part, dict) else range(len(part)):
        yield part, key
        if isinstance(part[key], dict | list):
            yield from entries(part[key])


@pytest.mark.parametrize("seed", range(30))
def test_a_damaged_tree_is_refused_or_still_runs_as_the_evaluator_does(seed):
    rng, refused = random.Random(seed), 0
    text = json.dumps(random_tree(seed, leaves=3, terms=3))
    for _ in range(20):
        document = json.loads(text)
        part, key = rng.choice(list(entries(document)))
        part[key] = rng.choice([None, -1, 0, 0.5, "left", "age", [], {}, [1.0], True])
        try:
            tree = Tree.from_dict(document)
        except TreeFormatError:
            refused += 1
            continue
        rows = random_rows(document, seed, 5)
        leaves = [evaluate_tree.evaluate(document, row)[0] for row in rows]
        assert tree.apply(rows).tolist() == leaves == [entry["leaf"] for entry in tree.explain(rows)]
    assert refused
