"""Collects the nodes and constants of an ONNX graph under names that cannot clash with a user's."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper


class GraphBuilder:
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
