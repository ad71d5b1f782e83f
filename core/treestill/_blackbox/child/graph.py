"""Look-ups in a model's main graph."""

from typing import Any

import onnx
from numpy.typing import NDArray

# These change a tensor's shape or type, and not what it means.
NEUTRAL = frozenset(["Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze"])
_LARGEST_CONSTANT = 100_000


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((onnx.helper.get_attribute_value(found) for found in node.attribute if found.name == name), default)


def decoded(values: Any) -> list[Any]:
    return [value.decode(errors="replace") if isinstance(value, bytes) else value for value in values]


class Graph:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes = list(graph.node)
        self._producers = {name: node for node in self.nodes for name in node.output}
        self._initializers = {tensor.name: tensor for tensor in graph.initializer}
        weights = {*self._initializers, *(tensor.values.name for tensor in graph.sparse_initializer)}
        self.inputs = [value for value in graph.input if value.name not in weights]
        self.outputs = list(graph.output)

    def origin(self, name: str) -> tuple[str, onnx.NodeProto | None]:
        """Follow a tensor back through neutral nodes, to its name there and the node that made it."""
        node = self._producers.get(name)
        for _ in self.nodes:  # A damaged graph can have a cycle.
            if node is None or node.op_type not in NEUTRAL or not node.input:
                break
            name = node.input[0]
            node = self._producers.get(name)
        return name, node

    def constant(self, name: str) -> NDArray[Any] | None:
        """Return a small constant, flattened."""
        name, node = self.origin(name)
        tensor = attribute(node, "value") if node and node.op_type == "Constant" else self._initializers.get(name)
        if not isinstance(tensor, onnx.TensorProto) or any(size > _LARGEST_CONSTANT for size in tensor.dims):
            return None
        return onnx.numpy_helper.to_array(tensor).ravel()
