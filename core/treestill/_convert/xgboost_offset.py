"""Whether XGBoost was trained with an offset, which takes the place of base_score and which no file records.

The first trees show where training started. Weights, sampled rows and an older release's estimate of base_score leave
some of the same traces as an offset, so a doubtful case is asked about.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from treestill._base.arrays import Floats
from treestill._base.errors import ConfigError

_COUNTS = ("count:poisson", "reg:tweedie")
RATES = (*_COUNTS, "reg:gamma")
_LOGISTIC = ("binary:logistic", "binary:logitraw", "reg:logistic")
_ROUNDING, _BY_CHANCE = 1e-6, 1e-6
_FIRST_TREES, _TREES_TO_SHOW_NOISE = 12, 5
_NO_STEP, _PLAIN_STEP = 1e-3, 0.05


def had_an_offset(learner: dict[str, Any], forest: dict[str, Any], starts: Floats) -> bool:
    """Raises `ConfigError` if the file does not show. `starts` is base_score, as a margin for each score."""
    objective, start = learner["objective"]["name"], float(starts[0])
    if objective.startswith(("survival:cox", "rank:")):  # Their answers only compare rows, whatever they start from.
        return False
    lean = np.ptp(starts) if objective.startswith("multi:") else np.abs(starts).max()
    if objective.startswith(("multi:", *_LOGISTIC)) and lean <= _ROUNDING:  # The export is the same either way.
        return False
    if objective in (*_COUNTS, *_LOGISTIC) and _counts_whole_rows(learner, forest["trees"][0], start):
        return False
    # Rows that are not whole had weights or an offset. Counts mostly have an exposure, and a rate near 1 hides it.
    weighs_classes = float(learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1)) != 1
    if objective not in _COUNTS and _starts_in_balance(forest, exactly=objective in _LOGISTIC and not weighs_classes):
        return False
    if objective in RATES and _starts_far_off(learner, forest, start):
        return True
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
    elif not _is_estimated(learner, start):
        return False  # Round exposures are whole multiples of a round base_score.
    elif objective["name"] == "count:poisson":
        counts = hessians / np.exp(start + float(objective["poisson_regression_param"]["max_delta_step"]))
    else:  # Tweedie's hessian holds the labels too, and the gradient takes them out.
        power = float(objective["tweedie_regression_param"]["tweedie_variance_power"])
        gradients = -np.array(tree["base_weights"]) * (hessians + 1)  # With the default reg_lambda.
        counts = (hessians + (power - 1) * gradients) / np.exp((2 - power) * start)
        nodes = [at for at in nodes if tree["left_children"][at] > 0]  # A leaf's weight is scaled.
        rounding = 4 * _ROUNDING
    chance = np.prod(np.minimum(2 * rounding * np.abs(counts[nodes]), 1))
    return bool(_is_whole(counts[nodes], rounding) and chance < _BY_CHANCE)


def _is_estimated(learner: dict[str, Any], start: float) -> bool:
    """A base_score of 1, a half and so on is the user's own, or the default of releases before 2.0."""
    return learner["learner_model_param"].get("boost_from_average") == "1" and not _is_whole(np.exp(-start), _ROUNDING)


def _is_whole(numbers: Any, rounding: float) -> bool:
    return np.allclose(numbers, np.round(numbers), rounding, 0)


def _starts_in_balance(forest: dict[str, Any], *, exactly: bool) -> bool:
    """From the labels' own middle, a root's first step is nothing, or no more than the noise of sampling rows."""
    firsts = (_first_step(forest, score) for score in {*forest["tree_info"]})
    return all(abs(step) <= (_NO_STEP if exactly else noise) for step, noise in firsts)


def _starts_far_off(learner: dict[str, Any], forest: dict[str, Any], start: float) -> bool:
    """base_score is the labels' mean or, before release 3.0, one Newton step towards it. Neither explains the step."""
    objective, (step, noise) = learner["objective"], _first_step(forest, 0)
    most = float(objective.get("poisson_regression_param", {}).get("max_delta_step", 0))
    power = 1.0 if objective["name"] == "count:poisson" else 2.0
    power = float(objective.get("tweedie_regression_param", {}).get("tweedie_variance_power", power))
    newton, base = start * np.exp(most), np.exp(start)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = (1 + (2 - power) * newton) / (1 - (power - 1) * newton)
        after_newton = (mean - base) / ((power - 1) * mean + (2 - power) * base) / np.exp(most)
    usual = [0.0, np.clip(after_newton, -most, most) if most else after_newton] if 0 < mean < np.inf else [0.0]
    is_far = all(abs(step - own) > max(2 * noise, _PLAIN_STEP) for own in usual)
    return is_far and _is_estimated(learner, start) and len(forest["trees"]) >= _TREES_TO_SHOW_NOISE


def _first_step(forest: dict[str, Any], score: int) -> tuple[float, float]:
    """Return the first root's step, and how large sampling rows could make one."""
    trees = [tree for tree, own in zip(forest["trees"], forest["tree_info"], strict=True) if own == score]
    steps = np.array([tree["base_weights"][0] for tree in trees[:_FIRST_TREES]])
    noise = 2 * np.sqrt(np.mean(np.diff(steps, 2) ** 2)) if len(steps) >= _TREES_TO_SHOW_NOISE else 0
    return steps[0], max(noise, _NO_STEP * np.abs(trees[0]["base_weights"]).max())
