"""The log link under the algorithms that do not fit the outputs themselves."""

import numpy as np
import pandas as pd
import pytest

from treestill import distill

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 2)), columns=["a", "b"])


def cost(table):
    return np.maximum(table.a + np.abs(table.b) - 0.5, 0).to_numpy()


def predictions(**config):
    return distill(cost, TABLE, stability_runs=0, proxy_rows=0, synthetic_rows=0, **config).tree.predict(TABLE).ravel()


def test_constant_leaves_are_the_same_means_on_either_link():
    assert predictions(algorithm="cart", link="log") == pytest.approx(predictions(algorithm="cart"), abs=0.01)


def test_no_multiple_of_a_linear_leaf_is_closer_to_the_outputs():
    fitted = predictions(algorithm="slim", link="log", holdout=0)
    assert fitted @ cost(TABLE) == pytest.approx(fitted @ fitted, rel=1e-3)  # A leaf of zeros stays above 0.
