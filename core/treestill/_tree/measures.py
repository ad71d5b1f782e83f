"""How large a tree is, what it splits on, and how alike two trees' partitions are."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NotRequired

from typing_extensions import TypedDict

from treestill._base.arrays import Indices, np
from treestill._base.errors import DataError
from treestill._tree.document import Node
from treestill._tree.sharing import own_terms


class Measures(TypedDict):
    """`complexity` counts nodes and stumps; `path_complexity` those that one fitting row meets, on average.

    `size` is the splits plus the terms, a shared one counted once. `terms` counts it in each of its leaves.
    """

    leaves: int
    depth: int
    terms: int
    size: NotRequired[int]
    effective_df: float
    mean_leaf_df: float
    split_features: list[str]
    split_shares: dict[str, float]
    complexity: int
    path_complexity: float


def measure(nodes: Mapping[int, Node]) -> Measures:
    """Measure a tree, given its nodes by id."""
    rows_split: Counter[str] = Counter()
    leaves: list[tuple[Node, int]] = []
    pending = [(nodes[0], 0)]
    while pending:
        node, depth = pending.pop()
        if "leaf" in node:
            leaves.append((node, depth))
        else:
            rows_split[node["split"]["feature"]] += node["n"]
            pending += [(nodes[node["right"]], depth + 1), (nodes[node["left"]], depth + 1)]
    df = sum(node["leaf"].get("df", len(node["leaf"]["terms"]) + 1) for node, _ in leaves)
    stumps = [len(node["leaf"].get("stumps", ())) for node, _ in leaves]
    met = sum(node["n"] * (depth + 1 + count) for (node, depth), count in zip(leaves, stumps, strict=True))
    return {
        "leaves": len(leaves),
        "depth": max(depth for _, depth in leaves),
        "terms": sum(len(node["leaf"]["terms"]) for node, _ in leaves),
        "size": len(leaves) - 1 + sum(len(own["terms"]) for own in own_terms(nodes).values()),
        "effective_df": float(df),
        "mean_leaf_df": df / len(leaves),
        "split_features": [name for name, _ in rows_split.most_common()],
        "split_shares": {name: rows / max(rows_split.total(), 1) for name, rows in rows_split.most_common()},
        "complexity": len(nodes) + sum(stumps),
        "path_complexity": met / max(nodes[0]["n"], 1),
    }


def rand_index(first: Any, second: Any) -> float:
    """Return the share of row pairs that two partitions, such as two trees' `apply`, both join or both separate."""
    one, other = (np.unique(np.ravel(leaves), return_inverse=True)[1] for leaves in (first, second))
    if len(one) != len(other):
        raise DataError(f"The partitions must cover the same rows, but have {len(one)} and {len(other)}.")
    pairs = len(one) * (len(one) - 1) / 2
    if not pairs:
        return 1.0
    disagreements = _joined(one) + _joined(other) - 2 * _joined(one * (other.max() + 1) + other)
    return 1 - disagreements / pairs


def _joined(groups: Indices) -> float:
    sizes = np.unique(groups, return_counts=True)[1].astype(np.float64)
    return float((sizes * (sizes - 1)).sum() / 2)
