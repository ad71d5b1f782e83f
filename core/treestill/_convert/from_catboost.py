"""Reads a CatBoost model from its own JSON."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from treestill._base.errors import ConfigError
from treestill._convert.catboost_categories import BLANKS, BOOLEANS, Categories
from treestill._convert.ensemble import Ensemble, Leaf, Link, Split
from treestill._convert.originals import unconvertible
from treestill._tables.levels import number_level

_CLASSIFIERS = ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll")
_LINKS: dict[str, Link] = {
    **dict.fromkeys([*_CLASSIFIERS, "MultiLogloss", "MultiCrossEntropy"], "Sigmoid"),
    **dict.fromkeys(["Poisson", "Tweedie"], "Exp"),
    "MultiClass": "Softmax",
}
_UNSEEN = "treestill/unseen"
_PREDICTIONS = {"Identity": "RawFormulaVal", "Exp": "Exponent", "Sigmoid": "Probability", "Softmax": "Probability"}


def read_catboost(model: Any, given: list[str] | None, cells_of: Callable[[list[str]], pd.DataFrame]) -> Ensemble:
    import catboost

    if isinstance(model, Path):
        model = catboost.CatBoost().load_model(model, "cbm" if model.read_bytes().startswith(b"CBM1") else "json")
    for kind in ("text", "embedding"):
        if getattr(model, f"get_{kind}_feature_indices")():
            raise unconvertible(f"A CatBoost model with {kind}_features")
    parameters, names = model.get_all_params(), list(model.feature_names_)
    loss, width = parameters.get("loss_function", "").partition(":")[0], len(names)
    if loss == "RMSEWithUncertainty":
        raise unconvertible(f"CatBoost's {loss}")
    is_named = all(names) and names != [*map(str, range(width))]
    coded, names = model.get_cat_feature_indices(), names if is_named else given or []
    if coded and len(names) != width:
        raise ConfigError(f"The model has cat_features and no names. Name its {width} columns, with --column.")
    table = cells_of([names[at] for at in coded]) if coded else pd.DataFrame()
    numbers = [at for at in coded if table[names[at]].dtype.kind == "f"]
    held = {at: sorted(map(number_level if at in numbers else str, table[names[at]].dropna().unique())) for at in coded}

    def pool(rows: Any, texts: dict[int, Any]) -> Any:
        cells = np.asarray(rows, np.float32).astype(object)
        for at, own in texts.items():
            cells[:, at] = own
        return catboost.Pool(cells, cat_features=coded, thread_count=1)

    with tempfile.TemporaryDirectory() as folder:
        texts = sorted({*BLANKS}.union(*held.values(), *map(dict.values, BOOLEANS)))
        # It writes down the hashes of a pool's levels.
        hashed = pool(np.zeros((len(texts), width)), dict.fromkeys(coded, texts)) if coded else None
        model.save_model(f"{folder}/model.json", format="json", pool=hashed)
        dump = json.loads(Path(folder, "model.json").read_bytes())
    features, (scale, base) = dump["features_info"], dump["scale_and_bias"]
    columns = features.get("float_features", [])
    categories = Categories(dump, names, held, is_cut=parameters.get("ctr_leaf_count_limit", 2**63) < 2**63)
    # Tests are numbered through the borders of the numbers, the one-hot levels and the borders of the statistics.
    tested = [0 for each in columns for _ in each.get("borders") or ()]
    tested += [0 for each in features.get("categorical_features", ()) for _ in each.get("values", ())]
    tested += [at for at, each in enumerate(categories.statistics, width) for _ in each["borders"]]

    def leaf(values: Any) -> Leaf:
        return dict(enumerate(np.ravel(values) * scale))

    def split(test: dict[str, Any], left: Split | Leaf, right: Split | Leaf) -> Split:
        if test["split_type"] == "OneHotFeature":
            return Split(categories.column(test), [categories.code(test)], False, right, left)
        if test["split_type"] == "OnlineCtr":
            return Split(tested[test["split_index"]], test["border"], True, left, right)
        column = columns[test["float_feature_index"]]
        return Split(
            column["flat_feature_index"], test["border"], column["nan_value_treatment"] != "AsTrue", left, right
        )

    def symmetric(tests: list[dict[str, Any]], values: Any) -> Split | Leaf:
        if not tests:
            return leaf(values)
        return split(tests[-1], *(symmetric(tests[:-1], half) for half in np.split(np.asarray(values), 2)))

    def nested(node: dict[str, Any]) -> Split | Leaf:
        return (
            leaf(node["value"])
            if "value" in node
            else split(node["split"], nested(node["left"]), nested(node["right"]))
        )

    trees = [symmetric(tree["splits"] or [], tree["leaf_values"]) for tree in dump.get("oblivious_trees", [])]
    link, levels = _LINKS.get(loss, "Identity"), categories.levels
    blanks = {at: blank for at, own in levels.items() for blank in BLANKS[::-1] if blank in own}

    def predict(rows: Any) -> Any:
        codes = np.nan_to_num(rows[:, coded], nan=-1).astype(int).T
        texts = {
            at: np.array([*categories.texts[at], _UNSEEN], object)[own] for at, own in zip(coded, codes, strict=True)
        }
        return model.predict(pool(rows, texts) if coded else rows, prediction_type=_PREDICTIONS[link])

    return Ensemble(
        trees=trees or [*map(nested, dump["trees"])],
        base=base,
        link=link,
        predict=predict,
        width=width,
        names=names if is_named else None,
        levels=levels | {at: [*map(float, levels[at])] for at in numbers if at not in blanks},
        blanks=blanks,
        derive=categories.derive,
        classes=(np.asarray(model.classes_).tolist() or [0, 1]) if loss in _CLASSIFIERS else None,
    )
