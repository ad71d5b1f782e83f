"""Black boxes whose true form is known, and what `auto` must make of them."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from treestill import ModelTreeRegressor, distill


def uniform(rows, columns, seed=0):
    values = np.random.default_rng(seed).uniform(-1, 1, (rows, columns))
    return pd.DataFrame(values, columns=[f"x{index + 1}" for index in range(columns)])


def quickly(black_box, table, **config):
    return distill(black_box, table, **{"stability_runs": 0, "synthetic_rows": 6000} | config)


def leaves_of(tree):
    return [node["leaf"] for node in tree.to_dict()["nodes"] if "leaf" in node]


def splits_of(tree):
    return [node["split"] for node in tree.to_dict()["nodes"] if "split" in node]


def slopes_of(leaf):
    assert {term["basis"] for term in leaf["terms"]} == {"linear"}
    slopes = Counter()
    for term in leaf["terms"]:
        slopes[term["feature"]] += term["coef"][0]
    return dict(slopes)


@pytest.mark.parametrize("columns", [3, 25])
def test_a_linear_model_gives_one_leaf_with_its_coefficients(columns):
    table, slopes = uniform(1000, columns + 1), np.geomspace(0.001, 10, columns)
    result = quickly(lambda rows: (rows.to_numpy()[:, :columns] @ slopes + 7).astype(np.float32), table)
    (leaf,) = leaves_of(result.tree)
    assert slopes_of(leaf) == pytest.approx(dict(zip(table, slopes, strict=False)), abs=1e-6)
    assert leaf["intercept"] == pytest.approx([7])


def test_a_logistic_model_gives_one_leaf_with_its_coefficients():
    table = uniform(1000, 2).assign(home=np.resize(["own", "rent", "own"], 1000))

    def black_box(rows):
        default = expit(-1 + 14 * rows.x1 - 0.5 * rows.x2 + 0.8 * (rows.home == "rent"))
        return np.column_stack([1 - default, default])

    (leaf,) = leaves_of(quickly(black_box, table).tree)
    assert [term["coef"][0] for term in leaf["terms"]] == pytest.approx([14, -0.5, 0.8])
    assert leaf["terms"][2]["levels"] == ["rent"]


def test_a_softmax_model_gives_one_exact_leaf():
    weights = np.array([[2, -1, -1], [0, 3, -3], [0.5, 0, -0.5]])
    result = quickly(lambda rows: softmax(rows.to_numpy() @ weights, axis=1), uniform(800, 3))
    (leaf,) = leaves_of(result.tree)
    assert np.array([term["coef"] for term in leaf["terms"]]) == pytest.approx(weights, abs=1e-6)


def test_columns_that_are_collinear_in_the_table_get_their_true_coefficients():
    table = uniform(600, 2).assign(twin=lambda rows: 2 * rows.x1)
    (leaf,) = leaves_of(quickly(lambda rows: 3 * rows.twin + rows.x2, table).tree)
    assert slopes_of(leaf) == pytest.approx({"x2": 1, "twin": 3})


@pytest.mark.parametrize(("seed", "config"), [(0, {}), (1, {}), (2, {"max_leaves": 8}), (3, {"synthetic_rows": 0})])
def test_the_categorical_scenario_gives_its_four_regions(seed, config):
    table = uniform(1500, 2, seed).assign(x3=np.random.default_rng(seed + 9).integers(2, size=1500))
    middle = table.x1.mean()

    def black_box(rows):
        return rows.x1 - 8 * rows.x2 + 16 * rows.x2 * (rows.x3 == 0) + 8 * rows.x2 * (rows.x1 > middle)

    tree = quickly(black_box, table, **config).tree
    regions = pd.crosstab(tree.apply(table), [table.x3, table.x1 > middle]).to_numpy()
    assert regions.shape == (4, 4)
    assert regions.max(axis=1).sum() >= 0.995 * len(table)
    assert sorted(round(slopes_of(leaf).get("x2", 0)) for leaf in leaves_of(tree)) == [-8, 0, 8, 16]


def test_curvature_costs_terms_and_no_split_and_knots_land_on_the_true_ones():
    result = quickly(lambda rows: 2 * rows.x1 + 5 * np.maximum(rows.x2 - 0.3, 0) + (rows.x3 > -0.25), uniform(3000, 4))
    (leaf,) = leaves_of(result.tree)
    found = [(term["feature"], term["basis"], term.get("knot"), *term["coef"]) for term in leaf["terms"]]
    assert found == [
        ("x1", "linear", None, pytest.approx(2)),
        ("x2", "above", pytest.approx(0.3, abs=1e-4), pytest.approx(5, abs=1e-3)),
        ("x3", "step", -0.25, pytest.approx(1)),
    ]


def test_levels_with_one_effect_share_a_term_and_a_gap_gets_its_own():
    random = np.random.default_rng(0)
    table = uniform(2000, 2).assign(region=random.choice(list("abcdefgh"), 2000))
    table.loc[random.random(2000) < 0.1, "x2"] = np.nan
    result = quickly(lambda rows: np.abs(rows.x1) + 2 * rows.region.isin(list("bdg")) + 3 * rows.x2.isna(), table)
    (leaf,) = leaves_of(result.tree)
    assert [term["levels"] for term in leaf["terms"] if term["basis"] == "in"] == [list("bdg")]
    assert [term["basis"] for term in leaf["terms"] if term["feature"] == "x2"] == ["missing"]
    assert result.fidelity["holdout"]["r2"] > 0.9999


def test_a_feature_that_only_moves_in_step_with_the_true_one_is_not_split_on():
    table = uniform(2000, 2)
    table.insert(0, "shadow", np.exp(table.x1))
    result = quickly(lambda rows: np.where(rows.x1 > 0.2, 5 + rows.x2, -rows.x2), table)
    assert [split["feature"] for split in splits_of(result.tree)] == ["x1"]
    assert result.provenance["fit"] == {"stand_ins": ["shadow"]}


def test_a_leaf_where_the_classifier_is_certain_has_no_terms():
    def black_box(rows):
        default = np.where(rows.x1 > 0, expit(3 * rows.x2 * rows.x3), 0.0)
        return np.column_stack([1 - default, default])

    table = uniform(2000, 3)
    tree = quickly(black_box, table).tree
    certain = tree.explain(table[table.x1 < -0.5][:50])
    assert max(explanation["surrogate"]["output"][1] for explanation in certain) < 0.01
    effects = [abs(part["effect"][0]) for row in certain for part in row["contributions"] if part["feature"] == "x1"]
    assert min(effects) > 1


@pytest.mark.parametrize("algorithm", ["auto", "slim"])
def test_outputs_count_alike_whatever_their_units(algorithm):
    def black_box(rows):
        return np.column_stack([1e6 * (rows.x1 + 0.1 * rows.x1**2), 1e-3 * np.where(rows.x2 > 0, rows.x3, -rows.x3)])

    result = quickly(black_box, uniform(1500, 3), reading="values", algorithm=algorithm, max_leaves=2)
    assert result.fidelity["holdout"]["r2"] > 0.99


def test_noise_alone_is_not_fitted():
    random = np.random.default_rng(0)
    table = uniform(2000, 5)
    tree = ModelTreeRegressor(algorithm="auto").fit(table, 2 * table.x1 + random.normal(size=2000)).tree_
    assert tree.n_leaves == 1
    assert tree.measures()["terms"] <= 4
