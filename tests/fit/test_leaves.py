"""Each leaf model, alone in a one-leaf tree, against an independent fit."""

import numpy as np
import pytest
from scipy.interpolate import make_lsq_spline
from sklearn.linear_model import Ridge, lasso_path

from tests.fit.mixed_rows import nodes_of
from treestill import ModelTreeRegressor

ROWS = 600
_random = np.random.default_rng(0)
X = _random.uniform(-1, 1, (ROWS, 8)) + _random.uniform(-0.3, 0.3, (ROWS, 1))
NOISE = _random.normal(size=ROWS)
Y = X[:, :4] @ [3, -2, 1, 0.5] + NOISE / 2


def one_leaf(leaf, x, y, **settings):
    return ModelTreeRegressor("slim", leaf=leaf, max_depth=0, **settings).fit(x, y)


def terms_of(model):
    return [(term["feature"], term["basis"]) for term in nodes_of(model)[0]["leaf"]["terms"]]


def standardise(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def bic(y, fitted, df):
    return ROWS * np.log(((y - fitted) ** 2).mean()) + df * np.log(ROWS)


def lasso_by_bic(x, y, most):
    x = standardise(x)
    path = lasso_path(x, y - y.mean(), eps=1e-4, alphas=100, tol=1e-12, max_iter=100_000)[1].T
    allowed = [coef for coef in path if np.count_nonzero(coef) <= most]
    return y.mean() + x @ min(allowed, key=lambda coef: bic(y, y.mean() + x @ coef, np.count_nonzero(coef)))


@pytest.mark.parametrize("max_df", [None, 3, 1])
def test_lasso_is_the_least_bic_on_the_path(max_df):
    model = one_leaf("lasso", X, Y, max_df=max_df)
    assert model.predict(X) == pytest.approx(lasso_by_bic(X, Y, max_df or 8), abs=1e-5)
    assert model.measures_["effective_df"] == 1 + len(terms_of(model))


def test_lasso_finds_the_last_of_more_features_than_rows():
    x = np.random.default_rng(1).normal(size=(60, 150))
    model = one_leaf("lasso", x, 3 * x[:, -1] + NOISE[:60] / 2)
    assert ("x149", "linear") in terms_of(model)
    assert len(terms_of(model)) < 10


def test_polynomial_is_the_lasso_on_features_and_squares():
    x = np.column_stack([X[:, :3], np.arange(ROWS) % 3])
    y = x[:, 0] + 2 * x[:, 1] ** 2 + x[:, 3] ** 2 + NOISE / 2
    expected = lasso_by_bic(np.hstack([x, x[:, :3] ** 2]), y, 7)
    assert one_leaf("polynomial", x, y).predict(x) == pytest.approx(expected, abs=1e-5)


def test_polynomial_finds_a_curve_far_from_zero_within_its_cap():
    years, y = 2000 + 10 * X[:, :2], X[:, 0] ** 2
    assert one_leaf("polynomial", years, y).score(years, y) > 0.9999
    assert len(terms_of(one_leaf("polynomial", years, y, max_terms=1))) <= 1


def test_ridge_is_the_least_bic():
    x, y = standardise(X), Y + 4 * NOISE
    squares = np.linalg.svd(x, compute_uv=False) ** 2
    fits = [(Ridge(size).fit(x, y).predict(x), (squares / (squares + size)).sum()) for size in np.logspace(0, 4, 200)]
    fitted, df = min(fits, key=lambda entry: bic(y, *entry))
    model = one_leaf("ridge", X, y)
    assert model.predict(X) == pytest.approx(fitted, abs=0.1)
    assert model.measures_["effective_df"] == pytest.approx(1 + df, abs=0.15)
    assert df < 7.5


def test_spline_is_the_least_squares_b_spline():
    x = np.sort(X[:, 0])
    y = np.sin(4 * x) + NOISE / 5
    knots = np.r_[x[0], np.quantile(x, np.arange(16) / 15), x[-1]]
    model = one_leaf("spline", x[:, None], y)
    assert model.predict(x[:, None]) == pytest.approx(make_lsq_spline(x, y, knots, k=1)(x), abs=1e-8)
    assert model.measures_["effective_df"] == 16


def test_a_small_leaf_gets_a_spline_that_generalises():
    y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + NOISE / 10
    assert one_leaf("spline", X[:60, :4], y[:60]).score(X[60:, :4], y[60:]) > 0.85


def test_gam_bends_only_where_the_data_does():
    truth = np.sin(3 * X[:, 0]) + X[:, 1]
    y = truth + NOISE / 3
    gam, spline = one_leaf("gam", X, y), one_leaf("spline", X, y)
    assert 1 - gam.score(X, truth) < (1 - spline.score(X, truth)) / 3
    assert ("x0", "above") in terms_of(gam)
    assert gam.measures_["effective_df"] < 22
    assert {basis for _, basis in terms_of(one_leaf("gam", X, X[:, 0] - X[:, 1]))} == {"linear"}


def test_gam_smooths_more_under_more_noise():
    x = X[:, :1]
    df = [one_leaf("gam", x, np.sin(3 * x[:, 0]) + size * NOISE).measures_["effective_df"] for size in (0.01, 0.5, 2)]
    assert df[0] > df[1] + 1 > df[2] + 2


def test_a_capped_leaf_leaves_the_rest_to_splits():
    x = np.column_stack([X[:, 0], X[:, 1] > 0])
    y = 5 * x[:, 0] + 2 * x[:, 1]
    assert ModelTreeRegressor("slim", max_terms=1).fit(x, y).predict(x) == pytest.approx(y)
