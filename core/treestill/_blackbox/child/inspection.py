"""Reads from the graph what its inputs take and what its outputs may mean."""

from typing import Any

from onnx.onnx_pb import ModelProto, NodeProto, TensorProto, ValueInfoProto

from treestill._base.errors import ModelError
from treestill._base.wording import quoted
from treestill._blackbox.child.exporters import export_faults, score_faults
from treestill._blackbox.child.graph import DTYPES, Graph, attribute
from treestill._blackbox.child.pruning import ancestors, only_copies
from treestill._blackbox.child.usage import trace_usage
from treestill._blackbox.description import CONVERSION_KEY, Classes, Description, InputDescription, OutputDescription

_CLASS_ATTRIBUTES = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")
_TRANSFORMS = {"LOGISTIC": "Sigmoid", "SOFTMAX": "Softmax", 2: "Sigmoid", 1: "Softmax"}  # TreeEnsemble numbers them.
_ONE_ROW = "Treestill explains models of tables: export one whose inputs are tensors of shape [rows, columns]."


def describe(model: ModelProto) -> Description:
    graph = Graph(model.graph)
    if not graph.inputs:
        raise ModelError(f"The model has no inputs. {_ONE_ROW}")
    keys = {value.name: _dictionary_keys(graph, value.name) for value in graph.inputs}
    inputs = [_describe_input(value) for value in graph.inputs if not keys[value.name]]
    indicator_cuts = trace_usage(graph, inputs)
    inputs += [key for described in keys.values() for key in described]
    constants = {value.name: graph.constant(value.name) for value in graph.outputs}
    outputs = [_describe_output(graph, name, inputs) for name, values in constants.items() if values is None]
    listed = [_as_classes(values) for values in constants.values() if values is not None]
    # A ZipMap's labels come first: inner classifiers of an ensemble may only number the classes.
    ranked = sorted(outputs, key=lambda output: output["last_operator"] != "ZipMap")
    classes = next(filter(None, [*(output["classes"] for output in ranked), *listed]), None)
    is_regressor = model.producer_name in ("skl2onnx", "OnnxMLTools", "CatBoost") or any(
        node.op_type.endswith("Regressor") for node in graph.nodes
    )
    return {
        "inputs": inputs,
        "outputs": outputs,
        "classes": classes,
        "is_regressor": is_regressor,
        "export_faults": list(export_faults(graph, indicator_cuts)),
        "score_faults": list(score_faults(model, graph)),
        "conversion": next((entry.value for entry in model.metadata_props if entry.key == CONVERSION_KEY), None),
    }


def _dictionary_keys(graph: Graph, name: str) -> list[InputDescription]:
    """Present the keys of a DictVectorizer's input as inputs. Its vocabulary spells a level as "home=rent"."""
    readers = [node for node in graph.nodes if node.op_type == "DictVectorizer" and name in node.input]
    levels: dict[str, list[str]] = {}
    for node in readers:
        for word in attribute(node, "string_vocabulary", []):
            key, is_level, level = word.partition("=")
            levels.setdefault(key, []).extend([level] if is_level else [])
    return [
        {
            "name": key,
            "dtype": "object" if known else "float32",
            "shape": [1, 1],
            "usage": {"0": {"levels": known}} if known else {},
            "dictionary": name,
        }
        for key, known in levels.items()
    ]


def _describe_input(value: ValueInfoProto) -> InputDescription:
    name, tensor = quoted(value.name), value.type.tensor_type
    if not value.type.HasField("tensor_type"):
        kind = str(value.type.WhichOneof("value")).removesuffix("_type").replace("_", " ")
        raise ModelError(f"Input {name} is a {kind}, which a table's row cannot feed. {_ONE_ROW}")
    if tensor.elem_type not in DTYPES:
        element = {number: word for word, number in TensorProto.DataType.items()}.get(tensor.elem_type, "unknown")
        raise ModelError(f"Input {name} has the type {element.lower()}, which cannot be fed. Export it as float32.")
    shape = [size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim]
    if sum(size != 1 for size in shape[1:]) > 1:
        shown = ", ".join(str(size.dim_param or size.dim_value or "?") for size in tensor.shape.dim)
        raise ModelError(
            f"Input {name} has the shape [{shown}], as an image or a sequence does, which is not one row of a table. "
            + _ONE_ROW
        )
    return {
        "name": value.name,
        "dtype": DTYPES[tensor.elem_type],
        "shape": shape if tensor.HasField("shape") else [None, None],
        "usage": {},
    }


def _describe_output(graph: Graph, name: str, inputs: list[InputDescription]) -> OutputDescription:
    (_, node), tensors = graph.origin(name), ancestors(graph, [name])
    operator = "" if node is None else node.op_type
    if node is not None and operator.endswith(("Regressor", "TreeEnsemble")):
        operator = _TRANSFORMS.get(attribute(node, "post_transform"), operator)
    return {
        "name": name,
        "last_operator": operator,
        "classes": None if node is None else _classes(graph, node),
        "sources": [each["name"] for each in inputs if each.get("dictionary", each["name"]) in tensors],
        "is_echo": only_copies(graph, tensors),
    }


def _classes(graph: Graph, node: NodeProto) -> Classes | None:
    for name in _CLASS_ATTRIBUTES:
        if labels := attribute(node, name):
            return _as_classes(labels)
    # Classifiers without an operator of their own pick the label from a list of the classes.
    if node.op_type in ("ArrayFeatureExtractor", "Gather") and len(node.input) == 2:
        choices, (_, chooser) = graph.constant(node.input[0]), graph.origin(node.input[1])
        if choices is not None and chooser is not None and chooser.op_type == "ArgMax":
            return _as_classes(choices)
    return None


def _as_classes(labels: list[Any]) -> Classes | None:
    if len(set(labels)) != len(labels) or len(labels) < 2:
        return None
    if isinstance(labels[0], str):
        return labels
    return None if any(label % 1 for label in labels) else [int(label) for label in labels]
