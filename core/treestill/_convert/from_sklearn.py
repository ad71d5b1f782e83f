"""Exports a scikit-learn estimator with skl2onnx, and repairs what that gets wrong."""

import copy
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from onnx import ModelProto, helper
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from treestill._convert.ensemble import OPSETS, WIDE_INPUT
from treestill._convert.originals import unconvertible


def export_sklearn(model: Any, names: list[str] | None, texts: Collection[str], dtype: type, output: str) -> ModelProto:
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType

    model, number = copy.deepcopy(model), FloatTensorType if dtype is np.float32 else DoubleTensorType
    for imputer in text_imputers(model):
        imputer.missing_values = imputer.missing_values if isinstance(imputer.missing_values, str) else ""
    steps = [*_parts(model)]
    is_wide = not names or not (texts or any(isinstance(step, ColumnTransformer) for step in steps))
    inputs = [(name, (StringTensorType if name in texts else number)([None, 1])) for name in names or ()]
    wide = [(WIDE_INPUT, number([None, model.n_features_in_]))]
    try:
        exported: ModelProto = convert_sklearn(model, "model", wide if is_wide else inputs, target_opset=OPSETS)
    except (RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise unconvertible(f"This {type(model).__name__}, of which skl2onnx says '{cause}',") from error
    graph = exported.graph
    if is_wide and names:  # Most estimators take one input only.
        kind = graph.input.pop().type.tensor_type.elem_type
        graph.input.extend(helper.make_tensor_value_info(name, kind, [None, 1]) for name in names)
        _rename(exported, WIDE_INPUT, "treestill/rows")
        graph.node.insert(0, helper.make_node("Concat", names, ["treestill/rows"], axis=1))
    if len(graph.output) == 1 and output not in (names or ()):
        _rename(exported, graph.output[0].name, output)
        graph.output[0].name = output
    if isinstance(steps[-1], LinearDiscriminantAnalysis) and len(steps[-1].classes_) == 2:
        for attribute in (each for node in graph.node for each in node.attribute if each.name == "post_transform"):
            attribute.s = b"LOGISTIC"  # A softmax of a score and its negative doubles the log-odds.
    return exported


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
