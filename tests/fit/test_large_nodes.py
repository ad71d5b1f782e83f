"""The shortcuts for large nodes must not change the tree."""

import numpy as np
import pytest

from treestill import ModelTreeRegressor
from treestill._fit.growth import threads
from treestill._fit.published import slim


def fitted(offset=0.0):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (100_000, 3))
    y = x[:, 0] * x[:, 1] + (x[:, 2] > 0.1) * (2 + offset) + random.normal(0, 0.1, len(x))
    return ModelTreeRegressor("slim", max_depth=2, gamma=0).fit(x, y).tree_, x[:1000]


@pytest.mark.parametrize("offset", [0.0, 1e7])
def test_sums_give_the_tree_that_rows_do_even_where_they_would_cancel(monkeypatch, offset):
    streamed, x = fitted(offset)
    monkeypatch.setattr(slim, "MOST_ROWS_UNSAMPLED", np.inf)
    held, _ = fitted(offset)
    assert (streamed.apply(x) == held.apply(x)).all()
    np.testing.assert_allclose(streamed.predict(x), held.predict(x), rtol=1e-9, atol=1e-9)


def test_one_core_and_two_give_the_same_tree(monkeypatch):
    trees = []
    for cores in (1, 2):
        monkeypatch.setattr(threads, "_cores", lambda cores=cores: cores)
        trees.append(fitted()[0])
    assert trees[0].sha256 == trees[1].sha256
