"""Finds a graph's heads, its tree ensembles and linear layers, and cuts out the encoder that feeds them."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx.onnx_pb import AttributeProto, ModelProto, NodeProto, TensorProto

from treestill._blackbox.child.graph import Graph, attribute, values_of
from treestill._blackbox.child.pruning import ancestors
from treestill._blackbox.description import split_choice, split_part
from treestill._blackbox.wire import Message

_TREES = ("TreeEnsembleRegressor", "TreeEnsembleClassifier", "TreeEnsemble")
_HEADS = (*_TREES, "LinearRegressor", "LinearClassifier", "MatMul", "Gemm")
_ANYWHERE = """Identity Cast Constant Concat Reshape Flatten Squeeze Unsqueeze Transpose Shape Gather Slice Split
    ArrayFeatureExtractor Scaler Add Sub Mul Div Neg"""
# Between the numbers that the graph names, each of these only rises or only falls. So no step can hide from a search.
_BEFORE = f"""{_ANYWHERE} Imputer OneHotEncoder OneHot LabelEncoder CategoryMapper FeatureVectorizer Binarizer Log Sqrt
    Clip Max Min Where IsNaN Equal Less Greater LessOrEqual GreaterOrEqual Not And Or ConstantOfShape Expand""".split()
_BY_CELL = """Identity Cast Scaler Imputer LabelEncoder CategoryMapper Binarizer Add Sub Mul Div Neg Log Sqrt Clip Max
    Min Where IsNaN Equal Less Greater LessOrEqual GreaterOrEqual Not And Or"""
_AFTER = f"{_ANYWHERE} Sum Mean ReduceSum ReduceMean Abs Sigmoid Softmax Exp Normalizer".split()
_MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"]
_MOST_NODES, _MOST_CONSTANTS = 600_000, 50_000


class _Unreadable(Exception):
    pass


def read_heads(model: ModelProto, choices: Collection[str]) -> tuple[Message, list[NDArray[Any]]]:
    """Return what `Heads` holds, or why the graph is no sum of heads. The model becomes the encoder."""
    try:
        return _read(model, choices)
    except _Unreadable as error:
        return {"unreadable": str(error)}, []


def _read(model: ModelProto, choices: Collection[str]) -> tuple[Message, list[NDArray[Any]]]:
    graph, names = Graph(model.graph), [output.name for output in model.graph.output]
    constants = _named_constants(model)
    heads = _heads(graph, constants, {split_part(split_choice(choice, names)[0], names)[0] for choice in choices})
    taps = list(dict.fromkeys(head.input[0] for head in heads))
    kept = ancestors(graph, taps)
    encoder = [node for node in model.graph.node if not kept.isdisjoint(node.output)]
    if strange := [node.op_type for node in encoder if node.op_type not in _BEFORE]:
        raise _Unreadable(f"Its columns pass through {strange[0]:.40} before they reach its trees or coefficients.")
    _refuse_mixtures(graph, encoder)
    sizes = (len(one.ints) for head in heads for one in head.attribute if one.name == "nodes_featureids")
    if sum(sizes) > _MOST_NODES:
        raise _Unreadable(f"Its trees have over {_MOST_NODES:,} nodes.")

    nodes, roots, members = [np.empty((0, 7))], [np.empty(0)], [np.empty(0)]
    leaves, weights, margins = [np.empty((0, 3))], [np.empty((0, 4))], 0
    for head in heads:
        tap, first = taps.index(head.input[0]), sum(map(len, nodes))
        if head.op_type in _TREES:
            own, starts, values = _numbered_trees(head) if head.op_type == "TreeEnsemble" else _listed_trees(head)
            nodes.append(np.column_stack([np.full(len(own), tap), np.add(own, [0, 0, 0, first, first, 0])]))
            roots.append(starts + first)
            leaves.append(np.add(values, [first, margins, 0]))
            members.append(_numbers(head, "membership_values"))
            margins += int(values[:, 1].max(initial=0)) + 1
        else:
            matrix = _coefficients(head, constants)
            columns, targets = np.nonzero(matrix)
            weights.append(
                np.column_stack([np.full(len(columns), tap), columns, margins + targets, matrix[columns, targets]])
            )
            margins += matrix.shape[1]

    named = [*_constants(model, encoder, kept)]
    numbers = np.unique([value for value in named if not isinstance(value, str)])
    words = sorted({value for value in named if isinstance(value, str)})
    if len(numbers) + len(words) > _MOST_CONSTANTS:
        raise _Unreadable(f"Its encoders name over {_MOST_CONSTANTS:,} values.")
    content = np.frombuffer(_encoder(model, encoder, taps, kept), np.uint8)
    parts = [*(np.concatenate(own) for own in (nodes, roots, members, leaves, weights)), numbers, content]
    return {"taps": len(taps), "margins": margins, "words": words}, [
        part if part.ndim == 2 else part[None] for part in parts
    ]


def _refuse_mixtures(graph: Graph, encoder: list[NodeProto]) -> None:
    """A trial could miss the rare rows on which a second column counts. So cells may meet only their own copies."""
    sources = {value.name: value.name for value in graph.inputs}
    for node in encoder:
        if any(name in graph.producers and name not in sources for name in node.input):
            raise _Unreadable("Its nodes are out of order.")
        own = {sources.get(name, "") for name in node.input if node.op_type != "Shape"} - {""}
        if len(own) > 1 and node.op_type not in ("Concat", "FeatureVectorizer"):
            raise _Unreadable("One of its encoded columns is made from several of the table's.")
        sources |= {
            name: (min(own) if node.op_type in _BY_CELL.split() else name) if own else "" for name in node.output
        }


def _named_constants(model: ModelProto) -> dict[str, Any]:
    made = {node.output[0]: attribute(node, "value") for node in model.graph.node if node.op_type == "Constant"}
    return made | {tensor.name: tensor for tensor in model.graph.initializer}


def _heads(graph: Graph, constants: Collection[str], outputs: Collection[str]) -> list[NodeProto]:
    heads, seen, pending = {}, set(), sorted(outputs)
    while pending:
        if not (name := pending.pop()) or name in seen or name in constants:
            continue
        seen.add(name)
        if (node := graph.producers.get(name)) is None:
            raise _Unreadable("A column reaches its output without passing through trees or coefficients.")
        if node.op_type in _HEADS:
            heads[node.output[0]] = node
        elif node.op_type in _AFTER:
            pending += node.input
        else:
            raise _Unreadable(f"Its output comes through {node.op_type:.40}, and is no sum of trees or coefficients.")
    if not heads:
        raise _Unreadable("It has no trees or coefficients.")
    return [*heads.values()]


def _numbers(node: NodeProto, name: str) -> NDArray[np.float64]:
    found = attribute(node, name, None) or attribute(node, f"{name}_as_tensor", [])
    return np.array((values_of(found) or []) if isinstance(found, TensorProto) else found, dtype=np.float64)


def _padded(numbers: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    return np.pad(numbers, (0, count - len(numbers)))


def _listed_trees(node: NodeProto) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return (column, mode, threshold, if true, if false, NaN is true) nodes, the roots, and (node, target, weight)."""
    trees, ids = (_numbers(node, f"nodes_{name}").astype(np.int64) for name in ("treeids", "nodeids"))
    order = np.argsort(keys := trees << 32 | ids, kind="stable")

    def position(of_trees: NDArray[Any], numbers: NDArray[Any]) -> NDArray[Any]:
        wanted = of_trees.astype(np.int64) << 32 | numbers.astype(np.int64)
        return order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]

    codes = {mode: code for code, mode in enumerate(_MODES)}
    modes = [codes[mode] for mode in attribute(node, "nodes_modes", [])]
    children = [position(trees, _numbers(node, f"nodes_{side}nodeids")) for side in ("true", "false")]
    missing = _padded(_numbers(node, "nodes_missing_value_tracks_true"), len(ids))
    nodes = np.column_stack(
        [_numbers(node, "nodes_featureids"), modes, _numbers(node, "nodes_values"), *children, missing]
    )
    kind = "target" if node.op_type == "TreeEnsembleRegressor" else "class"
    at, target, weight = (_numbers(node, f"{kind}_{name}") for name in ("nodeids", "ids", "weights"))
    values = np.column_stack([position(_numbers(node, f"{kind}_treeids"), at), target, weight])
    return nodes, np.sort(np.unique(trees, return_index=True)[1]), values


def _numbered_trees(node: NodeProto) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Likewise. Here the leaves are numbered apart, and are put after the branches."""
    columns, targets = _numbers(node, "nodes_featureids"), _numbers(node, "leaf_targetids")
    children = [
        _numbers(node, f"nodes_{side}nodeids") + len(columns) * _numbers(node, f"nodes_{side}leafs")
        for side in ("true", "false")
    ]
    missing = _padded(_numbers(node, "nodes_missing_value_tracks_true"), len(columns))
    branches = np.column_stack(
        [columns, _numbers(node, "nodes_modes"), _numbers(node, "nodes_splits"), *children, missing]
    )
    nodes = np.vstack([branches, np.tile([0, _MODES.index("LEAF"), 0, 0, 0, 0], (len(targets), 1))])
    values = np.column_stack([len(columns) + np.arange(len(targets)), targets, _numbers(node, "leaf_weights")])
    return nodes, _numbers(node, "tree_roots"), values


def _coefficients(node: NodeProto, constants: dict[str, Any]) -> NDArray[np.float64]:
    """Return (columns, targets). Intercepts and factors need no reading: they are found from the model's answers."""
    if node.op_type.startswith("Linear"):
        targets = (
            attribute(node, "targets", 1) if node.op_type == "LinearRegressor" else len(_numbers(node, "intercepts"))
        )
        return _numbers(node, "coefficients").reshape(targets or 1, -1).T
    tensor: Any = constants.get(node.input[1])
    values = values_of(tensor) if isinstance(tensor, TensorProto) and len(tensor.dims) in (1, 2) else None
    if values is None or attribute(node, "transA", 0) or not set(node.input[2:]) <= {"", *constants}:
        raise _Unreadable("It multiplies columns by something other than a table of coefficients.")
    matrix = np.array(values, dtype=np.float64).reshape(tensor.dims[0], -1)
    return matrix.T if attribute(node, "transB", 0) else matrix


def _constants(model: ModelProto, nodes: Collection[NodeProto], tensors: Collection[str]) -> Iterator[float | str]:
    found = [tensor for tensor in model.graph.initializer if tensor.name in tensors]
    for value in (*found, *(attribute(node, one.name, one.f) for node in nodes for one in node.attribute)):
        listed = (
            (values_of(value) or [])
            if isinstance(value, TensorProto)
            else value
            if isinstance(value, list)
            else [value]
        )
        yield from (one if isinstance(one, str) else float(one) for one in listed if isinstance(one, str | int | float))


def _encoder(model: ModelProto, nodes: Collection[NodeProto], taps: list[str], tensors: Collection[str]) -> bytes:
    """Return a model with the same inputs, whose outputs, from `treestill_tap0` on, are what the heads are fed."""
    encoder = ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    if not any(opset.domain in ("", "ai.onnx") for opset in model.opset_import):
        encoder.opset_import.add(version=13)
    graph, constants = encoder.graph, {tensor.name for tensor in model.graph.initializer}
    graph.name = "encoder"
    graph.node.extend(nodes)
    graph.input.extend(value for value in model.graph.input if value.name in tensors or value.name not in constants)
    graph.initializer.extend(tensor for tensor in model.graph.initializer if tensor.name in tensors)
    for index, tap in enumerate(taps):
        cast = graph.node.add(op_type="Cast", input=[tap], output=[f"treestill_tap{index}"])
        cast.attribute.add(name="to", type=AttributeProto.INT, i=TensorProto.DOUBLE)
        graph.output.add(name=cast.output[0]).type.tensor_type.elem_type = TensorProto.DOUBLE
    return encoder.SerializeToString()
