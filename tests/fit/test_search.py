"""The Gram-sum search finds the split that refitting every candidate would."""

import itertools

import numpy as np
import pandas as pd
import pytest

from treestill import ModelTreeRegressor, rand_index
from treestill._fit.growth import screening
from treestill._fit.growth.decimals import threshold_between

LEAST = 15


def sse(design, y):
    return ((y - design @ np.linalg.lstsq(design, y)[0]) ** 2).sum()


def partitions(values):
    missing = values.isna().to_numpy()
    if values.dtype.kind == "f":
        sides = [(values <= cut).to_numpy() for cut in values.dropna().unique()]
    else:
        levels = values.dropna().unique()
        subsets = (some for count in range(len(levels)) for some in itertools.combinations(levels, count + 1))
        sides = [values.isin(subset).to_numpy() for subset in subsets]
    return [left for side in sides for left in (side, side | missing) if LEAST <= left.sum() <= len(left) - LEAST]


@pytest.mark.parametrize("leaf", ["constant", "linear"])
@pytest.mark.parametrize("seed", range(12))
def test_the_first_split_is_the_best_of_all(seed, leaf):
    random, rows = np.random.default_rng(seed), 120
    table = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "gappy"])
    table["tied"], table["level"] = random.integers(0, 4, rows).astype(float), random.choice(list("pqrst"), rows)
    driver = pd.factorize(table["level"])[0] % 2 if seed % 3 == 0 else table.iloc[:, seed % 4] > 0.4
    y = (table["a"] + table["b"] * driver + driver + random.normal(0, 0.5, rows)).to_numpy()
    table.loc[random.random(rows) < 0.15, ["gappy", "level"]] = None
    design = np.column_stack([np.ones(rows), table[["a", "b"]]])[:, : 1 if leaf == "constant" else None]

    def error(left):
        return sse(design[left], y[left]) + sse(design[~left], y[~left])

    settings = {"leaf": leaf, "leaf_features": ["a", "b"], "max_depth": 1, "min_samples_leaf": LEAST, "gamma": 0}
    model = ModelTreeRegressor("slim", **settings).fit(table, y)
    best = min(error(left) for name in table for left in partitions(table[name]))
    assert ((model.predict(table) - y) ** 2).sum() == pytest.approx(best, rel=1e-9)
    assert model.tree_.to_dict()["nodes"][0]["evidence"]["gain"] == pytest.approx(sse(design, y) - best, rel=1e-7)


def test_many_levels_are_ordered_by_their_slopes():
    random = np.random.default_rng(0)
    codes, x, rising = random.integers(0, 40, 4000), random.normal(size=4000), random.random(40) < 0.5
    table, y = pd.DataFrame({"x": x, "shop": [f"s{code}" for code in codes]}), np.where(rising[codes], x, -x)
    model = ModelTreeRegressor("slim", max_depth=1, leaf_features=["x"]).fit(table, y)
    assert rand_index(model.apply(table), rising[codes]) == 1


def test_a_leaf_budget_goes_to_the_largest_gain():
    x = np.random.default_rng(0).random((2000, 3))
    y = np.where(x[:, 0] > 0.5, 100 + 5.0 * (x[:, 2] > 0.5), 1.0 * (x[:, 1] > 0.5))
    tree = ModelTreeRegressor("slim", leaf="constant", max_leaves=3, gamma=0).fit(x, y).tree_
    assert tree.measures()["split_features"] == ["x0", "x2"]


@pytest.mark.parametrize("seed", range(3))
def test_screening_features_loses_almost_no_fidelity(seed, monkeypatch):
    x = np.random.default_rng(seed).uniform(-1, 1, (8000, 12))
    y = 2 * x[:, 0] * x[:, 1] + np.sin(3 * x[:, 2]) + (x[:, 3] > 0.3) * x[:, 4] + x[:, 5] ** 2

    def unexplained(work):
        monkeypatch.setattr(screening, "_FULL_SEARCH_WORK", work)
        monkeypatch.setattr(screening, "_SAMPLED_ROWS", 1500)
        return 1 - ModelTreeRegressor("slim", max_depth=4).fit(x, y).score(x, y)

    assert unexplained(0) <= 1.05 * unexplained(np.inf)


@pytest.mark.parametrize("seed", range(10))
def test_a_threshold_parts_its_neighbours_in_every_spelling(seed):
    random = np.random.default_rng(seed)
    for _ in range(200):
        low = np.float32(random.normal() * 10.0 ** random.integers(-12, 12))
        high = max(np.float32(low + abs(low) * 10.0 ** random.uniform(-8, 1)), np.nextafter(low, np.float32(np.inf)))
        threshold = threshold_between(float(low), float(high))
        assert max(float(low), float(str(low))) <= threshold < min(float(high), float(str(high)))


@pytest.mark.parametrize(
    ("low", "high", "short"), [(41, 42, 41), (0.4871, 0.5122, 0.5), (-3.2, 7.1, 0), (1234, 1390, 1300)]
)
def test_a_threshold_is_short(low, high, short):
    assert threshold_between(low, high) == short
