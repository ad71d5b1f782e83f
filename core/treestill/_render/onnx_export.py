"""The tree as an ONNX model, in double precision.

The graph looks everything up in tables, so its size and the work for a row follow the tree's depth, not its number
of leaves. (The tree operators of ONNX have only constant leaves.) Each cell has a value and a code: code 0 is
missing, 1 is a number or an unseen level, and the known levels follow from 2.
"""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from treestill._render.formulas import link_words
from treestill._render.stamp import Stamp
from treestill._tree.document import Feature, Leaf, Link, Node, Term
from treestill._tree.frozen import FrozenTree
from treestill._tree.links import LARGEST_LOG

# Old enough for the runtimes that people have deployed.
_OPSETS = {"": 17, "ai.onnx.ml": 2}
_IR_VERSION = 8


class GraphBuilder:
    """Collects nodes and constants under names that cannot clash with a user's."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._taken = {"", *reserved}

    def fresh(self, name: str) -> str:
        """Return `name`, with underscores added until nothing else has it."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def constant(self, name: str, values: ArrayLike, dtype: DTypeLike = np.float64) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype=dtype), self.fresh(name)))
        return self.constants[-1].name

    def op(self, kind: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        output = output or self.fresh(f"{kind}_{len(self.nodes)}")
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output


@dataclass(frozen=True)
class _Cells:
    """The names of the (rows, features + 1) values and codes. The last column is `zero`, for padding to point at."""

    values: str
    codes: str
    zero: str
    column: dict[str, int]

    def pick(self, graph: GraphBuilder, columns: str) -> tuple[str, str]:
        """Return the values and codes in each row's own columns."""
        values, codes = (graph.op("GatherElements", matrix, columns, axis=1) for matrix in (self.values, self.codes))
        return values, codes


def export_onnx(tree: FrozenTree, stamp: Stamp | None = None) -> bytes:
    """Return a model with one [N, 1] input per feature, whose outputs are the [N, outputs] outputs and [N] leaf ids."""
    graph = GraphBuilder(tree.feature_names)
    inputs = [_declare(feature, feature["name"] or graph.fresh("unnamed")) for feature in tree.features]
    outputs, leaf = graph.fresh("outputs"), graph.fresh("leaf")
    # Leaves come first, so that a leaf's place in this list also indexes the tables of terms.
    nodes = sorted(tree.nodes.values(), key=lambda node: "split" in node)
    cells = _read_inputs(graph, tree.features, inputs)
    place = _route(graph, tree, nodes, cells)
    scores = _score(graph, tree, [node["leaf"] for node in nodes[: tree.n_leaves]], cells, place)
    width = len(tree.document["outputs"])
    graph.op("Identity", _link(graph, tree.document["link"], scores, cells.zero, width), output=outputs)
    graph.op("Gather", graph.constant("node_ids", [node["id"] for node in nodes], np.int64), place, output=leaf)
    declared = [
        helper.make_tensor_value_info(outputs, TensorProto.DOUBLE, ["N", width]),
        helper.make_tensor_value_info(leaf, TensorProto.INT64, ["N"]),
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "surrogate", inputs, declared, graph.constants),
        opset_imports=[helper.make_opsetid(domain, number) for domain, number in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="treestill",
        producer_version=version("treestill"),
        doc_string=link_words(tree),
    )
    helper.set_model_props(model, _metadata(tree, stamp))
    return model.SerializeToString()


def _metadata(tree: FrozenTree, stamp: Stamp | None) -> dict[str, str]:
    missing = {feature["name"]: _missing_text(feature) for feature in tree.features if "levels" in feature}
    facts = {"outputs": tree.document["outputs"], "classes": tree.classes, "cutoff": tree.cutoff, "missing": missing}
    named = {"tree_sha256": tree.sha256, "task": tree.task}
    if stamp:
        named |= {"model": stamp.model, "version": str(stamp.version), "weak_leaves": json.dumps([*stamp.weak_leaves])}
    return named | {key: json.dumps(fact) for key, fact in facts.items()}


def _missing_text(feature: Feature) -> str:
    """A string tensor has no null. The empty string stands in, unless it is a level."""
    text = ""
    while text in feature["levels"]:
        text += "<missing>"
    return text


def _declare(feature: Feature, name: str) -> ValueInfoProto:
    if "levels" in feature:
        note = f"A level. Missing is {json.dumps(_missing_text(feature))}."
        return helper.make_tensor_value_info(name, TensorProto.STRING, ["N", 1], note)
    return helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["N", 1], "A number. Missing is NaN.")


def _read_inputs(graph: GraphBuilder, features: list[Feature], inputs: list[ValueInfoProto]) -> _Cells:
    values, codes = [], []
    for feature, declared in zip(features, inputs, strict=True):
        if "levels" in feature:
            keys = [_missing_text(feature), *feature["levels"]]
            table = {"keys_strings": keys, "values_int64s": [0, *range(2, len(keys) + 1)], "default_int64": 1}
            codes.append(graph.op("LabelEncoder", declared.name, output=None, domain="ai.onnx.ml", **table))
            values.append(graph.op("Cast", codes[-1], to=TensorProto.DOUBLE))
        else:
            present = graph.op("Not", graph.op("IsNaN", declared.name))
            codes.append(graph.op("Cast", present, to=TensorProto.INT64))
            values.append(declared.name)
    zero = graph.op("Sub", codes[0], codes[0])
    return _Cells(
        values=graph.op("Concat", *values, graph.op("Cast", zero, to=TensorProto.DOUBLE), axis=1),
        codes=graph.op("Concat", *codes, zero, axis=1),
        zero=zero,
        column={feature["name"]: index for index, feature in enumerate(features)},
    )


def _exits(tree: FrozenTree, node: Node, cells: _Cells) -> list[int]:
    """Return the next node's id for each code. A number above the threshold counts as code 2; a leaf stays put."""
    if "leaf" in node:
        return [node["id"]]
    split = node["split"]
    if "threshold" in split:
        return [node[split["missing"]], node["left"], node["right"]]
    unseen = node[split["unseen"]]
    child = dict.fromkeys(split["left_levels"], node["left"]) | dict.fromkeys(split["right_levels"], node["right"])
    levels = tree.features[cells.column[split["feature"]]]["levels"]
    return [node[split["missing"]], unseen, *(child.get(level, unseen) for level in levels)]


def _route(graph: GraphBuilder, tree: FrozenTree, nodes: list[Node], cells: _Cells) -> str:
    """Move every row down one level at a time, and return the [N] places of their leaves in `nodes`."""
    place_of = {node["id"]: place for place, node in enumerate(nodes)}
    place = graph.op("Add", cells.zero, graph.constant("root", place_of[0], np.int64))
    if depth := tree.measures()["depth"]:
        splits = [node.get("split") for node in nodes]
        exits = [[place_of[node_id] for node_id in _exits(tree, node, cells)] for node in nodes]
        used = [cells.column[split["feature"]] if split else len(cells.column) for split in splits]
        columns = graph.constant("split_columns", used, np.int64)
        thresholds = graph.constant("thresholds", [s.get("threshold", math.inf) if s else math.inf for s in splits])
        starts = graph.constant("exit_starts", np.cumsum([0, *map(len, exits[:-1])]), np.int64)
        table = graph.constant("exits", np.concatenate(exits), np.int64)
        for _ in range(depth):
            value, code = cells.pick(graph, graph.op("Gather", columns, place))
            above = graph.op("Greater", value, graph.op("Gather", thresholds, place))
            code = graph.op("Add", code, graph.op("Cast", above, to=TensorProto.INT64))
            place = graph.op("Gather", table, graph.op("Add", graph.op("Gather", starts, place), code))
    return graph.op("Squeeze", place, graph.constant("column_axis", [1], np.int64))


def _indicator(feature: Feature, term: Term) -> list[float]:
    """Return, for each code, the value of an `in` or `missing` term."""
    chosen = set(term["levels"]) if term["basis"] == "in" else set()
    return [term["basis"] == "missing", 0, *(level in chosen for level in feature.get("levels", ()))]


def _term_tables(tree: FrozenTree, leaves: list[Leaf], cells: _Cells) -> tuple[dict[str, np.ndarray], list[float]]:
    """Return (leaves, most terms) tables padded with zero terms, and the indicators that `starts` points into."""
    shape = len(leaves), max(len(leaf["terms"]) for leaf in leaves)
    tables = {name: np.zeros(shape) for name in ("fill", "low", "high", "knot")}
    tables |= {basis: np.zeros(shape, dtype=bool) for basis in ("linear", "square", "above", "below", "step")}
    tables["columns"], tables["starts"] = np.full(shape, len(cells.column), np.int64), np.zeros(shape, np.int64)
    tables["coef"] = np.zeros((*shape, len(leaves[0]["intercept"])))
    indicators = [0.0, 0.0]
    for row, leaf in enumerate(leaves):
        for slot, term in enumerate(leaf["terms"]):
            name, cell = term["feature"], (row, slot)
            tables["columns"][cell], tables["coef"][cell] = cells.column[name], term["coef"]
            if term["basis"] in ("in", "missing"):
                tables["starts"][cell] = len(indicators)
                indicators += _indicator(tree.features[cells.column[name]], term)
            else:
                tables[term["basis"]][cell] = True
                tables["fill"][cell], tables["knot"][cell] = leaf["fill"][name], term.get("knot", 0.0)
                tables["low"][cell], tables["high"][cell] = leaf.get("bounds", {}).get(name, (-math.inf, math.inf))
    return tables, indicators


def _score(graph: GraphBuilder, tree: FrozenTree, leaves: list[Leaf], cells: _Cells, place: str) -> str:
    """Return the [N, scores] scores."""
    intercept = graph.op("Gather", graph.constant("intercepts", [leaf["intercept"] for leaf in leaves]), place)
    if not any(leaf["terms"] for leaf in leaves):
        return intercept
    tables, indicators = _term_tables(tree, leaves, cells)
    of = {key: graph.op("Gather", graph.constant(f"term_{key}", t, t.dtype), place) for key, t in tables.items()}
    value, code = cells.pick(graph, of["columns"])
    filled = graph.op("Where", graph.op("IsNaN", value), of["fill"], value)
    x, floor = graph.op("Min", graph.op("Max", filled, of["low"]), of["high"]), graph.constant("hinge_floor", 0.0)
    bases = {
        "linear": x,
        "square": graph.op("Mul", x, x),
        "above": graph.op("Max", graph.op("Sub", x, of["knot"]), floor),
        "below": graph.op("Max", graph.op("Sub", of["knot"], x), floor),
        "step": graph.op("Cast", graph.op("Greater", x, of["knot"]), to=TensorProto.DOUBLE),
    }
    basis = graph.op("Gather", graph.constant("indicators", indicators), graph.op("Add", of["starts"], code))
    for name, values in bases.items():
        basis = graph.op("Where", of[name], values, basis)
    products = graph.op("Mul", graph.op("Unsqueeze", basis, graph.constant("score_axis", [2], np.int64)), of["coef"])
    total = graph.op("ReduceSum", products, graph.constant("term_axis", [1], np.int64), keepdims=0)
    return graph.op("Add", intercept, total)


def _link(graph: GraphBuilder, link: Link, scores: str, zero: str, width: int) -> str:
    if link == "identity":
        return scores
    if link == "log":
        return graph.op("Exp", graph.op("Min", scores, graph.constant("largest_log", LARGEST_LOG)))
    if link == "logistic":
        scores = graph.op("Concat", graph.op("Cast", zero, to=TensorProto.DOUBLE), scores, axis=1)
    if link != "probability":
        return graph.op("Softmax", scores, axis=1)
    floor = graph.constant("probability_floor", 0.0)
    weights = graph.op("Max", scores, floor)
    total = graph.op("ReduceSum", weights, graph.constant("class_axis", [1], np.int64))
    shares, equal = graph.op("Div", weights, total), graph.constant("equal_share", 1 / width)
    return graph.op("Where", graph.op("Greater", total, floor), shares, equal)
