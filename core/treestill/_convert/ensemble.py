"""A sum of trees, whichever library grew it, and the ONNX graph that computes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from treestill._base.arrays import Floats

OPSETS = {"": 18, "ai.onnx.ml": 3}
WIDE_INPUT = "input"
Link = Literal["Identity", "Exp", "Sigmoid", "Softmax"]
Leaf = dict[int, float]  # What it adds to each score.


@dataclass(frozen=True)
class Split:
    """`yes` takes the numbers up to `test` or, if that is a list, those codes."""

    column: int
    test: float | list[int]
    missing_is_yes: bool
    yes: "Split | Leaf"
    no: "Split | Leaf"


@dataclass(kw_only=True)
class Ensemble:
    trees: list[Split | Leaf]
    base: list[float]  # One for each score.
    link: Link
    predict: Callable[[Floats], Any]  # The library's own answers, to rows of numbers and codes.
    width: int
    names: list[str] | None
    classes: list[Any] | None = None
    levels: dict[int, list[Any]] = field(default_factory=dict)  # By column, in the order of their codes.
    missing: dict[int, float] = field(default_factory=dict)  # By column, a number that counts as missing.
    blanks: dict[int, str] = field(default_factory=dict)  # By column, the level that a gap is.
    derive: "Callable[[GraphWriter, list[str]], list[str]]" = lambda writer, columns: []  # Further columns.
    dtype: type = np.float32  # In which the library compares.
    notes: list[str] = field(default_factory=list)


class GraphWriter:
    """Adds to a model, under names that no column has."""

    def __init__(self, model: ModelProto | None = None) -> None:
        self.model = model or helper.make_model(helper.make_graph([], "model", [], []), ir_version=10)
        self.graph = self.model.graph
        del self.model.opset_import[:], self.graph.output[:]
        self.model.opset_import.extend(helper.make_opsetid(*opset) for opset in OPSETS.items())

    def input(self, name: str, dtype: Any, width: int = 1) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.graph.input.append(helper.make_tensor_value_info(name, kind, [None, width]))
        return name

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a tensor's name, or an array."""
        name = f"treestill/{len(self.graph.node)}"
        names = [each if isinstance(each, str) else f"{name}/{at}" for at, each in enumerate(inputs)]
        constants = [(each, own) for each, own in zip(inputs, names, strict=True) if each is not own]
        self.graph.initializer.extend(numpy_helper.from_array(*constant) for constant in constants)
        domain = "ai.onnx.ml" if operator in ("LabelEncoder", "Imputer", "TreeEnsembleRegressor") else ""
        self.graph.node.append(helper.make_node(operator, names, [name], domain=domain, **attributes))
        return name

    def cast(self, tensor: str, dtype: Any) -> str:
        return self.node("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def output(self, name: str, kind: int, shape: Sequence[int | None]) -> None:
        """Give out what the last node makes."""
        while any(name in node.input or name in node.output for node in self.graph.node):
            name += "_"
        self.graph.node[-1].output[0] = name
        self.graph.output.append(helper.make_tensor_value_info(name, kind, shape))


def graph_of(ensemble: Ensemble, output: str, preprocessing: ModelProto | None = None) -> ModelProto:
    dtype = np.float32 if ensemble.missing else ensemble.dtype  # Imputer takes no doubles.
    prepared = preprocessing and preprocessing.graph.output[0].name
    writer = GraphWriter(preprocessing)
    if prepared or not ensemble.names:
        rows = writer.cast(prepared, dtype) if prepared else writer.input(WIDE_INPUT, dtype, ensemble.width)
        rows = _blanked(writer, rows, next(iter(ensemble.missing.values()), None))
    else:
        columns = [_column(writer, ensemble, at, dtype) for at in range(ensemble.width)]
        rows = writer.node("Concat", *columns, *ensemble.derive(writer, columns), axis=1)
    width = len(ensemble.base)
    scores = writer.node("TreeEnsembleRegressor", rows, n_targets=width, **_attributes(ensemble, dtype))
    if ensemble.classes and width == 1:
        scores = writer.node("Mul", scores, np.array([-1, 1], np.float32))
    writer.node(ensemble.link, scores)
    writer.output("probabilities" if ensemble.classes else output, TensorProto.FLOAT, [None, None])
    if ensemble.classes:
        whole = [_as_whole(label) for label in ensemble.classes]
        labels = np.array([*map(str, ensemble.classes)], object) if None in whole else np.array(whole, np.int64)
        writer.node("Gather", labels, writer.node("ArgMax", writer.graph.output[0].name, axis=1, keepdims=0))
        writer.output("label", helper.np_dtype_to_tensor_dtype(labels.dtype), [None])
    writer.graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(ensemble.classes or ensemble.base)
    return writer.model


def level_names(levels: Sequence[Any]) -> list[Any]:
    """Whole numbers stay numbers, which a table may spell in several ways. Any other levels are text."""
    whole = [_as_whole(level) for level in levels]
    return [*map(str, levels)] if None in whole else whole


def _as_whole(value: Any) -> int | None:
    return int(value) if type(value) in (int, float) and abs(value) < 2**53 and value % 1 == 0 else None


def _column(writer: GraphWriter, ensemble: Ensemble, at: int, dtype: type) -> str:
    name = (ensemble.names or [])[at]
    if not (levels := level_names(ensemble.levels.get(at, []))):
        return _blanked(writer, writer.input(name, dtype), ensemble.missing.get(at))
    if isinstance(levels[0], str):
        cells, keys = writer.input(name, object), {"keys_strings": levels}
    else:
        cells, keys = writer.cast(writer.input(name, np.float64), np.int64), {"keys_int64s": levels}
    codes = [float(code) for code in range(len(levels))]
    encoded = writer.node("LabelEncoder", cells, values_floats=codes, default_float=np.nan, **keys)
    return encoded if dtype is np.float32 else writer.cast(encoded, dtype)


def _blanked(writer: GraphWriter, tensor: str, marker: float | None) -> str:
    if marker is None:
        return tensor
    return writer.node("Imputer", tensor, imputed_value_floats=[np.nan], replaced_value_float=float(marker))


def _attributes(ensemble: Ensemble, dtype: type) -> dict[str, Any]:
    nodes: list[list[Any]] = []
    weights: list[tuple[int, int, int, float]] = []

    def write(node: Split | Leaf, tree: int, root: int) -> int:
        first = len(nodes) - root
        if not isinstance(node, Split):
            nodes.append([tree, first, "LEAF", 0, 0.0, 0, 0, 0])
            weights.extend((tree, first, score, float(weight)) for score, weight in node.items())
            return first
        # A set of codes is a chain of tests that share one branch, as the runtime expects.
        mode, values = ("BRANCH_EQ", node.test or [-1]) if isinstance(node.test, list) else ("BRANCH_LEQ", [node.test])
        chain = [
            [tree, at, mode, node.column, value, int(node.missing_is_yes), 0, at + 1]
            for at, value in enumerate(values, first)
        ]
        nodes.extend(chain)
        yes, chain[-1][-1] = write(node.yes, tree, root), write(node.no, tree, root)
        for test in chain:
            test[-2] = yes
        return first

    for number, tree in enumerate(ensemble.trees):
        write(tree, number, len(nodes))
    of_nodes = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    found: dict[str, Any] = {"base_values": [*map(float, ensemble.base)]}
    for prefix, keys, rows in (("nodes", of_nodes, nodes), ("target", "treeids nodeids ids weights", weights)):
        found |= {f"{prefix}_{key}": [row[at] for row in rows] for at, key in enumerate(keys.split())}
    largest = np.finfo(dtype).max
    values = np.array(found.pop("nodes_values"), np.float64).clip(-largest, largest)
    if dtype is np.float32:
        return found | {"nodes_values": values.tolist()}
    return found | {"nodes_values_as_tensor": numpy_helper.from_array(values)}
