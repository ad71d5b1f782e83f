"""Runs a flat tree in compiled code, for batches large enough to repay loading the compiler."""

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices, Mask
from treestill._tree.flat import ABOVE, BELOW, IN, LINEAR, SQUARE, STEP, FlatTree


def run_compiled(tree: FlatTree, matrix: Floats) -> tuple[Indices, Floats]:
    """Return each row's leaf id and its (rows, scores) scores."""
    matrix = np.require(matrix, np.float64, ["C", "W"])  # One array type, so that the kernel is compiled once.
    return _run(tree.ids, tree.nodes, tree.terms, tree.level_flags, tree.intercepts, tree.coefs, matrix)


@njit(cache=True, nogil=True)
def _run(
    ids: Indices,
    nodes: np.ndarray,
    terms: np.ndarray,
    level_flags: Mask,
    intercepts: Floats,
    coefs: Floats,
    matrix: Floats,
) -> tuple[Indices, Floats]:
    reached, scores = np.empty(len(matrix), dtype=np.int64), np.empty((len(matrix), coefs.shape[1]))
    for i in range(len(matrix)):
        at = 0
        while nodes[at].column >= 0:
            node = nodes[at]
            value = matrix[i, node.column]
            if np.isnan(value):
                at = node.missing
            else:
                left = value <= node.threshold if node.levels < 0 else level_flags[node.levels + int(value)]
                at = node.right + left * (node.left - node.right)
        reached[i] = ids[at]
        for score in range(coefs.shape[1]):
            total = intercepts[at, score]
            for t in range(nodes[at].first_term, nodes[at].end_term):
                term = terms[np.uint64(t)]
                value = matrix[i, np.uint64(term.column)]
                number = min(max(term.fill if np.isnan(value) else value, term.low), term.high)
                if term.basis == LINEAR:
                    pass
                elif term.basis == ABOVE:
                    number = max(number - term.knot, 0.0)
                elif term.basis == BELOW:
                    number = max(term.knot - number, 0.0)
                elif term.basis == STEP:
                    number = 1.0 * (number > term.knot)
                elif term.basis == IN:
                    number = 0.0 if np.isnan(value) else 1.0 * level_flags[term.levels + int(value)]
                elif term.basis == SQUARE:
                    number *= number
                else:
                    number = 1.0 * np.isnan(value)
                total += number * coefs[np.uint64(t), score]
            scores[i, score] = total
    return reached, scores
