"""Shared terms, one budget, a kept shape, the log link and many classes."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from tests.fit.test_known_black_boxes import leaves_of, splits_of, uniform
from tests.fit.test_properties import awkward_table, random_black_box
from tests.support.evaluate_tree import evaluate
from treestill import ConfigError, ModelTreeRegressor, Tree, TreeFormatError, distill


def quickly(black_box, table, **config):
    return distill(black_box, table, **{"stability_runs": 0, "proxy_rows": 0, "synthetic_rows": 2000} | config)


def one_interaction(rows):
    return 3 * rows.x1 + 2 * np.abs(rows.x2) - rows.x3 + 4 * rows.x4 * (rows.x5 > 0.2)


def size_by_comparison(nodes, node_id=0):
    """The size and the common terms of a subtree, by comparing its leaves and ignoring the marks."""
    node = nodes[node_id]
    if leaf := node.get("leaf"):
        prepared = {name: (bounds, leaf["fill"][name]) for name, bounds in leaf["bounds"].items()}
        terms = {repr(({**term, "mean": 0, "node": 0}, prepared.get(term["feature"]))) for term in leaf["terms"]}
        return len(leaf["terms"]), terms
    (left, in_left), (right, in_right) = (size_by_comparison(nodes, node[side]) for side in ("left", "right"))
    return 1 + left + right - len(in_left & in_right), in_left & in_right


@pytest.fixture(scope="module")
def base():
    return quickly(one_interaction, uniform(1000, 5))


def test_what_holds_for_all_rows_is_at_the_root_and_a_split_adds_only_what_differs(base):
    left, right = ([(term["feature"], term["node"]) for term in leaf["terms"]] for leaf in leaves_of(base.tree))
    assert [split["feature"] for split in splits_of(base.tree)] == ["x5"]
    assert left == [("x1", 0), ("x2", 0), ("x2", 0), ("x3", 0)]
    assert right == [*left, ("x4", 2)]
    assert base.tree.measures()["size"] == 6
    assert base.fidelity["holdout"]["r2"] > 0.995


@pytest.mark.parametrize("seed", range(10))
def test_the_size_and_the_other_limits_hold_and_a_nodes_sets_do_not_overlap(seed):
    random = np.random.default_rng(seed)
    kind = ["regression", "binary", "multiclass", "several", "labels"][seed % 5]
    table = awkward_table(random, [500, 12, 150][seed % 3])
    limits = {"max_size": [16, 1, 9, 3][seed % 4], "min_samples_leaf": [10, 1, 40][seed % 3]}
    limits |= {"max_leaves": 3, "max_terms": 4} if seed % 2 == 0 and seed else {}
    reading = {"reading": "values"} if kind == "several" else {}
    tree = quickly(random_black_box(random, kind), table, holdout=0, synthetic_rows=800, **limits, **reading).tree

    document = tree.to_dict()
    assert size_by_comparison(document["nodes"])[0] <= tree.measures()["size"] <= limits["max_size"]
    assert tree.n_leaves <= limits.get("max_leaves", 99)
    assert np.unique(tree.apply(table), return_counts=True)[1].min() >= min(limits["min_samples_leaf"], len(table))
    for leaf in leaves_of(tree):
        assert len(leaf["terms"]) <= limits.get("max_terms", 99)
        for one, other in itertools.combinations(leaf["terms"], 2):
            if (one["node"], one["feature"]) == (other["node"], other["feature"]):
                assert not set(one.get("levels", ())) & set(other.get("levels", ()))
    spelled = table.assign(flag=np.where(table.flag, "true", "false"))
    records = spelled.astype(object).where(table.notna(), None).to_dict("records")
    by_hand = [evaluate(document, record)[2] for record in records]
    np.testing.assert_allclose(tree.predict(table), by_hand, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("change", "cause"), [({"node": 2}, "not above it"), ({"node": 1}, "not the same")])
def test_a_false_mark_is_refused(base, change, cause):
    document = base.tree.to_dict()
    document["nodes"][1]["leaf"]["terms"][0] |= change
    with pytest.raises(TreeFormatError, match=cause):
        Tree(document)


def test_a_kept_shape_has_the_same_splits_and_terms_on_new_rows():
    def curved(rows):
        return np.tanh(2 * rows.x1 * rows.x2) + np.sin(2 * rows.x3) + 0.3 * rows.x4

    first = quickly(curved, uniform(1000, 4), max_size=12)
    fresh, kept = (
        quickly(curved, uniform(1000, 4, seed=1), max_size=12, base=first, keep_shape=keeps) for keeps in (False, True)
    )
    assert splits_of(kept.tree) == splits_of(first.tree) != splits_of(fresh.tree)
    assert 1 - kept.fidelity["holdout"]["r2"] < 1.25 * (1 - fresh.fidelity["holdout"]["r2"])
    assert kept.provenance["fit"]["shape_from"] == first.tree.sha256


def test_a_kept_shape_still_takes_a_change_that_pays_and_survives_a_lost_column(base):
    def retrained(rows):
        return one_interaction(rows.assign(x3=0)) + 3 * (rows.x1 > 0.5)

    result = quickly(retrained, uniform(1000, 5).drop(columns="x3"), base=base.tree, keep_shape=True)
    assert splits_of(result.tree) == splits_of(base.tree)
    assert ("x1", "step") in [(term["feature"], term["basis"]) for term in leaves_of(result.tree)[0]["terms"]]
    assert result.fidelity["holdout"]["r2"] > 0.99


def rate(rows):
    return np.exp(-1 + 2 * rows.x1 - 1.5 * rows.x2)


def test_the_log_link_recovers_a_rate_model():
    result = quickly(rate, uniform(600, 3), link="log")
    (leaf,) = leaves_of(result.tree)
    assert [*leaf["intercept"], *(term["coef"][0] for term in leaf["terms"])] == pytest.approx([-1, 2, -1.5])
    assert (result.tree.to_dict()["format"], result.warnings) == (2, [])
    assert "log(" in result.tree.rules()[0]["formulas"][0]


@pytest.mark.parametrize("settings", [{"max_size": 6}, {"max_leaves": 2}, {"algorithm": "slim", "max_leaves": 2}])
def test_the_log_link_fits_a_rate_with_a_split_and_exports_it(settings):
    import onnxruntime

    table = uniform(800, 3)
    truth = rate(table) * np.exp(table.x2 * (table.x3 > 0))
    model = ModelTreeRegressor(link="log", **settings).fit(table, truth)
    assert model.score(table, truth) > 0.99
    session = onnxruntime.InferenceSession(model.tree_.to_onnx())
    feed = {cell.name: table[[cell.name]].to_numpy() for cell in session.get_inputs()}
    np.testing.assert_allclose(session.run(None, feed)[0], model.tree_.predict(table), rtol=1e-5)
    assert model.explain(table[:1])[0]["surrogate"]["output"] == pytest.approx(model.predict(table[:1]))


def test_without_the_link_negative_rates_are_named_and_intervals_stop_at_zero():
    table = uniform(600, 2)
    result = distill(rate, table, algorithm="slim", max_leaves=1, stability_runs=0, proxy_rows=2000)
    assert 'link = "log"' in " ".join(result.warnings)
    lowest = table[result.tree.predict(table)[:, 0] < 0][:3]
    assert [row["interval"][0][0] for row in result.explain(lowest, calls=0)] == [0, 0, 0]


@pytest.mark.parametrize(
    ("black_box", "config", "cause"),
    [
        (lambda rows: rows.x1, {"link": "log"}, "needs positive outputs"),
        (lambda rows: softmax(rows.to_numpy(), axis=1), {"link": "log"}, "is a classifier"),
        (rate, {"max_size": 9, "algorithm": "slim"}, "max_size is for algorithm 'auto'"),
        (rate, {"keep_shape": True, "base": "production"}, "base must be a Tree"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(black_box, config, cause):
    with pytest.raises(ConfigError, match=cause):
        quickly(black_box, uniform(100, 2), **config)


def test_each_of_many_classes_has_only_its_own_terms():
    result = quickly(lambda rows: softmax(4 * np.maximum(rows.to_numpy(), 0), axis=1), uniform(800, 8), max_size=8)
    coef = pd.DataFrame({term["feature"]: term["coef"] for term in leaves_of(result.tree)[0]["terms"]})
    assert result.fidelity["holdout"]["r2"] > 0.99
    assert coef.to_numpy() == pytest.approx(4 * np.eye(8), abs=0.2)
    assert np.count_nonzero(coef) <= 24
