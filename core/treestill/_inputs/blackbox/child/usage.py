"""Follows each input column through the graph, to the encoder, imputer or tokenizer that reads it."""

from onnx.onnx_pb import NodeProto

from treestill._inputs.blackbox.child.graph import NEUTRAL, Graph, attribute
from treestill._inputs.blackbox.description import InputDescription, Usage, row_width

# What each column of a tensor is a copy of: the usage of an input's column, or None.
Trail = list[Usage | None]

_TOKENIZERS = ("Tokenizer", "StringNormalizer", "StringSplit", "TfIdfVectorizer")
_WIDEST = 100_000


def trace_usage(graph: Graph, inputs: list[InputDescription]) -> None:
    """Fill in each input's `usage`."""
    trails: dict[str, Trail] = {}
    for described in inputs:
        width = row_width(described["shape"])
        if width is not None and width <= _WIDEST:
            described["usage"] = {str(position): {} for position in range(width)}
            trails[described["name"]] = list(described["usage"].values())
    for node in graph.nodes:
        if node.output and any(name in trails for name in node.input):
            _record(node, [usage for usage in trails.get(node.input[0], []) if usage is not None])
            if node.op_type.startswith("TreeEnsemble"):
                _record_codes(node, trails.get(node.input[0], []))
            if trail := _follow(graph, node, trails):
                trails[node.output[0]] = trail
    for described in inputs:
        described["usage"] = {position: usage for position, usage in described["usage"].items() if usage}


def _record(node: NodeProto, usages: list[Usage]) -> None:
    levels = _levels(node)
    for usage in usages:
        if node.op_type in _TOKENIZERS:
            usage["free_text"] = True
        elif node.op_type == "LabelEncoder" and len(levels) == 1:  # How skl2onnx writes an imputer of text.
            usage["missing_text"] = levels[0]
        elif levels and len(usages) == 1:
            usage["levels"] = list(dict.fromkeys([*usage.get("levels", []), *levels]))
            if node.op_type == "OneHotEncoder" and not attribute(node, "zeros", 1):
                usage["strict"] = True


def _record_codes(node: NodeProto, trail: Trail) -> None:
    codes: dict[int, set[int]] = {}
    tests = (attribute(node, f"nodes_{name}", []) for name in ("modes", "featureids", "values"))
    for mode, position, value in zip(*tests, strict=False):
        if mode in ("BRANCH_EQ", "BRANCH_NEQ") and 0 <= position < len(trail) and float(value).is_integer():
            codes.setdefault(position, set()).add(int(value))
    for position, found in codes.items():
        if (usage := trail[position]) is not None:
            usage["codes"] = sorted(found.union(usage.get("codes", ())))


def _levels(node: NodeProto) -> list[str]:
    names = {
        "OneHotEncoder": ("cats_strings", "cats_int64s"),
        "LabelEncoder": ("keys_strings", "keys_int64s", "classes_strings"),
        "CategoryMapper": ("cats_strings",),
    }.get(node.op_type, ())
    return next(([str(level) for level in found] for name in names if (found := attribute(node, name))), [])


def _follow(graph: Graph, node: NodeProto, trails: dict[str, Trail]) -> Trail | None:
    first = trails.get(node.input[0])
    if node.op_type in NEUTRAL:
        return first
    if node.op_type == "Where":  # An imputer: what is not replaced passes through.
        return trails.get(node.input[-1])
    if node.op_type == "Concat" and attribute(node, "axis") in (1, -1):
        if all(name in trails for name in node.input) and sum(len(trails[name]) for name in node.input) <= _WIDEST:
            return [usage for name in node.input for usage in trails[name]]
        return None
    if first is None or len(node.input) < 2:
        return None
    arguments = [graph.constant(name) for name in node.input[1:]]
    values = [argument for argument in arguments if argument and isinstance(argument[0], int)]
    if len(values) < len(arguments):
        return None
    if node.op_type == "ArrayFeatureExtractor" or (node.op_type == "Gather" and attribute(node, "axis") in (1, -1)):
        return [first[index] if -len(first) <= index < len(first) else None for index in values[0]]
    if node.op_type == "Slice" and values[2:] in ([[1]], [[-1]]) and len(values[0]) == len(values[1]) == 1:
        return first[values[0][0] : values[1][0]]
    return None
