"""Reads a LightGBM model from its own dump."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from treestill._base.errors import ModelError
from treestill._convert.ensemble import Ensemble, Leaf, Link, Split, level_names
from treestill._convert.originals import unconvertible

_LINKS: dict[str, Link] = {
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "Exp"),
    **dict.fromkeys(["binary", "cross_entropy", "multiclassova"], "Sigmoid"),
    "multiclass": "Softmax",
}


def read_lightgbm(model: Any, cells_of: Callable[[list[str]], pd.DataFrame]) -> Ensemble:
    import lightgbm

    if isinstance(model, Path):
        text = model.read_text("utf-8")
        if "\nend of parameters" not in text:  # LightGBM can crash on it.
            raise ModelError(f"The LightGBM file {model.name} is incomplete. Copy or save it again.")
        model = lightgbm.Booster(model_str=text)
    booster = model if isinstance(model, lightgbm.Booster) else model.booster_
    dump = booster.dump_model()  # Like predict, it stops at the best iteration.
    objective, *options = dump.get("objective", "custom").split()
    if "sqrt" in options or objective == "cross_entropy_lambda":
        raise unconvertible(f"LightGBM's objective '{dump['objective']}'")
    scores, names = dump["num_tree_per_iteration"], dump["feature_names"]
    factor = next((float(option.partition(":")[2]) for option in options if option.startswith("sigmoid:")), 1.0)
    factor *= scores / len(dump["tree_info"]) if dump["average_output"] else 1
    missing: dict[int, float] = {}

    def read(node: dict[str, Any], score: int) -> Split | Leaf:
        if "leaf_coeff" in node:
            raise unconvertible("LightGBM's linear_tree")
        if "leaf_value" in node:
            return {score: node["leaf_value"] * factor}
        column, test, sides = node["split_feature"], node["threshold"], (node["left_child"], node["right_child"])
        if node["decision_type"] == "==":
            test, missing_is_left = [*map(int, str(test).split("||"))], False
        else:  # A column that had no gaps in training has its gaps read as 0.
            missing_is_left = test >= 0 if node["missing_type"] == "None" else node["default_left"]
            missing.update({column: 0.0} if node["missing_type"] == "Zero" else {})
        return Split(column, test, missing_is_left, *(read(side, score) for side in sides))

    is_classifier = objective in ("binary", "multiclass", "multiclassova")
    return Ensemble(
        trees=[read(tree["tree_structure"], at % scores) for at, tree in enumerate(dump["tree_info"])],
        base=[0.0] * scores,
        link=_LINKS.get(objective, "Identity"),
        predict=booster.predict,
        width=len(names),
        names=None if names[0] == "Column_0" else names,
        classes=np.asarray(getattr(model, "classes_", range(max(scores, 2)))).tolist() if is_classifier else None,
        levels=_levels(dump, cells_of),
        missing=missing,
        dtype=np.float64,
    )


def _levels(dump: dict[str, Any], cells_of: Callable[[list[str]], pd.DataFrame]) -> dict[int, list[Any]]:
    """The file lists the levels of each pandas category in turn, and does not say whose they are."""
    lists, names = dump.get("pandas_categorical") or [], dump["feature_names"]
    facts = [dump["feature_infos"].get(name) for name in names]  # None for a column that training could not use.
    declared = [at for at, fact in enumerate(facts) if fact and fact["values"]]
    if len(declared) == len(lists) or not lists:
        return dict(zip(declared, lists, strict=False))
    table = cells_of(names)

    def fits(at: int, levels: list[Any]) -> bool:
        held, known = table[names[at]].dropna(), level_names(levels)
        if (fact := facts[at]) and not -1 <= fact["min_value"] <= fact["max_value"] < len(levels):
            return False
        return held.empty or (held.astype(str) if isinstance(known[0], str) else held).isin(known).mean() > 0.5

    def owners(step: int) -> list[int | None]:
        columns = iter(range(len(names))[::step])
        return [next((at for at in columns if fits(at, levels)), None) for levels in lists[::step]][::step]

    if None in (found := owners(1)) or found != owners(-1):
        raise unconvertible("A LightGBM model whose pandas categories cannot be matched to the table's columns")
    return {at: levels for at, levels in zip(found, lists, strict=True) if at is not None}
