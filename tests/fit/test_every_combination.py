"""Every algorithm, with every leaf model, on every task."""

import itertools

import numpy as np
import pandas as pd
import pytest

from tests.fit.mixed_rows import LEAVES, MODEL_BASED, TASKS, fit, mixed_frame, outputs_for
from tests.support import evaluate_tree
from treestill import ConfigError, ModelTreeRegressor, Tree

COMBINATIONS = [*itertools.product(MODEL_BASED, LEAVES), ("cart", "constant"), ("additive", "constant")]
FRAME = mixed_frame(900)
every_combination = pytest.mark.parametrize(("algorithm", "leaf"), COMBINATIONS)


def strange_rows():
    frame = mixed_frame(25, seed=1)
    frame.loc[:4, "home"] = "boat"
    frame.loc[3:8, "region"] = None
    frame.loc[7:12, ["age", "children"]] = np.nan
    frame.loc[11:15, "debt"] = 1e6
    return frame.to_dict("records")


@pytest.mark.parametrize("task", TASKS)
@every_combination
def test_the_stored_tree_gives_the_same_answers_by_plain_arithmetic(algorithm, leaf, task):
    outputs = outputs_for(FRAME, task)
    tree = fit(FRAME, task, outputs, algorithm=algorithm, leaf=leaf, max_depth=3, gamma=0.0)
    document, rows = Tree.from_json(tree.to_json()).to_dict(), strange_rows()

    for row, predicted, explained in zip(rows, tree.predict(rows), tree.explain(rows), strict=True):
        leaf_id, _, expected = evaluate_tree.evaluate(document, row)
        assert explained["leaf"] == leaf_id
        assert predicted == pytest.approx(expected, abs=1e-9)
        effects = {entry["feature"]: pytest.approx(entry["effect"], abs=1e-9) for entry in explained["contributions"]}
        assert evaluate_tree.explain(document, row)[1] == effects

    leaves = [node for node in document["nodes"] if "leaf" in node]
    assert dict(zip(*np.unique(tree.apply(FRAME), return_counts=True), strict=True)) == {
        n["id"]: n["n"] for n in leaves
    }
    assert all(node["evidence"]["stop"] for node in leaves)
    unexplained = ((tree.predict(FRAME) - outputs) ** 2).sum() / ((outputs - outputs.mean(axis=0)) ** 2).sum()
    assert unexplained < (0.85 if leaf == "constant" else 0.3)


@pytest.mark.parametrize("max_terms", [0, 2])
@every_combination
def test_the_size_limits_hold(algorithm, leaf, max_terms):
    outputs = outputs_for(FRAME, "multiclass")
    limits = {"max_leaves": 3, "max_terms": max_terms, "min_samples_leaf": 70}
    tree = fit(FRAME, "multiclass", outputs, algorithm=algorithm, leaf=leaf, gamma=0.0, **limits)

    leaves = [node for node in tree.to_dict()["nodes"] if "leaf" in node]
    assert 2 <= len(leaves) <= 3
    assert max(len(node["leaf"]["terms"]) for node in leaves) <= max_terms
    assert min(node["n"] for node in leaves) >= 70


@every_combination
def test_units_change_neither_the_partition_nor_the_predictions(algorithm, leaf):
    frame = FRAME.drop(columns="region")
    y = outputs_for(FRAME, "regression")[:, 0] + np.random.default_rng(0).normal(0, 0.1, len(frame))
    rescaled = frame.assign(age=frame.age * 1e-9, debt=frame.debt * 1e9)
    plain = ModelTreeRegressor(algorithm, leaf=leaf, max_depth=3).fit(frame, y)
    other = ModelTreeRegressor(algorithm, leaf=leaf, max_depth=3).fit(rescaled, y * 1e6)

    assert other.apply(rescaled).tolist() == plain.apply(frame).tolist()
    assert other.predict(rescaled) / 1e6 == pytest.approx(plain.predict(frame), abs=1e-5)


@every_combination
def test_splitting_and_modelling_features_stay_apart(algorithm, leaf):
    roles = {"split_features": ["home", "children"], "leaf_features": ["age", "debt"]}
    tree = fit(FRAME, "regression", outputs_for(FRAME, "regression"), algorithm=algorithm, leaf=leaf, **roles)

    nodes = tree.to_dict()["nodes"]
    assert set(tree.measures()["split_features"]) <= {"home", "children"}
    assert {term["feature"] for node in nodes if "leaf" in node for term in node["leaf"]["terms"]} <= {"age", "debt"}
    assert leaf == "constant" or nodes[0]["split"]["feature"] == "home"


@every_combination
def test_degenerate_tables_give_sound_trees(algorithm, leaf):
    model = ModelTreeRegressor(algorithm, leaf=leaf, min_samples_leaf=1, alpha=1.0)
    few = FRAME[:24].assign(empty=np.nan, sparse=[1.0] + [np.nan] * 23)
    y = outputs_for(few, "regression")[:, 0]

    assert model.fit(few, np.full(24, 0.1)).predict(few) == pytest.approx(0.1)
    assert model.tree_.n_leaves == 1
    assert model.fit(few[:1], y[:1]).predict(few) == pytest.approx(y[0])
    assert model.fit(pd.DataFrame({"flat": [1.0] * 24}), y).predict(few[["flat"]]) == pytest.approx(y.mean())
    assert model.fit(few, y).score(few, y) > -1e-9
    assert model.fit(few, np.column_stack([y, np.ones(24), y])).predict(few)[:, 1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"algorithm": "cart", "leaf": "gam"}, "cart.*gam"),
        ({"algorithm": "additive", "leaf": "lasso"}, "additive.*lasso"),
        ({"algorithm": "mob", "pruning": "cost_complexity"}, "cost_complexity.*mob"),
        ({"algorithm": "slim", "leaf": "ridge", "max_df": 2}, "max_df.*ridge"),
        ({"algorithm": "ctree", "synthetic_rows": 100}, "ctree.*synthetic_rows"),
    ],
)
def test_a_senseless_combination_is_refused_by_name(settings, named):
    with pytest.raises(ConfigError, match=named):
        fit(FRAME, "regression", outputs_for(FRAME, "regression"), **settings)


@pytest.mark.parametrize("leaf", ["linear", "lasso"])
@pytest.mark.parametrize("algorithm", MODEL_BASED)
def test_with_a_hundred_columns_the_leaves_still_generalise(algorithm, leaf):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (2000, 100))
    y = x[:, 0] + 4 * x[:, 1] + 3 * x[:, 1] * x[:, 2] + random.normal(0, 0.05, 2000)
    model = ModelTreeRegressor(algorithm, leaf=leaf).fit(x[:1500], y[:1500])
    assert model.score(x[1500:], y[1500:]) > 0.93
