"""Look-ups in a model's main graph, and the element types that can be fed and read."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx.onnx_pb import GraphProto, NodeProto, TensorProto

# These change a tensor's shape or type, and not what it means.
NEUTRAL = frozenset(["Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze"])
_LONGEST_CONSTANT = 100_000


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    """Return an attribute that is a whole number, a string, a list of either or of floats, or a tensor."""
    for found in node.attribute:
        if found.name == name:
            values = {
                found.INT: found.i,
                found.INTS: list(found.ints),
                found.FLOATS: list(found.floats),
                found.STRING: _decoded([found.s])[0],
                found.STRINGS: _decoded(found.strings),
                found.TENSOR: found.t,
            }
            return values.get(found.type, default)
    return default


def _decoded(strings: Iterable[bytes]) -> list[str]:
    return [string.decode(errors="replace") for string in strings]


def values_of(tensor: TensorProto, most: int | None = None) -> list[Any] | None:
    if tensor.data_type not in DTYPES:
        return None
    if tensor.raw_data:
        return np.frombuffer(tensor.raw_data, DTYPES[tensor.data_type])[:most].tolist()
    if tensor.data_type == TensorProto.FLOAT16:  # Its bits are kept as whole numbers.
        return np.array(tensor.int32_data[:most], np.uint16).view(np.float16).tolist()
    numbers = tensor.int64_data or tensor.int32_data or tensor.float_data or tensor.double_data
    return list(numbers[:most]) or _decoded(tensor.string_data)


class Graph:
    def __init__(self, graph: GraphProto) -> None:
        self.nodes = list(graph.node)
        self.producers = {name: node for node in self.nodes for name in node.output}
        self._initializers = {tensor.name: tensor for tensor in graph.initializer}
        weights = {*self._initializers, *(tensor.values.name for tensor in graph.sparse_initializer)}
        self.inputs = [value for value in graph.input if value.name not in weights]
        self.outputs = list(graph.output)

    def origin(self, name: str) -> tuple[str, NodeProto | None]:
        """Follow a tensor back through neutral nodes, to its name there and the node that made it."""
        node = self.producers.get(name)
        for _ in self.nodes:  # A damaged graph can have a cycle.
            if node is None or node.op_type not in NEUTRAL or not node.input:
                break
            name = node.input[0]
            node = self.producers.get(name)
        return name, node

    def constant(self, name: str) -> list[Any] | None:
        """Return a constant of numbers or strings, flattened."""
        name, node = self.origin(name)
        tensor = attribute(node, "value") if node and node.op_type == "Constant" else self._initializers.get(name)
        return values_of(tensor, _LONGEST_CONSTANT) if isinstance(tensor, TensorProto) else None


DTYPES: dict[int, str] = {
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
    TensorProto.FLOAT16: "float16",
    TensorProto.STRING: "object",
    TensorProto.BOOL: "bool",
} | {
    TensorProto.DataType.Value(f"{sign}int{bits}".upper()): f"{sign}int{bits}"
    for sign in ("", "u")
    for bits in (8, 16, 32, 64)
}
