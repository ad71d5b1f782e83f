"""Moves a split, or a step, to where the models on its two sides fit the rows best."""

from dataclasses import replace

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.decimals import shortest_decimal
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.sample import Sample
from treestill._fit.tuning.losses import Loss

# Further off, a side's model was never fitted to anything like the rows that it would get.
_SHARE_OF_ROWS_IN_REACH = 0.15


def retuned_cut(sample: Sample, loss: Loss, node: Node, least_gain: float = 0.0, slack: float = 0.0) -> Cut | None:
    """Return a better cut for the subtrees that the node has, or one with fewer digits that costs at most `slack`."""
    assert node.cut and node.children
    cut, rows = node.cut, node.rows[~np.isnan(sample.x[node.rows, node.cut.column])]
    values = sample.x[rows, cut.column]
    if cut.threshold is not None:
        rows, values = (array[within_reach(values, cut.threshold)] for array in (rows, values))
    left, right = (row_losses(sample, loss, child, rows) for child in node.children)
    left_cost = (left - right) * sample.weights[rows]
    if cut.threshold is None:
        by_level = np.bincount(values.astype(np.int64), left_cost, sample.n_levels[cut.column])
        moves = {code for code in cut.left_levels if by_level[code] > least_gain}
        moves |= {code for code in cut.right_levels if by_level[code] < -least_gain}
        left_levels, right_levels = (tuple(sorted(moves ^ set(side))) for side in (cut.left_levels, cut.right_levels))
        return replace(cut, left_levels=left_levels, right_levels=right_levels) if moves else None
    threshold = best_threshold(values, left_cost, slack)
    if threshold is None or left_cost @ (1.0 * (values <= cut.threshold) - (values <= threshold)) <= least_gain - slack:
        return None
    return replace(cut, threshold=threshold)


def within_reach(values: Floats, threshold: float) -> Indices:
    """Return the positions of the values near `threshold`, with all their ties."""
    ordered, below = np.sort(values), int(np.count_nonzero(values <= threshold))
    reach = 1 + int(_SHARE_OF_ROWS_IN_REACH * len(values))
    low, high = ordered[max(below - reach, 0)], ordered[min(below + reach, len(values)) - 1]
    return np.flatnonzero((low <= values) & (values <= high))


def best_threshold(values: Floats, left_cost: Floats, slack: float) -> float | None:
    """Return the shortest threshold that costs at most `slack` more than the best. A row that goes left pays."""
    distinct, index = np.unique(values, return_inverse=True)
    costs = np.cumsum(np.bincount(index, left_cost))[:-1]
    if not len(costs):
        return None
    best = int(costs.argmin())
    too_dear = np.flatnonzero(costs > costs[best] + slack)
    low = float(distinct[too_dear[too_dear < best].max(initial=-1) + 1])
    high = float(distinct[too_dear[too_dear > best].min(initial=len(costs))])
    found = shortest_decimal(low, high, float(distinct[best]), lambda threshold: threshold < high)
    return float(distinct[best]) if found is None else found


def row_losses(sample: Sample, loss: Loss, root: Node, rows: Indices) -> Floats:
    """Return the unweighted loss of each of the ascending `rows` under this subtree."""
    losses = np.empty(len(rows))
    for node, reached in root.route(sample.x, rows):
        if node.children is None:
            scores = node.fit.scores(sample.x, reached)
            losses[np.searchsorted(rows, reached)] = loss.of_rows(sample.outputs[reached], scores)
    return losses
