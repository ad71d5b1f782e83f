"""A node's residuals and scores, in the unit-free form that the tests of GUIDE, MOB and CTree take."""

from collections.abc import Iterable

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.design import Design
from treestill._fit.growth.gram import REORDER
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import column_summary

# A direction with less than this share of the largest one's sum of squares is rounding noise.
_NEGLIGIBLE = 1e-10
_EXACT_OUTPUT = 1e-20
# Further outputs join a test only while it stays affordable, and has rows enough to tell anything.
_MOST_SCORES = 200
_ROWS_PER_SCORE = 5


def varying_columns(sample: Sample, rows: Indices, columns: Iterable[int]) -> list[int]:
    """Return the columns that are not constant on these rows. Missing counts as a value."""
    bounds, _, missing = column_summary(sample.x, rows)
    varies = (bounds[:, 0] < bounds[:, 1]) | ((missing > 0) & (missing < len(rows)))
    return [column for column in columns if varies[column]]


def residual_directions(design: Design, most: int) -> Floats:
    """Return the leading principal components of the standardised residuals; for one output, those residuals."""
    residuals, width = design.residuals, design.width
    gram = design.residual_gram[width:, width:]
    if len(gram) == 1:
        return residuals / np.sqrt(gram)
    unexplained = gram.diagonal() > _EXACT_OUTPUT * design.gram.diagonal()[width:]
    scale = np.sqrt(np.where(unexplained, gram.diagonal(), np.inf))
    return residuals @ (_whitener(gram / np.outer(scale, scale))[:, :most] / scale[:, None])


def whitened_scores(design: Design) -> Floats:
    """Return an orthonormal (rows, k) basis of the scores: each design column times each residual."""
    basis = design.matrix[:, : design.width] @ design.whitener
    rows, rank = basis.shape
    directions = residual_directions(design, max(1, min(_MOST_SCORES, rows // _ROWS_PER_SCORE) // rank))
    scores = (directions[:, :, None] * basis[:, None, :]).reshape(rows, -1)
    return scores @ _whitener(scores.T @ scores)


def _whitener(gram: Floats) -> Floats:
    """Return the map to orthonormal principal components, the largest first."""
    sizes, axes = np.linalg.eigh(gram)
    kept = np.flatnonzero(sizes > _NEGLIGIBLE * sizes[-1])[::-1]
    return axes[:, kept] / np.sqrt(sizes[kept])


@njit(cache=True, nogil=True, fastmath=REORDER)
def running_norms(scores: Floats, order: Indices) -> Floats:
    """Return the squared length of the sum of the first i rows in `order`, for i from 0 to all."""
    running, norms = np.zeros(scores.shape[1]), np.zeros(len(order) + 1)
    for i in range(len(order)):
        row, norm = scores[order[i]], 0.0
        for a in range(len(running)):
            running[a] += row[a]
            norm += running[a] * running[a]
        norms[i + 1] = norm
    return norms


@njit(cache=True, nogil=True)
def group_sums(values: Floats, groups: Indices, count: int) -> tuple[Floats, Floats]:
    """Return each group's sum of rows, and its size."""
    sums, sizes = np.zeros((count, values.shape[1])), np.zeros(count)
    for i in range(len(values)):
        sizes[groups[i]] += 1
        for a in range(values.shape[1]):
            sums[groups[i], a] += values[i, a]
    return sums, sizes
