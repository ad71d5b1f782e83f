"""Reads an XGBoost model from its own JSON."""

import json
from collections.abc import Callable
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from treestill._base.arrays import Floats
from treestill._base.errors import ConfigError
from treestill._base.wording import quoted
from treestill._convert.ensemble import Ensemble, Leaf, Link, Split
from treestill._convert.originals import unconvertible

_RATES = ("count:poisson", "reg:gamma", "reg:tweedie")
_LINKS: dict[str, Link] = {
    **dict.fromkeys([*_RATES, "survival:cox", "survival:aft"], "Exp"),
    **dict.fromkeys(["binary:logistic", "reg:logistic"], "Sigmoid"),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], "Softmax"),
}
_FIRST_ROUNDS, _LEAST_STEP, _LARGE_STEP = 12, 0.02, 0.2
_DOUBTFUL, _CERTAIN = 2, 4  # The first step, in units of the steps' roughness.
_SAY_WHETHER = (
    "This XGBoost model may have been trained with an offset (base_margin), which changes every answer. Say "
    "whether it was: run 'treestill convert' with --offset or --no-offset, or pass offset to convert."
)


def read_xgboost(model: Any, offset: bool | None, cells_of: Callable[[list[str]], pd.DataFrame]) -> Ensemble:
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(model.read_bytes())) if isinstance(model, Path) else model
    booster = booster if isinstance(booster, xgboost.Booster) else model.get_booster()
    notes, rounds = [], booster.num_boosted_rounds()
    if (best := booster.attr("best_iteration")) and int(best) + 1 < rounds:
        if isinstance(model, xgboost.XGBModel) or (isinstance(model, Path) and b"scikit_learn" in model.read_bytes()):
            rounds = int(best) + 1
        else:
            notes.append(
                f"All {rounds} rounds were converted, as Booster.predict uses them all. If production stops at the "
                "best, load it into an XGBRegressor or XGBClassifier, and convert that."
            )
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, grown = learner["objective"]["name"], learner["gradient_booster"]
    if objective == "binary:hinge" or grown["name"] == "gblinear":
        raise unconvertible(f"XGBoost's {objective if objective == 'binary:hinge' else 'gblinear'}")
    forest = grown.get("gbtree", grown)["model"]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in forest["trees"]):
        raise unconvertible("XGBoost's multi_output_tree")
    weights = grown.get("weight_drop") or forest.get("weight_drop") or [1.0] * len(forest["trees"])
    width, scores, marker = booster.num_features(), max(forest["tree_info"]) + 1, getattr(model, "missing", np.nan)
    if offset is None:
        offset = objective in _RATES and _had_an_offset(forest, learner["learner_model_param"])
    if offset:
        notes.append("The model was trained with an offset (base_margin). It is converted with an offset of 0.")

    def ask(rows: Floats, from_zero: bool, as_margin: bool) -> Any:
        margin = np.zeros((len(rows), scores)) if from_zero else None
        matrix = xgboost.DMatrix(rows, missing=marker, base_margin=margin)
        return booster.predict(matrix, output_margin=as_margin, validate_features=False, iteration_range=(0, rounds))

    def predict(rows: Floats) -> Any:
        return softmax(ask(rows, offset, True), axis=1) if objective == "multi:softmax" else ask(rows, offset, False)

    # How base_score becomes a margin depends on the objective and the release, so it is measured.
    zeros = np.zeros((1, width))
    is_classifier = objective.startswith("multi:") or (objective == "binary:logistic" and scores == 1)
    names, encoded = booster.feature_names, forest.get("cats", {}).get("enc", [])
    used = forest["trees"][: forest["iteration_indptr"][rounds]]
    return Ensemble(
        trees=[_tree(*each) for each in zip(used, forest["tree_info"], weights, strict=False)],
        base=(ask(zeros, offset, True) - ask(zeros, True, True)).ravel().tolist(),
        link=_LINKS.get(objective, "Identity"),
        predict=predict,
        width=width,
        names=names,
        classes=list(range(max(scores, 2))) if is_classifier else None,
        levels={at: _levels(own, names[at], cells_of) for at, own in enumerate(encoded) if own["values"]},
        missing={} if marker is None or np.isnan(marker) else dict.fromkeys(range(width), marker),
        notes=notes,
    )


def _tree(tree: dict[str, Any], score: int, weight: float) -> Split | Leaf:
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    sets = {node: tree["categories"][start : start + size] for node, start, size in spans}

    def read(at: int) -> Split | Leaf:
        value, column, missing_is_left = (
            tree[key][at] for key in ("split_conditions", "split_indices", "default_left")
        )
        if tree["left_children"][at] < 0:
            return {score: value * weight}
        left, right = read(tree["left_children"][at]), read(tree["right_children"][at])
        if at in sets:
            return Split(column, sets[at], not missing_is_left, right, left)
        return Split(column, float(np.nextafter(np.float32(value), np.float32(-np.inf))), missing_is_left, left, right)

    return read(0)


def _levels(encoded: dict[str, Any], name: str, cells_of: Callable[[list[str]], pd.DataFrame]) -> list[Any]:
    if "offsets" not in encoded:
        return list(encoded["values"])
    text, offsets = bytes(value % 256 for value in encoded["values"]), encoded["offsets"]
    levels = [text[start:end].decode(errors="replace") for start, end in pairwise(offsets)]
    if text.isascii() or {*levels} >= {*(held := sorted(map(str, cells_of([name])[name].dropna().unique())))}:
        return levels
    # XGBoost 3.2 counts characters where it should count bytes, and so cuts such levels up.
    if [0, *accumulate(map(len, held))] == offsets and "".join(held).encode().startswith(text):
        return held
    raise unconvertible(f"XGBoost garbles the accented levels of {quoted(name)}. Without a table that has them all, it")


def _had_an_offset(forest: dict[str, Any], parameters: dict[str, str]) -> bool:
    """An offset takes the place of base_score in training. No file records one, so predict adds base_score again.

    Without one, boosting starts from the mean, and the roots' steps are nothing but sampling noise. With one, they
    start large and fade smoothly.
    """
    if parameters.get("boost_from_average") != "1":
        # Older releases start from a half, which hides the signs. Any other start was chosen so as to be used.
        if float(parameters["base_score"].strip("[]").split(",")[0]) == 0.5:
            raise ConfigError(_SAY_WHETHER, "needs_hint")
        return False
    firsts = forest["iteration_indptr"][:-1][:_FIRST_ROUNDS]
    steps = np.array([forest["trees"][at]["base_weights"][0] for at in firsts])
    if abs(steps[0]) < _LEAST_STEP:
        return False
    roughness = np.sqrt(np.mean(np.diff(steps, 2) ** 2)) if len(steps) > 4 else _LARGE_STEP / _DOUBTFUL
    persists = abs(steps.mean()) > max(roughness, _LARGE_STEP) / 2 and steps[0] / steps.mean() > 0.5
    if abs(steps[0]) < _DOUBTFUL * roughness and not persists:
        return False
    if abs(steps[0]) > _CERTAIN * roughness:
        return True
    raise ConfigError(_SAY_WHETHER, "needs_hint")
