"""Reads a CatBoost model from its own JSON."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from treestill._convert.ensemble import Ensemble, Leaf, Link, Split
from treestill._convert.originals import unconvertible

_CLASSIFIERS = ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll")
_LINKS: dict[str, Link] = {
    **dict.fromkeys([*_CLASSIFIERS, "MultiLogloss", "MultiCrossEntropy"], "Sigmoid"),
    **dict.fromkeys(["Poisson", "Tweedie"], "Exp"),
    "MultiClass": "Softmax",
}
_PREDICTIONS = {"Identity": "RawFormulaVal", "Exp": "Exponent", "Sigmoid": "Probability", "Softmax": "Probability"}


def read_catboost(model: Any) -> Ensemble:
    import catboost

    if isinstance(model, Path):
        model = catboost.CatBoost().load_model(model, "cbm" if model.read_bytes().startswith(b"CBM1") else "json")
    for kind in ("cat", "text", "embedding"):  # It keeps only hashes of their values.
        if getattr(model, f"get_{kind}_feature_indices")():
            raise unconvertible(f"A CatBoost model with {kind}_features")
    loss = model.get_all_params().get("loss_function", "").partition(":")[0]
    if loss == "RMSEWithUncertainty":
        raise unconvertible(f"CatBoost's {loss}")
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(f"{folder}/model.json", format="json")
        dump = json.loads(Path(folder, "model.json").read_bytes())
    columns, (scale, base) = dump["features_info"]["float_features"], dump["scale_and_bias"]

    def leaf(values: Any) -> Leaf:
        return dict(enumerate(np.ravel(values) * scale))

    def split(test: dict[str, Any], left: Split | Leaf, right: Split | Leaf) -> Split:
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
    link, names = _LINKS.get(loss, "Identity"), list(model.feature_names_)
    return Ensemble(
        trees=trees or [*map(nested, dump["trees"])],
        base=base,
        link=link,
        predict=lambda rows: model.predict(rows, prediction_type=_PREDICTIONS[link]),
        width=len(names),
        names=None if names == [*map(str, range(len(names)))] or not all(names) else names,
        classes=(np.asarray(model.classes_).tolist() or [0, 1]) if loss in _CLASSIFIERS else None,
    )
