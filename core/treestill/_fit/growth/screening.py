"""A cheap estimate of each feature's best gain, to spare a large node the full search on most of them."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.design import Design
from treestill._fit.growth.gram import REORDER
from treestill._fit.growth.scans import assign_bins

# Rows × features × width² that a node may spend on searching every feature.
_FULL_SEARCH_WORK = 3e8
_SAMPLED_ROWS, MOST_ROWS_UNSAMPLED = 20_000, 40_000
_BINS = 32
_ROWS_PER_EDGE = 32
_FINALISTS = 3
# A feature estimated below this share of the best is no finalist.
_CONTENDER = 0.4


def needs_screening(design: Design, columns: Sequence[int]) -> bool:
    work = len(design.rows) * len(columns) * len(design.gram) ** 2
    return work > _FULL_SEARCH_WORK and design.width > 1 and len(columns) > _FINALISTS


def thinned(design: Design) -> Design:
    """Return the same problem on a seeded sample of the rows, or itself if it has few."""
    if len(design.rows) <= MOST_ROWS_UNSAMPLED:
        return design
    # Not a stride, which could fall in step with a pattern in the table.
    chosen = np.sort(np.random.default_rng(0).choice(len(design.rows), _SAMPLED_ROWS, replace=False))
    return Design(design.sample, design.rows[chosen], design.terms, design.fill)


def shortlist(design: Design, columns: Sequence[int]) -> Sequence[int]:
    """Return the few columns that are worth a search."""
    estimates = estimate_gains(design, columns)
    leaders = np.argsort(-estimates, kind="stable")[:_FINALISTS]
    return sorted(columns[index] for index in leaders if estimates[index] >= _CONTENDER * estimates.max())


def estimate_gains(design: Design, columns: Sequence[int]) -> Floats:
    """Estimate gains, up to a common factor, from sums of residual × design, which cost a width less than Gram sums."""
    design = thinned(design)
    roots, values = design.matrix[:, 0].copy(), _gather(design.sample.x, design.rows, np.array(columns))
    return np.array([_estimate(design, roots, *feature) for feature in zip(values, columns, strict=True)])


def group_scores(design: Design, groups: Indices, count: int) -> tuple[Floats, Floats]:
    """Return each group's whitened sum of residual × design, (count, scores × rank), and its weight."""
    sums, weights = _sum_scores(design.matrix, design.width, groups, count)
    return (sums @ design.whitener).reshape(count, -1), weights


def _estimate(design: Design, roots: Floats, values: Floats, column: int) -> float:
    if n_levels := design.sample.n_levels[column]:
        groups = np.where(np.isnan(values), n_levels, values).astype(np.int64)
        pulls, weights = group_scores(design, groups, n_levels + 1)
        occurs = weights > 0
        spread = pulls[occurs] / np.sqrt(weights[occurs] / design.gram[0, 0])[:, None]
        return float(np.linalg.norm(spread, 2) ** 2) if occurs.sum() > 1 else 0.0

    glimpse = np.sort(values[:: 1 + len(values) // (_BINS * _ROWS_PER_EDGE)])
    glimpse = glimpse[~np.isnan(glimpse)]
    if not len(glimpse):
        return 0.0
    edges = np.unique(glimpse[np.arange(_BINS) * len(glimpse) // _BINS])
    bins, count = assign_bins(values, edges), len(edges) + 2
    pulls, weights = group_scores(design, bins, count)
    share = np.cumsum(weights) / weights.sum()
    parts = (share > 0) & (np.cumsum(weights[::-1])[::-1] > weights)
    drift = (np.cumsum(pulls, axis=0) - share[:, None] * pulls.sum(axis=0))[parts]
    gains = (drift**2).sum(axis=1) / np.maximum(share * (1 - share), 1e-12)[parts] * design.gram[0, 0] / weights.sum()
    # That takes both sides to be spread like the node, which is untrue of the cut feature itself.
    if column in design.sample.leaf_columns:
        gains += _own_line_gains(roots, design.residuals, values - glimpse[len(glimpse) // 2], bins, count)[parts]
    return float(gains.max(initial=0.0))


@njit(cache=True, nogil=True)
def _gather(x: Floats, rows: Indices, columns: Indices) -> Floats:
    """Return the (columns, rows) values, in blocks that are a cache line wide."""
    values = np.empty((len(columns), len(rows)))
    for start in range(0, len(rows), 8):
        for j in range(len(columns)):
            for i in range(start, min(start + 8, len(rows))):
                values[j, i] = x[rows[i], columns[j]]
    return values


@njit(cache=True, nogil=True, fastmath=REORDER)
def _sum_scores(matrix: Floats, width: int, groups: Indices, count: int) -> tuple[Floats, Floats]:
    sums, weights = np.zeros((count, matrix.shape[1] - width, width)), np.zeros(count)
    for i in range(len(matrix)):
        group = np.uint64(groups[i])
        weights[group] += matrix[i, 0] * matrix[i, 0]
        for score in range(sums.shape[1]):
            residual = matrix[i, np.uint64(width + score)]
            for a in range(width):
                sums[group, score, a] += residual * matrix[i, a]
    return sums, weights


@njit(cache=True, nogil=True)
def _own_line_gains(roots: Floats, residuals: Floats, values: Floats, bins: Indices, count: int) -> Floats:
    """For a cut after each bin, what a slope in the feature itself gains on the two sides."""
    scores = residuals.shape[1]
    sums = np.zeros((count, 3 + 2 * scores))
    for i in range(len(roots)):
        root, own = roots[i], np.uint64(bins[i])
        z = 0.0 if np.isnan(values[i]) else root * values[i]
        sums[own, 0] += root * root
        sums[own, 1] += root * z
        sums[own, 2] += z * z
        for score in range(scores):
            sums[own, 3 + 2 * score] += root * residuals[i, score]
            sums[own, 4 + 2 * score] += z * residuals[i, score]
    for b in range(1, count):
        for a in range(sums.shape[1]):
            sums[b, a] += sums[b - 1, a]
    gains = np.zeros(count)
    for b in range(count):
        for side in (sums[b], sums[-1] - sums[b]):
            spread = side[2] - side[1] ** 2 / side[0] if side[0] > 0 else 0.0
            if spread > 1e-9 * sums[-1, 2]:
                for score in range(scores):
                    gains[b] += (side[4 + 2 * score] - side[1] * side[3 + 2 * score] / side[0]) ** 2 / spread
    return gains
