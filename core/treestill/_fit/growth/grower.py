"""The one grower: best-first growth within the limits, with everything else left to a strategy."""

import heapq
import itertools
from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from treestill._base.arrays import Indices
from treestill._base.config import Config
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.prefetch import column_of
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.threads import both

_ROWS_WORTH_A_THREAD = 5000

Progress = Callable[[float], None]


class Strategy(Protocol):
    def fit(self, node: Node) -> None:
        """Set `node.fit`, and `node.design` if `propose` needs it."""

    def propose(self, node: Node) -> Cut | str:
        """Return the node's split, or the reason to stop. Evidence goes on the node.

        Splits are made in the order of their gain, which therefore must be comparable between nodes.
        """


def grow(
    sample: Sample,
    strategy: Strategy,
    config: Config,
    progress: Progress,
    rows: Indices | None = None,
    in_pairs: bool = False,
) -> Node:
    """Grow a tree on `rows` (default: all), and return its root. `config` must be resolved.

    `in_pairs` gives two large siblings a thread each, for a strategy in which neither affects the other.
    """
    rows = sample.all_rows if rows is None else rows
    root = Node(rows, sample.count_real(rows))
    waiting: list[tuple[float, int, Node]] = []
    arrival = itertools.count()
    leaves, work_done = 1, 0.0
    expected_work = len(rows) * (1 + min(config.max_depth or 20, np.log2(config.max_leaves or len(rows)) + 1))

    def examine(node: Node) -> Cut | str:
        strategy.fit(node)
        outcome = _limit_reached(node, leaves, config) or strategy.propose(node)
        node.design = None
        return outcome

    def record(node: Node, outcome: Cut | str) -> None:
        nonlocal work_done
        if isinstance(outcome, str):
            node.stop(outcome)
        else:
            node.cut, node.evidence["gain"] = outcome, outcome.gain
            # Rounded, so that noise in the last digits cannot order equal gains.
            heapq.heappush(waiting, (-float(f"{outcome.gain:.9e}"), next(arrival), node))
        work_done += len(node.rows)
        progress(min(work_done / expected_work, 1.0))

    record(root, examine(root))
    while waiting and leaves != config.max_leaves:
        leaves += 1
        children = divide(sample, heapq.heappop(waiting)[2])
        if in_pairs and min(len(child.rows) for child in children) >= _ROWS_WORTH_A_THREAD:
            outcomes: Iterable[Cut | str] = both(examine, *children)
        else:
            outcomes = map(examine, children)
        for child, outcome in zip(children, outcomes, strict=True):
            record(child, outcome)
    for _, _, node in waiting:
        node.stop("max_leaves")
    return root


def divide(sample: Sample, node: Node) -> tuple[Node, Node]:
    """Apply the node's cut, and return its new, unfitted children."""
    assert node.cut is not None
    goes_left = node.cut.goes_left(column_of(sample.x, node.rows, node.cut.column))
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
