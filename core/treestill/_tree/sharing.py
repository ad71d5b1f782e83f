"""Terms that belong to a node above their leaves. Each leaf stores a copy, and a reader is shown just one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from treestill._tree.document import Leaf, Node, Term


def is_scorecard(nodes: Mapping[int, Node]) -> bool:
    return any("node" in term for node in nodes.values() if "leaf" in node for term in node["leaf"]["terms"])


def leaf_paths(nodes: Mapping[int, Node]) -> Iterator[list[int]]:
    """Yield the ids from the root to each leaf, from the leftmost leaf to the rightmost."""
    pending = [[0]]
    while pending:
        path = pending.pop()
        if "leaf" in (node := nodes[path[-1]]):
            yield path
        else:
            pending += [[*path, node["right"]], [*path, node["left"]]]


def own_terms(nodes: Mapping[int, Node]) -> dict[int, Leaf]:
    """Return, by node, the terms that belong to it, within a leaf that gives their bounds and fill."""
    own: dict[int, Leaf] = {}
    for path in leaf_paths(nodes):
        leaf = nodes[path[-1]]["leaf"]
        for holder, terms in _by_holder(leaf, path[-1]).items():
            own.setdefault(holder, {**leaf, "terms": terms})
    return own


def sharing_fault(nodes: Mapping[int, Node]) -> str:
    """Say which mark is untrue, if any is: a reader would then be shown another formula than the leaf's."""
    if not is_scorecard(nodes):
        return ""
    first_seen: dict[int, list[object]] = {}
    for path in leaf_paths(nodes):
        leaf = nodes[path[-1]]["leaf"]
        held = _by_holder(leaf, path[-1])
        if strays := held.keys() - set(path):
            return f"a term of node {path[-1]} is marked with node {min(strays)}, which is not above it"
        for holder in path:
            terms = [_meaning(term, leaf) for term in held.get(holder, ())]
            if first_seen.setdefault(holder, terms) != terms:
                return f"the terms marked with node {holder} are not the same in all its leaves"
    return ""


def _by_holder(leaf: Leaf, leaf_id: int) -> dict[int, list[Term]]:
    held = defaultdict(list)
    for term in leaf["terms"]:
        held[term.get("node", leaf_id)].append(term)
    return held


def _meaning(term: Term, leaf: Leaf) -> object:
    name = term["feature"]
    parts = name, term["basis"], term.get("knot"), term.get("levels"), term["coef"]
    return parts, leaf.get("bounds", {}).get(name), leaf.get("fill", {}).get(name)
