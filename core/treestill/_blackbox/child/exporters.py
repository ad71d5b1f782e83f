"""Recognises exports that are known not to give their original's answers."""

import json
from collections.abc import Collection, Iterator, Sequence

from onnx.onnx_pb import ModelProto, NodeProto

from treestill._blackbox.child.graph import Graph, attribute


def export_faults(graph: Graph, indicator_cuts: Collection[float]) -> Iterator[str]:
    if any(not -1e-7 < cut < 1.001 for cut in indicator_cuts):
        yield (
            "This export's trees test one-hot columns against thresholds outside 0 to 1. XGBoost was trained on a "
            "sparse matrix and took zeros for missing, which the export does not, so it gives other answers."
        )
    if any(_averages_wrongly(graph, node) for node in graph.nodes):
        yield (
            "This export seems to be of a LightGBM random forest, which onnxmltools divides by 100 where it should "
            "average the trees, so it gives other answers than its original."
        )


def score_faults(model: ModelProto, graph: Graph) -> Iterator[str]:
    if model.producer_name == "skl2onnx" and any(_doubles_log_odds(graph, node) for node in graph.nodes):
        yield (
            "This export seems to be of a LinearDiscriminantAnalysis with two classes, whose log-odds skl2onnx "
            "doubles, so that its probabilities are up to 0.15 from predict_proba's."
        )
    loss = _catboost_loss(model)
    if loss == "MultiClassOneVsAll" and any(attribute(node, "post_transform") == "SOFTMAX" for node in graph.nodes):
        yield (
            "CatBoost exports a MultiClassOneVsAll model with a softmax, where predict_proba takes each class's own "
            "sigmoid, so the two give different probabilities for the same label."
        )
    if loss in ("Poisson", "Tweedie") and not any(node.op_type == "Exp" for node in graph.nodes):
        yield f"CatBoost exports a {loss} model without its last step, so the file gives the logarithm of its answer."


def _averages_wrongly(graph: Graph, node: NodeProto) -> bool:
    """That is right only for a regressor of 100 trees. Of a classifier it divides the probability."""
    if node.op_type != "Div" or len(node.input) != 2 or "denominator" not in node.input[1]:
        return False
    _, source = graph.origin(node.input[0])
    trees = set(attribute(source, "target_treeids", [])) if source else set()
    is_lightgbm = any("lgbm" in each.name.lower() or "lightgbm" in each.name.lower() for each in graph.nodes)
    return is_lightgbm and graph.constant(node.input[1]) == [100] and len(trees) != 100


def _doubles_log_odds(graph: Graph, node: NodeProto) -> bool:
    """Whether this is a softmax of a linear score and its negative, which is the sigmoid of twice the score."""
    if node.op_type == "LinearClassifier" and attribute(node, "post_transform") == "SOFTMAX":
        weights = attribute(node, "coefficients", [])
        half = len(weights) // 2
        return len(attribute(node, "intercepts", [])) == 2 and _are_opposite(weights[:half], weights[half:])
    if node.op_type != "Softmax" or not node.input:  # In float64 the classifier is written out.
        return False
    _, added = graph.origin(node.input[0])
    if added is None or added.op_type != "Add" or len(added.input) != 2:
        return False
    _, product = graph.origin(added.input[0])
    if product is None or product.op_type != "MatMul" or len(graph.constant(added.input[1]) or ()) != 2:
        return False
    weights = (graph.constant(product.input[-1]) or []) if product.input else []
    return _are_opposite(weights[::2], weights[1::2])


def _are_opposite(first: Sequence[float], second: Sequence[float]) -> bool:
    return any(first) and all(isinstance(one, float) for one in first) and [-one for one in first] == list(second)


def _catboost_loss(model: ModelProto) -> object:
    facts = {entry.key: entry.value for entry in model.metadata_props} if model.producer_name == "CatBoost" else {}
    try:
        return json.loads(facts["params"])["loss_function"]["type"]
    except (LookupError, TypeError, ValueError, RecursionError):
        return None
