"""Follows each input column through the graph, and notes what its encoders, imputers, scalers and trees show of it."""

from dataclasses import dataclass, field, replace

import numpy as np
from onnx.onnx_pb import NodeProto

from treestill._blackbox.child.graph import NEUTRAL, Graph, attribute
from treestill._blackbox.child.pruning import read_by
from treestill._blackbox.child.tree_tests import tests_of
from treestill._blackbox.description import InputDescription, Usage, row_width

_TOKENIZERS = ("Tokenizer", "StringNormalizer", "StringSplit", "TfIdfVectorizer")
_REARRANGING = frozenset(["Concat", "Slice", "Gather"])
_WIDEST = 100_000
_WIDEST_FREE = 2_000
_MOST_CUTS = 48


@dataclass
class _Source:
    usage: Usage = field(default_factory=Usage)
    cuts: set[float] = field(default_factory=set)
    is_read: bool = False
    is_imputed: bool = False


@dataclass(frozen=True)
class _Copy:
    """A tensor's column that is `factor` times an input's, plus `shift`."""

    source: _Source
    factor: float = 1.0
    shift: float = 0.0
    is_scaled: bool = False  # A product alone may be a coefficient, which shows no range.

    @property
    def is_plain(self) -> bool:
        return (self.factor, self.shift) == (1, 0)

    def original(self, value: float) -> float:
        return (value - self.shift) / self.factor


Trail = list[_Copy | None]


def trace_usage(graph: Graph, inputs: list[InputDescription]) -> set[float]:
    """Fill in each input's `usage`. Return the thresholds of trees on the 0/1 columns of one-hot encoders."""
    indicator = _Source()
    sources = {each["name"]: [_Source() for _ in range(_traced_width(graph, each))] for each in inputs}
    trails: dict[str, Trail] = {name: [_Copy(source) for source in own] for name, own in sources.items() if own}
    for node in graph.nodes:
        read = [name for name in read_by(node) if name in trails]
        if not (read and node.input and node.output):
            continue
        first = trails.get(node.input[0], [])
        _record(graph, node, first)
        if node.op_type.startswith("TreeEnsemble"):
            _record_tests(node, first)
        elif trail := _follow(graph, node, trails):
            trails[node.output[0]] = trail
        else:
            for name in read:
                _record_reading(trails[name])
            if width := _encoded_width(node, first):
                trails[node.output[0]] = [_Copy(indicator) if node.op_type == "OneHotEncoder" else None] * width
    for output in graph.outputs:
        _record_reading(trails.get(output.name, []))
    for each in inputs:
        usages = enumerate(map(_usage, sources[each["name"]]))
        each["usage"] = {str(position): usage for position, usage in usages if usage}
    return set() if indicator.is_imputed else indicator.cuts


def _traced_width(graph: Graph, described: InputDescription) -> int:
    width = row_width(described["shape"])
    if width is None:  # Its positions keep their numbers only while nothing counts from the end.
        stays = described["dtype"] != "object" and _REARRANGING.isdisjoint(node.op_type for node in graph.nodes)
        return _WIDEST_FREE if stays else 0
    return width if width <= _WIDEST else 0


def _usage(source: _Source) -> Usage:
    if cuts := sorted(source.cuts):
        picks = np.linspace(0, len(cuts) - 1, min(len(cuts), _MOST_CUTS)).round().astype(int)
        source.usage["cuts"] = [cuts[pick] for pick in picks]
    return source.usage if source.is_read else source.usage | {"idle": True}


def _record(graph: Graph, node: NodeProto, trail: Trail) -> None:
    levels, copies = _levels(node), [copy for copy in trail if copy is not None]
    for copy in copies:
        usage = copy.source.usage
        if node.op_type in _TOKENIZERS:
            usage["free_text"] = True
        elif node.op_type == "LabelEncoder" and len(levels) == 1:  # How skl2onnx writes an imputer of text.
            usage["missing_text"] = levels[0]
        elif levels and len(copies) == 1 and copy.is_plain:
            usage["levels"] = list(dict.fromkeys([*usage.get("levels", []), *levels]))
            if node.op_type == "OneHotEncoder" and not attribute(node, "zeros", 1) and not copy.source.is_imputed:
                usage["strict"] = True
        elif node.op_type == "Imputer":
            copy.source.is_imputed = True
    fills = attribute(node, "imputed_value_floats", []) if node.op_type == "Imputer" else []
    if len(set(fills)) > 1:  # One value for every column is a marker, and not their middle.
        for each, fill in zip(trail, fills, strict=False):
            if each is not None and np.isfinite(each.original(fill)):
                each.source.usage["fill"] = each.original(fill)
    if node.op_type == "BatchNormalization" and len(node.input) == 5:
        means, variances = (_numbers(graph.constant(name)) for name in node.input[3:])
        if len(means) == len(variances) and (variances > 0).all():
            _record_reading(_rescaled(trail, variances**-0.5, -means * variances**-0.5, is_scaler=True) or [])


def _record_reading(trail: Trail) -> None:
    for copy in filter(None, trail):
        copy.source.is_read = True
        _record_scaling(copy)


def _record_scaling(copy: _Copy) -> None:
    scaling = [copy.original(0), 1 / abs(copy.factor)]
    if not copy.is_plain and (copy.is_scaled or (copy.shift and copy.factor != 1)) and np.isfinite(scaling).all():
        copy.source.usage.setdefault("scaling", scaling)


def _record_tests(node: NodeProto, trail: Trail) -> None:
    cuts, codes = tests_of(node)
    for position in {*cuts, *codes}:
        if not 0 <= position < len(trail) or (copy := trail[position]) is None:
            continue
        _record_reading([copy])
        # Exporters write a test for missing values as a cut at the largest number.
        found = (copy.original(cut) for cut in cuts.get(position, ()) if abs(cut) < 1e30)
        copy.source.cuts.update(cut for cut in found if abs(cut) < 1e30)
        whole = {int(code) for code in codes.get(position, ()) if abs(code) < 2**53 and float(code).is_integer()}
        if whole and copy.is_plain:
            copy.source.usage["codes"] = sorted(whole.union(copy.source.usage.get("codes", ())))


def _levels(node: NodeProto) -> list[str]:
    names = {
        "OneHotEncoder": ("cats_strings", "cats_int64s"),
        "LabelEncoder": ("keys_strings", "keys_int64s", "classes_strings"),
        "CategoryMapper": ("cats_strings",),
    }.get(node.op_type, ())
    return next(([str(level) for level in found] for name in names if (found := attribute(node, name))), [])


def _encoded_width(node: NodeProto, trail: Trail) -> int:
    """The width of an encoder's output places the columns that are joined on after it."""
    width = len(trail) * {"OneHotEncoder": len(_levels(node)), "LabelEncoder": 1}.get(node.op_type, 0)
    return width if width <= _WIDEST else 0


def _follow(graph: Graph, node: NodeProto, trails: dict[str, Trail]) -> Trail | None:
    first = trails.get(node.input[0])
    if node.op_type in NEUTRAL or node.op_type == "Imputer":
        return first
    if node.op_type == "Where":  # An imputer: what is not replaced passes through.
        for name in node.input[:-1]:
            _record_reading(trails.get(name, []))
        return trails.get(node.input[-1])
    if node.op_type == "Concat" and attribute(node, "axis") in (1, -1):
        if all(name in trails for name in node.input) and sum(len(trails[name]) for name in node.input) <= _WIDEST:
            return [copy for name in node.input for copy in trails[name]]
        return None
    if node.op_type in ("Add", "Sub", "Mul", "Div") and len(node.input) == 2:
        return _follow_arithmetic(graph, node, trails)
    if first is not None and node.op_type == "Scaler":
        offset, scale = _numbers(attribute(node, "offset") or [0]), _numbers(attribute(node, "scale") or [1])
        shifted = _rescaled(first, np.ones(1), -offset, is_scaler=True)
        return shifted and _rescaled(shifted, scale, np.zeros(1), is_scaler=True)
    if first is None or len(node.input) < 2:
        return None
    arguments = [graph.constant(name) for name in node.input[1:]]
    values = [argument for argument in arguments if argument and isinstance(argument[0], int)]
    if len(values) < len(arguments):
        return None
    if node.op_type == "ArrayFeatureExtractor" or (node.op_type == "Gather" and attribute(node, "axis") in (1, -1)):
        return [first[index] if -len(first) <= index < len(first) else None for index in values[0]]
    is_run = values[2:3] in ([[1]], [[-1]]) and values[3:] in ([], [[1]])
    if node.op_type == "Slice" and is_run and len(values[0]) == len(values[1]) == 1:
        return first[values[0][0] : values[1][0]]
    return None


def _follow_arithmetic(graph: Graph, node: NodeProto, trails: dict[str, Trail]) -> Trail | None:
    own, other = node.input
    if own not in trails and node.op_type in ("Add", "Mul"):
        own, other = other, own
    constant, one, zero = _numbers(graph.constant(other)), np.ones(1), np.zeros(1)
    if own not in trails or (node.op_type == "Div" and not constant.all()):
        return None
    if node.op_type in ("Add", "Sub"):
        return _rescaled(trails[own], one, constant if node.op_type == "Add" else -constant, node.op_type == "Sub")
    return _rescaled(trails[own], constant if node.op_type == "Mul" else 1 / constant, zero, node.op_type == "Div")


def _numbers(values: list[float] | list[str] | None) -> np.ndarray:
    return np.array(values if values and not isinstance(values[0], str) else [], dtype=np.float64)


def _rescaled(trail: Trail, factors: np.ndarray, shifts: np.ndarray, is_scaler: bool) -> Trail | None:
    lengths = {len(factors), len(shifts)} - {1}
    if len(trail) == _WIDEST_FREE and len(lengths) == 1:
        trail = trail[: min(lengths)]
    if lengths - {len(trail)} or not trail:
        return None
    rescaled: Trail = []
    steps = (np.broadcast_to(values, len(trail)).tolist() for values in (factors, shifts))
    for copy, factor, shift in zip(trail, *steps, strict=True):
        if copy is None or not copy.factor * factor:
            _record_reading([copy])
            rescaled.append(None)
        else:
            moved = replace(copy, factor=copy.factor * factor, shift=copy.shift * factor + shift)
            rescaled.append(replace(moved, is_scaled=copy.is_scaled or is_scaler))
    return rescaled
