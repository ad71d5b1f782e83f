"""The one grower: best-first growth within the limits, with everything else left to a strategy."""

import heapq
import itertools
from collections.abc import Callable
from typing import Protocol

import numpy as np

from treestill._base.arrays import Indices
from treestill._base.config import Config
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.sample import Sample

Progress = Callable[[float], None]


class Strategy(Protocol):
    def fit(self, node: Node) -> None:
        """Set `node.fit`, and `node.design` if `propose` needs it."""

    def propose(self, node: Node) -> Cut | str:
        """Return the node's split, or the reason to stop. Evidence goes on the node.

        Splits are made in the order of their gain, which therefore must be comparable between nodes.
        """


def grow(sample: Sample, strategy: Strategy, config: Config, progress: Progress, rows: Indices | None = None) -> Node:
    """Grow a tree on `rows` (default: all), and return its root. `config` must be resolved."""
    rows = np.arange(len(sample.x)) if rows is None else rows
    root = Node(rows, sample.count_real(rows))
    waiting: list[tuple[float, int, Node]] = []
    arrival = itertools.count()
    leaves, work_done = 1, 0.0
    expected_work = len(rows) * (1 + min(config.max_depth or 20, np.log2(config.max_leaves or len(rows)) + 1))

    def examine(node: Node) -> None:
        nonlocal work_done
        strategy.fit(node)
        outcome = _limit_reached(node, leaves, config) or strategy.propose(node)
        node.design = None
        if isinstance(outcome, str):
            node.stop(outcome)
        else:
            node.cut, node.evidence["gain"] = outcome, outcome.gain
            # Rounded, so that noise in the last digits cannot order equal gains.
            heapq.heappush(waiting, (-float(f"{outcome.gain:.9e}"), next(arrival), node))
        work_done += len(node.rows)
        progress(min(work_done / expected_work, 1.0))

    examine(root)
    while waiting and leaves != config.max_leaves:
        leaves += 1
        for child in divide(sample, heapq.heappop(waiting)[2]):
            examine(child)
    for _, _, node in waiting:
        node.stop("max_leaves")
    return root


def divide(sample: Sample, node: Node) -> tuple[Node, Node]:
    """Apply the node's cut, and return its new, unfitted children."""
    assert node.cut is not None
    goes_left = node.cut.goes_left(sample.x[node.rows, node.cut.column])
    left, right = (
        Node(rows, sample.count_real(rows), node, node.depth + 1)
        for rows in (node.rows.compress(goes_left), node.rows.compress(~goes_left))
    )
    node.children = left, right
    return node.children


def _limit_reached(node: Node, leaves: int, config: Config) -> str | None:
    if node.depth == config.max_depth:
        return "max_depth"
    if node.n_real < 2 * (config.min_samples_leaf or 1):
        return "min_samples_leaf"
    return "max_leaves" if leaves == config.max_leaves else None
