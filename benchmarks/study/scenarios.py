"""The study's data-generating processes and black boxes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

_NOISE = 0.1


@dataclass(frozen=True)
class Scenario:
    """`uniform` features on (−1, 1), then `binary` ones coded 0/1. `terms(x, train)` is the linear black box's."""

    uniform: int
    binary: int
    truth: Callable
    terms: Callable | None = None
    boosting: tuple | None = None  # depth, eta, alpha, gamma, rounds, interaction constraints

    def features(self, rows, random):
        return np.hstack([random.uniform(-1, 1, (rows, self.uniform)), random.integers(0, 2, (rows, self.binary))])


@dataclass(frozen=True)
class Run:
    """One sample, with the black box's predictions as `train` and `test`."""

    x_train: np.ndarray
    x_test: np.ndarray
    train: np.ndarray
    test: np.ndarray


def _tensor_interaction(x, train):
    """Products of two centred natural cubic spline bases, which stand in for mgcv's ti(x1, x2)."""
    bases = []
    for column in (0, 1):
        spline = CubicSpline(np.quantile(train[:, column], np.linspace(0, 1, 5)), np.eye(5)[:, 1:], bc_type="natural")
        bases.append(spline(x[:, column]) - spline(train[:, column]).mean(axis=0))
    return [one * other for one in bases[0].T for other in bases[1].T]


def _smooth(x1, x2, x3, *_):
    return x1 + 4 * x2 + 3 * x2 * x3


def _categorical(x1, x2, x3):
    return x1 - 8 * x2 + 16 * x2 * (x3 == 0) + 8 * x2 * (x1 > x1.mean())


def _mixed(x1, x2, x3, x4):
    return 4 * x2 + 2 * x4 + 4 * x1 * x2 + 8 * x2 * (x3 == 0) + 8 * x1 * x2 * (x4 == 1)


def _non_linear(x1, x2, x3, x4, x5, x6):
    return x1 + 2 * x2**2 + x3 * np.log(np.abs(x3)) + x4 * x5 + x1 * x4 * (x6 == 0)


def _smooth_terms(x, train):
    return [x[:, 0], x[:, 1], x[:, 1] * x[:, 2]]


def _categorical_terms(x, train):
    return _smooth_terms(x, train) + _tensor_interaction(x, train)


def _mixed_terms(x, train):
    x1, x2, x3, x4 = x.T
    return [x2, x4, x1 * x2, x2 * x3, x1 * x2 * x4]


SCENARIOS = {
    "smooth": Scenario(3, 0, _smooth, _smooth_terms, (5, 0.5, 1, 2, 400, "[[1,2]]")),
    "categorical": Scenario(2, 1, _categorical, _categorical_terms, (3, 0.5, 0.5, 1, 350, "[[0,1],[1,2]]")),
    "mixed": Scenario(2, 2, _mixed, _mixed_terms, (5, 0.5, 2, 3.5, 500, "[[0,1],[1,2],[0,1,3]]")),
    "non-linear": Scenario(5, 1, _non_linear, boosting=(4, 0.825, 0.75, 1, 700, "[[3,4],[0,3,5]]")),
    "noise": Scenario(10, 0, _smooth, _smooth_terms),
}


def simulate(name, black_box, seed, train_rows=1000):
    """Draw a sample and label it by "lm", "GAM" or "XGBoost"; "y" leaves the noisy outcome itself."""
    scenario, random = SCENARIOS[name], np.random.default_rng(seed)
    x = scenario.features(train_rows * 3 // 2, random)
    truth = scenario.truth(*x.T)
    y = truth + random.normal(0, _NOISE * truth.std(), len(x))
    if black_box == "XGBoost":
        y = _boost(x, y[:train_rows], *scenario.boosting)
    elif black_box != "y":
        design = np.column_stack([np.ones(len(x)), *scenario.terms(x, x[:train_rows])])
        y = design @ np.linalg.lstsq(design[:train_rows], y[:train_rows])[0]
    return Run(x[:train_rows], x[train_rows:], y[:train_rows], y[train_rows:])


def _boost(x, y, depth, eta, alpha, gamma, rounds, constraints):
    import xgboost  # only here, so that the tests can use the other black boxes without it

    settings = {"max_depth": depth, "eta": eta, "alpha": alpha, "gamma": gamma, "interaction_constraints": constraints}
    settings |= {"tree_method": "exact", "base_score": 0.5, "nthread": 1}
    model = xgboost.train(settings, xgboost.DMatrix(x[: len(y)], y, nthread=1), rounds)
    return model.predict(xgboost.DMatrix(x, nthread=1)).astype(np.float64)
