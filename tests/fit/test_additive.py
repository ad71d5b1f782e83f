"""Additive Decision Trees: their figures, and the account that they give of a row."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

from benchmarks.additive import EXPECTED, measure
from tests.fit.mixed_rows import nodes_of
from treestill import AdditiveTreeClassifier, AdditiveTreeRegressor


@pytest.mark.parametrize("name", EXPECTED)
def test_scores_and_complexity_are_the_expected_ones(name):
    score, complexity = measure(name)
    assert score == pytest.approx(EXPECTED[name][0], abs=0.02)
    assert complexity == pytest.approx(EXPECTED[name][1], rel=0.15)


def echoes(seed, rows=300):
    """Columns of every kind that each say much the same about the class, so that stumps are worth averaging."""
    random = np.random.default_rng(seed)
    labels = random.random(rows) < (0.35, 0.65)[seed % 2]

    def echo():
        return labels ^ (random.random(rows) < 0.04)

    frame = pd.DataFrame(
        {
            "low_gaps": np.where(echo(), 1 + random.random(rows), random.choice([0.0, np.nan], rows)),
            "high_gaps": np.where(echo(), random.choice([5.0, np.nan], rows), random.random(rows)),
            "only_gaps": np.where(echo(), np.nan, 1.0),
            "kind": np.where(echo(), random.choice(["a", None], rows), random.choice(["b", "c"], rows)),
            "note": np.where(echo(), None, "seen"),
        }
    )
    return frame, labels


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("estimator", [AdditiveTreeClassifier, AdditiveTreeRegressor])
def test_an_additive_leaf_answers_with_the_mean_of_its_stumps(estimator, seed):
    frame, labels = echoes(seed)
    model = estimator(max_depth=1).fit(frame, labels)
    random = np.random.default_rng(seed)
    numbers = {name: random.choice([-9, 0.5, 1, 3, 99, np.nan], 200) for name in frame.columns[:3]}
    levels = {name: random.choice(["a", "b", "seen", "new", None], 200) for name in frame.columns[3:]}

    for explanation in model.explain(pd.concat([frame[:50], pd.DataFrame(numbers | levels)])):
        assert 2 <= len(explanation["stumps"]) <= 5
        votes = np.mean([stump["output"] for stump in explanation["stumps"]], axis=0)
        assert explanation["surrogate"]["output"] == pytest.approx(votes)


def test_a_classifiers_explanation_counts_the_classes_at_every_step():
    frame, labels = load_wine(return_X_y=True, as_frame=True)
    model = AdditiveTreeClassifier().fit(frame, labels)
    explanations = model.explain(frame, labels)

    assert [entry["correct"] for entry in explanations] == (model.predict(frame) == labels).tolist()
    entry = next(entry for entry in explanations if "stumps" in entry and entry["path"])
    assert entry["root"]["class_counts"] == np.bincount(labels).tolist()
    reached = np.ones(len(frame), dtype=bool)
    for test in entry["path"] + entry["stumps"]:
        passes = reached & ((frame[test["feature"]] <= test["threshold"]) == (test["op"] == "<="))
        assert test["class_counts"] == np.bincount(labels[passes], minlength=3).tolist()
        assert (test["value"] <= test["threshold"]) == (test["op"] == "<=")
        reached = passes if "node" in test else reached


def test_complexity_counts_nodes_and_stumps():
    frame, labels = load_wine(return_X_y=True)
    model = AdditiveTreeClassifier().fit(frame, labels)
    nodes = nodes_of(model)
    met = [len(entry["path"]) + 1 + len(entry.get("stumps", ())) for entry in model.explain(frame)]
    assert model.measures_["complexity"] == len(nodes) + sum(len(n.get("leaf", {}).get("stumps", ())) for n in nodes)
    assert model.measures_["path_complexity"] == pytest.approx(np.mean(met))


@pytest.mark.parametrize("limit", [{"max_stumps": 3}, {"max_terms": 3}])
def test_a_leaf_keeps_to_its_limit(limit):
    leaf = nodes_of(AdditiveTreeClassifier(max_depth=1, **limit).fit(*echoes(0)))[0]["leaf"]
    assert 2 <= len(leaf["stumps" if "max_stumps" in limit else "terms"]) <= 3
