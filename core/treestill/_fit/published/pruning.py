"""Cost-complexity pruning (Breiman, Friedman, Olshen and Stone), at a price per leaf that cross-validation picks."""

import heapq
from collections.abc import Callable
from functools import partial

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._base.config import Config
from treestill._fit.growth.grower import Progress, Strategy, grow
from treestill._fit.growth.node import Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import column_summary

_FOLDS = 5


def grow_and_prune(sample: Sample, strategy: Callable[[Config], Strategy], config: Config, progress: Progress) -> Node:
    """Grow as far as the size limits allow, then keep the smallest subtree within one standard error of the best."""

    def report(done: int, share: float) -> None:
        progress((done + share) / (_FOLDS + 1))

    config = config.model_copy(update={"gamma": 0.0})
    root = grow(sample, strategy(config), config, partial(report, 0))
    if root.children is None:
        return root
    limits = price_limits(root)
    steps = np.unique(list(limits.values()))
    steps = steps[steps > 0]
    # One price inside each range over which the best subtree stays the same.
    prices = np.concatenate([[0.0], np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), [np.inf]])

    # Smaller leaves in proportion, or the folds' trees could not grow as far as the one that they stand for.
    least = max(1, (config.min_samples_leaf or 1) * (_FOLDS - 1) // _FOLDS)
    config = config.model_copy(update={"min_samples_leaf": least})
    in_folds, totals = strategy(config), np.zeros((2, len(prices)))
    shuffled = np.random.default_rng(config.seed).permutation(sample.n_real)
    for fold in range(_FOLDS):
        held_out = np.sort(shuffled[fold::_FOLDS])
        rows = np.delete(np.arange(len(sample.x)), held_out)
        tree = grow(sample, in_folds, config, partial(report, 1 + fold), rows)
        totals += _held_out_loss(sample, tree, held_out, prices * len(rows) / len(sample.x))

    loss, squares = totals
    best = loss.argmin()
    standard_error = np.sqrt(max(squares[best] - loss[best] ** 2 / sample.n_real, 0.0))
    price = prices[loss <= loss[best] + standard_error].max()
    for node, limit in limits.items():
        if limit <= price:
            node.stop("cost_complexity")
    return root


def price_limits(root: Node) -> dict[Node, float]:
    """Return for each inner node the price per leaf from which it is better off as a leaf."""
    limits: dict[Node, float] = {}
    # Per subtree, its splits in the groups that are pruned together: (−gain per split, splits), best first.
    groups: dict[Node, list[tuple[float, int]]] = {}
    for node in reversed(list(root.walk())):
        if node.children is None:
            groups[node] = []
            continue
        smaller, below = sorted((groups.pop(child) for child in node.children), key=len)
        for group in smaller:
            heapq.heappush(below, group)
        gain, splits = node.fit.sse - sum(child.fit.sse for child in node.children), 1
        while below and -below[0][0] >= gain / splits:
            loss_per_split, count = heapq.heappop(below)
            gain, splits = gain - loss_per_split * count, splits + count
        limits[node] = gain / splits
        heapq.heappush(below, (-limits[node], splits))
        groups[node] = below
    return limits


def _held_out_loss(sample: Sample, root: Node, rows: Indices, prices: Floats) -> Floats:
    """Return the sum of the rows' losses and of their squares, for the tree pruned at each price."""
    limits = price_limits(root)
    totals: dict[Node, Floats] = {}
    for node, reached in reversed(list(root.route(sample.x, rows))):
        scores = node.fit.scores(sample.x, reached, column_summary(sample.x, node.rows)[0])
        loss = ((scores - sample.target[reached]) ** 2).sum(axis=1)
        if sample.weight is not None:
            loss *= sample.weight[reached]
        totals[node] = np.array([[loss.sum()], [loss @ loss]])
        if node.children:
            left, right = (totals.pop(child) for child in node.children)
            totals[node] = np.where(limits[node] <= prices, totals[node], left + right)
    return totals[root]
