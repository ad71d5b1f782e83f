"""Tables that trip numerical code: odd units, redundant columns, gaps and outliers."""

import numpy as np
import pandas as pd
import pytest

from tests.support import evaluate_tree
from treestill import ModelTreeClassifier, ModelTreeRegressor

pytestmark = pytest.mark.parametrize("algorithm", ["slim", "auto"])


def sample(seed=0, rows=800):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.uniform(-1, 1, (rows, 3)), columns=["a", "b", "c"])
    table["kind"] = random.choice(["p", "q", "r"], rows)
    y = 3 * table.a * (table.b > 0.2) + table.c * (table.kind == "q") + random.normal(0, 0.05, rows)
    return table, y.to_numpy()


def fit(algorithm, table, y):
    return ModelTreeRegressor(algorithm, max_leaves=4, gamma=0).fit(table, y)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_do_not_change_the_partition(algorithm, scale):
    table, y = sample()
    scaled = table.assign(a=table.a * scale, b=table.b / scale)
    plain, other = fit(algorithm, table, y), fit(algorithm, scaled, y * scale)
    assert plain.apply(table).tolist() == other.apply(scaled).tolist()
    np.testing.assert_allclose(other.predict(scaled) / scale, plain.predict(table), atol=0.01)


def test_a_large_offset_costs_no_fidelity(algorithm):
    table, y = sample()
    shifted = table.assign(a=table.a + 1e9)
    assert fit(algorithm, shifted, y).score(shifted, y) > 0.99


def test_constant_empty_and_collinear_columns_do_no_harm(algorithm):
    table, y = sample()
    padded = table.assign(one=1.0, empty=np.nan, twin=table.a, both=table.a + table.c, same="x")
    model = fit(algorithm, padded, y)
    terms = [term for node in model.tree_.to_dict()["nodes"] for term in node.get("leaf", {}).get("terms", ())]
    assert model.score(padded, y) > 0.99
    assert not {"one", "empty", "same"} & {term["feature"] for term in terms}
    assert max(abs(term["coef"][0]) for term in terms) < 10


@pytest.mark.parametrize("rows", [1, 2, 800])
def test_a_constant_target_gives_one_leaf_without_terms(algorithm, rows):
    table, _ = sample(rows=rows)
    (node,) = fit(algorithm, table, np.full(rows, 0.1)).tree_.to_dict()["nodes"]
    assert (node["leaf"]["intercept"], node["leaf"]["terms"]) == ([0.1], [])


def test_missing_values_go_where_they_fit(algorithm):
    table, y = sample()
    table.loc[(table.b > 0.2) & (np.arange(len(y)) % 3 == 0), "b"] = np.nan
    assert fit(algorithm, table, y).score(table, y) > 0.99


def test_what_was_never_seen_takes_the_larger_side(algorithm):
    nodes = fit(algorithm, *sample()).tree_.to_dict()["nodes"]
    for node in (node for node in nodes if "split" in node):
        larger = max(("left", "right"), key=lambda side: nodes[node[side]]["n"])
        assert node["split"]["missing"] == node["split"].get("unseen", larger) == larger


def test_an_outlier_cannot_send_a_leaf_far_off(algorithm):
    table, y = sample()
    assert np.abs(fit(algorithm, table, y).predict(table.assign(a=1e12, c=-1e12))).max() < 1.5 * np.abs(y).max()


def test_classes_named_0_and_1_stay_numbers(algorithm):
    table, y = sample()
    model = ModelTreeClassifier(algorithm, max_leaves=4).fit(table, (y > 0.3).astype(int))
    assert model.tree_.classes == [0, 1]
    assert model.score(table, (y > 0.3).astype(int)) > 0.9


def test_counts_and_means_are_those_of_the_fitting_rows(algorithm):
    table, y = sample()
    table.loc[::7, ["a", "kind"]] = None
    document = fit(algorithm, table, y).tree_.to_dict()
    scores = {node["id"]: [] for node in document["nodes"]}
    for row in table.to_dict("records"):
        for node in evaluate_tree.path(document, row):
            scores[node["id"]] += evaluate_tree.evaluate(document, row)[1]
    for node in document["nodes"]:
        assert node["n"] == len(scores[node["id"]]) >= 50
        assert node["mean_score"] == pytest.approx([np.mean(scores[node["id"]])], abs=1e-12)
