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
from treestill._base.wording import quoted
from treestill._convert.ensemble import Ensemble, Leaf, Link, Split
from treestill._convert.originals import unconvertible
from treestill._convert.xgboost_offset import RATES, had_an_offset

_LINKS: dict[str, Link] = {
    **dict.fromkeys([*RATES, "survival:cox", "survival:aft"], "Exp"),
    **dict.fromkeys(["binary:logistic", "reg:logistic"], "Sigmoid"),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], "Softmax"),
}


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

    def ask(rows: Floats, from_zero: bool, as_margin: bool) -> Any:
        margin = np.zeros((len(rows), scores)) if from_zero else None
        matrix = xgboost.DMatrix(rows, missing=marker, base_margin=margin)
        return booster.predict(matrix, output_margin=as_margin, validate_features=False, iteration_range=(0, rounds))

    def predict(rows: Floats) -> Any:
        answers = ask(rows, bool(offset), as_margin=objective == "multi:softmax")
        return softmax(answers, axis=1) if objective == "multi:softmax" else answers

    # How base_score becomes a margin depends on the objective and the release, so it is measured.
    zeros = np.zeros((1, width))
    start = (ask(zeros, False, True) - ask(zeros, True, True)).ravel()
    if offset is None:
        offset = had_an_offset(learner, forest, start)
    if offset:
        notes.append("The model was trained with an offset (base_margin). It is converted with an offset of 0.")
    is_classifier = objective.startswith("multi:") or (objective == "binary:logistic" and scores == 1)
    names, encoded = booster.feature_names, forest.get("cats", {}).get("enc", [])
    used = forest["trees"][: forest["iteration_indptr"][rounds]]
    return Ensemble(
        trees=[_tree(*each) for each in zip(used, forest["tree_info"], weights, strict=False)],
        base=(0 * start if offset else start).tolist(),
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
