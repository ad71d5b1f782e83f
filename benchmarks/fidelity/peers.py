"""CART, LightGBM's linear tree and Cubist, each at eight leaves or rules, fitted to the black box's outputs."""

import lightgbm
import numpy as np
import pandas as pd
from cubist import Cubist
from scipy.special import expit, logit
from sklearn.tree import DecisionTreeRegressor

LEAVES, MIN_LEAF = 8, 50
_SMALLEST_PROBABILITY = 1e-4


def score_peers(case):
    """Return each peer's unexplained variance on the test rows. Only CART fits several classes in one tree."""
    table = pd.concat([case.reference, case.test])
    dummies, cut = pd.get_dummies(table, drop_first=True, dtype=float).to_numpy(float), len(case.reference)
    outputs = case.reference_outputs

    cart = DecisionTreeRegressor(max_leaf_nodes=LEAVES, min_samples_leaf=MIN_LEAF, random_state=0)
    guesses = cart.fit(dummies[:cut], outputs).predict(dummies[cut:]).reshape(len(case.test), -1)
    scores = {"CART": case.unexplained(guesses)}
    if outputs.shape[1] <= 2:
        scores["LightGBM"] = _on_better_scale(case, lambda target: _lightgbm(dummies[:cut], target, dummies[cut:]))
        scores["Cubist"] = _on_better_scale(case, lambda target: _cubist(case.reference, target, case.test))
    return scores


def _on_better_scale(case, fit_and_predict):
    target = case.reference_outputs[:, -1]
    if not case.is_classifier:
        return case.unexplained(fit_and_predict(target)[:, None])
    log_odds = logit(np.clip(target, _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY))
    guesses = np.clip(fit_and_predict(target), 0, 1), expit(fit_and_predict(log_odds))
    return min(case.unexplained(np.column_stack([1 - guess, guess])) for guess in guesses)


def _lightgbm(x, target, new):
    settings = {"linear_tree": True, "num_leaves": LEAVES, "min_data_in_leaf": MIN_LEAF, "verbose": -1}
    # Its first tree always has constant leaves, so that one is given no weight.
    rates = lightgbm.reset_parameter(learning_rate=[1e-9, 1.0])
    return lightgbm.train(settings | {"num_threads": 1}, lightgbm.Dataset(x, target), 2, callbacks=[rates]).predict(new)


def _cubist(table, target, new):
    return Cubist(n_rules=LEAVES, random_state=0).fit(_as_objects(table), target).predict(_as_objects(new))


def _as_objects(table):
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), object)).reset_index(drop=True)
