"""Exports a scikit-learn estimator with skl2onnx, and repairs what that gets wrong."""

import copy
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from onnx import ModelProto, helper, numpy_helper
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from treestill._blackbox.child.graph import attribute
from treestill._convert.ensemble import OPSETS, WIDE_INPUT
from treestill._convert.originals import unconvertible


def export_sklearn(model: Any, names: list[str] | None, texts: Collection[str], dtype: type, output: str) -> ModelProto:
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType
    from skl2onnx.sklapi import CastTransformer

    model, number = copy.deepcopy(model), FloatTensorType if dtype is np.float32 else DoubleTensorType
    for imputer in text_imputers(model):
        imputer.missing_values = imputer.missing_values if isinstance(imputer.missing_values, str) else ""
    steps = [*_parts(model)]
    is_wide = not names or not (texts or any(isinstance(step, ColumnTransformer) for step in steps))
    inputs = [(name, (StringTensorType if name in texts else number)([None, 1])) for name in names or ()]
    wide = [(WIDE_INPUT, number([None, model.n_features_in_]))]
    if isinstance(model, Pipeline) and hasattr(model, "predict") and dtype is np.float64:
        model.steps.insert(-1, ("treestill", CastTransformer()))  # Only the preprocessing needs doubles.
    options = {"zipmap": False} if hasattr(model, "predict_proba") else None
    try:
        exported: ModelProto = convert_sklearn(
            model, "model", wide if is_wide else inputs, target_opset=OPSETS, options=options
        )
    except (RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise unconvertible(f"This {type(model).__name__}, of which skl2onnx says '{cause}',") from error
    graph = exported.graph
    if dtype is np.float64:
        _impute_in_doubles(exported, [part for part in steps if isinstance(part, SimpleImputer)])
    if isinstance(steps[-1], HistGradientBoostingRegressor) and steps[-1].loss in ("poisson", "gamma"):
        _rename(exported, graph.output[0].name, "treestill/logarithm")
        graph.node.append(helper.make_node("Exp", ["treestill/logarithm"], [graph.output[0].name]))
    if is_wide and names:  # Most estimators take one input only.
        kind = graph.input.pop().type.tensor_type.elem_type
        graph.input.extend(helper.make_tensor_value_info(name, kind, [None, 1]) for name in names)
        _rename(exported, WIDE_INPUT, "treestill/rows")
        graph.node.insert(0, helper.make_node("Concat", names, ["treestill/rows"], axis=1))
    if not any(opset.domain == "" for opset in exported.opset_import):
        exported.opset_import.add(domain="", version=OPSETS[""])
    if len(graph.output) == 1 and output not in (names or ()):
        _rename(exported, graph.output[0].name, output)
        graph.output[0].name = output
    if isinstance(steps[-1], LinearDiscriminantAnalysis) and len(steps[-1].classes_) == 2:
        for transform in (each for node in graph.node for each in node.attribute if each.name == "post_transform"):
            transform.s = b"LOGISTIC"  # A softmax of a score and its negative doubles the log-odds.
    return exported


def _impute_in_doubles(model: ModelProto, imputers: list[Any]) -> None:
    """The runtime's Imputer takes no doubles, and holds its values rounded."""
    fills = [
        each.statistics_ for each in imputers if each.statistics_.dtype != object and each.missing_values is np.nan
    ]
    exact = {tuple(values.astype(np.float32).tolist()): values.astype(np.float64) for values in fills}
    for at, node in reversed([*enumerate(model.graph.node)]):
        rounded = tuple(attribute(node, "imputed_value_floats", ()))
        if rounded in exact:
            (cells,), (filled,) = node.input, node.output
            model.graph.initializer.append(numpy_helper.from_array(exact[rounded], f"{filled}/fill"))
            node.CopyFrom(helper.make_node("Where", [f"{filled}/gaps", f"{filled}/fill", cells], [filled]))
            model.graph.node.insert(at, helper.make_node("IsNaN", [cells], [f"{filled}/gaps"]))


def text_imputers(model: Any) -> list[Any]:
    """ONNX has no missing text, so these must look for a marker."""
    return [part for part in _parts(model) if isinstance(part, SimpleImputer) and part.statistics_.dtype == object]


def _parts(model: Any) -> Iterator[Any]:
    yield model
    for step in model.steps if isinstance(model, Pipeline) else getattr(model, "transformers_", ()):
        yield from _parts(step[1])


def _rename(model: ModelProto, old: str, new: str) -> None:
    for names in (names for node in model.graph.node for names in (node.input, node.output)):
        names[:] = [new if name == old else name for name in names]
