"""Finds the inputs that can reach each output, and cuts out of a graph those that are not fed."""

from collections.abc import Collection, Iterable, Iterator

from onnx.onnx_pb import GraphProto, NodeProto

from treestill._blackbox.child.graph import NEUTRAL, Graph


def ancestors(graph: Graph, names: Iterable[str]) -> set[str]:
    """Return these tensors, and all that they are computed from."""
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) and name not in found:
            found.add(name)
            if (node := graph.producers.get(name)) is not None:
                pending.extend(read_by(node))
    return found


def read_by(node: NodeProto) -> Iterator[str]:
    """The branch of an If and the body of a Loop can read any tensor around them."""
    yield from node.input
    for attribute in node.attribute:
        for body in [*attribute.graphs, *([attribute.g] if attribute.HasField("g") else [])]:
            yield from (value.name for value in body.output)
            for inner in body.node:
                yield from read_by(inner)


def only_copies(graph: Graph, tensors: Iterable[str]) -> bool:
    """Whether nothing is computed on the way through these tensors."""
    operators = {graph.producers[name].op_type for name in tensors if name in graph.producers}
    return operators <= {*NEUTRAL, "Concat", "Constant"}


def remove_inputs(proto: GraphProto, names: Collection[str]) -> None:
    """Remove all that depends on them too: the runtime runs every node, and one could refuse a made-up value."""
    graph = Graph(proto)
    kept = ancestors(graph, [out.name for out in proto.output if ancestors(graph, [out.name]).isdisjoint(names)])
    for index in reversed(range(len(proto.node))):
        if kept.isdisjoint(proto.node[index].output):
            del proto.node[index]
    for index in reversed(range(len(proto.output))):
        if proto.output[index].name not in kept:
            del proto.output[index]
    for index in reversed(range(len(proto.input))):
        if proto.input[index].name in names:
            del proto.input[index]
