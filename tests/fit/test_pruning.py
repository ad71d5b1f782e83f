"""CART against scikit-learn's tree, and cost-complexity pruning."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.fit.mixed_rows import TASKS, fit, mixed_frame, nodes_of, outputs_for
from treestill import ModelTreeClassifier, ModelTreeRegressor, rand_index
from treestill._base.config import Config
from treestill._fit.growth.sample import Sample
from treestill._fit.published.catalogue import grow_published
from treestill._fit.published.pruning import price_limits
from treestill._tables.schema import Schema, describe_features

_random = np.random.default_rng(0)
X = _random.uniform(-1, 1, (3000, 3)).astype(np.float32).astype(float)
NOISE = _random.normal(size=3000)
Y = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2] + NOISE / 3


@pytest.mark.parametrize("max_leaves", [None, 9])
def test_cart_is_scikit_learns_regression_tree(max_leaves):
    ours = ModelTreeRegressor("cart", max_leaves=max_leaves).fit(X, Y)
    theirs = DecisionTreeRegressor(max_depth=6, min_samples_leaf=50, max_leaf_nodes=max_leaves).fit(X, Y)
    assert rand_index(ours.apply(X), theirs.apply(X)) == 1
    assert ours.predict(X) == pytest.approx(theirs.predict(X))


def test_cart_is_scikit_learns_gini_tree():
    labels = np.digitize(Y, [-0.5, 0.5])
    theirs = DecisionTreeClassifier(max_depth=3, min_samples_leaf=50).fit(X, labels)
    ours = ModelTreeClassifier("cart", max_depth=3).fit(X, labels)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X))


def test_the_weakest_links_are_scikit_learns():
    config = Config(algorithm="cart").resolved()
    schema = Schema(describe_features(dict(zip("abc", X.T, strict=True)))[0], "regression", None, ["y"])
    limits = price_limits(grow_published(Sample.create(schema, X, Y[:, None], config), config, lambda share: None))
    for node in reversed(limits):  # a node goes with its parent, if not before
        limits[node] = min(limits[node], limits.get(node.parent, np.inf))
    path = DecisionTreeRegressor(max_depth=6, min_samples_leaf=50).cost_complexity_pruning_path(X, Y)
    assert np.unique(list(limits.values())) / len(X) == pytest.approx(path.ccp_alphas[1:])


@pytest.mark.parametrize("algorithm", ["slim", "guide"])
def test_pruning_finds_the_true_size_whatever_gamma_is(algorithm):
    model = ModelTreeRegressor(algorithm, pruning="cost_complexity", gamma=5.0)
    assert model.fit(X, X[:, 0] + NOISE).tree_.n_leaves == 1
    assert model.fit(X, 3 * X[:, 0] * np.sign(X[:, 1]) + NOISE / 3).tree_.n_leaves == 2
    assert nodes_of(model)[1]["evidence"]["stop"] == "cost_complexity"


@pytest.mark.parametrize("task", TASKS)
def test_pruning_keeps_to_the_limits_on_every_task(task):
    frame = mixed_frame(900)
    tree = fit(frame, task, outputs_for(frame, task), algorithm="guide", pruning="cost_complexity", max_leaves=3)
    assert 2 <= tree.n_leaves <= 3
