"""Whether XGBoost was trained with an offset, which takes the place of base_score and which no file records.

The first trees can show that training did start from base_score. Nothing shows that it did not: weights, sampled rows
and an older release's estimate of base_score leave the same traces as an offset.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from treestill._base.errors import ConfigError

RATES = ("count:poisson", "reg:gamma", "reg:tweedie")
_LOGISTIC = ("binary:logistic", "binary:logitraw", "reg:logistic")
_ROUNDING, _BY_CHANCE = 1e-6, 1e-6
_FIRST_TREES, _NO_STEP = 12, 1e-3


def require_no_offset(learner: dict[str, Any], forest: dict[str, Any], start: float) -> None:
    """Ask, unless the file shows that there was none. `start` is base_score as a margin."""
    if (objective := learner["objective"]["name"]) in (*RATES, *_LOGISTIC):
        is_shown = _counts_whole_rows(learner, forest["trees"][0], start)
    else:  # Cox's answers and a ranking's only compare rows, whatever they start from.
        is_shown = objective.startswith(("survival:cox", "rank:")) or _starts_in_balance(forest)
    if not is_shown:
        raise ConfigError(
            "This XGBoost model's file does not show whether it was trained with an offset (base_margin), which "
            "changes every answer. Say whether it was, with --offset or --no-offset, or pass offset to convert.",
            "needs_hint",
        )


def _counts_whole_rows(learner: dict[str, Any], tree: dict[str, Any], start: float) -> bool:
    """Rows that all start from one margin add the same to a node's hessian, so each node holds a whole number."""
    objective, hessians = learner["objective"], np.array(tree["sum_hessian"])
    nodes, rounding = [0, *(at for at in tree["left_children"] if at > 0)], _ROUNDING
    if objective["name"] in _LOGISTIC:
        counts, rounding = hessians / (expit(start) * expit(-start)), _ROUNDING * max(1, 0.1 / expit(-start))
    elif learner["learner_model_param"].get("boost_from_average") != "1" or _is_whole(np.exp(-start), _ROUNDING):
        return False  # Round exposures are whole multiples of a round base_score.
    elif objective["name"] == "count:poisson":
        counts = hessians / np.exp(start + float(objective["poisson_regression_param"]["max_delta_step"]))
    elif objective["name"] == "reg:tweedie":  # Its hessian holds the labels too, and the gradient takes them out.
        power = float(objective["tweedie_regression_param"]["tweedie_variance_power"])
        gradients = -np.array(tree["base_weights"]) * (hessians + 1)  # With the default reg_lambda.
        counts = (hessians + (power - 1) * gradients) / np.exp((2 - power) * start)
        nodes = [at for at in nodes if tree["left_children"][at] > 0]  # A leaf's weight is scaled.
        rounding = 4 * _ROUNDING
    else:
        return False  # Gamma's hessian and gradient add up to the count from any margin.
    chance = np.prod(np.minimum(2 * rounding * np.abs(counts[nodes]), 1))
    return bool(_is_whole(counts[nodes], rounding) and chance < _BY_CHANCE)


def _is_whole(numbers: Any, rounding: float) -> bool:
    return np.allclose(numbers, np.round(numbers), rounding, 0)


def _starts_in_balance(forest: dict[str, Any]) -> bool:
    """From the labels' own middle, a root's first step is nothing, or no more than the noise of sampling rows."""
    for score in {*forest["tree_info"]}:
        trees = [tree for tree, own in zip(forest["trees"], forest["tree_info"], strict=True) if own == score]
        steps = np.array([tree["base_weights"][0] for tree in trees[:_FIRST_TREES]])
        noise = 2 * np.sqrt(np.mean(np.diff(steps, 2) ** 2)) if len(steps) > 4 else 0
        if abs(steps[0]) > max(noise, _NO_STEP * np.abs(trees[0]["base_weights"]).max()):
            return False
    return True
