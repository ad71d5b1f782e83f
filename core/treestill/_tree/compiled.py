"""A compiled twin of `BatchEvaluator.run`, for batches large enough to repay loading the compiler."""

from collections.abc import Callable
from functools import partial
from typing import get_args

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices, Mask
from treestill._tree.batch import BatchEvaluator
from treestill._tree.document import Basis

_BASIS_CODES = {basis: code for code, basis in enumerate(get_args(Basis))}
_LINEAR, _SQUARE, _ABOVE, _BELOW, _STEP, _IN, _MISSING = range(len(_BASIS_CODES))
_NODE = np.dtype(
    [(name, np.int64) for name in ("column", "left", "right", "missing", "levels", "first_term", "end_term")]
    + [("threshold", np.float64)]
)
_TERM = np.dtype(
    [(name, np.int64) for name in ("column", "basis", "levels")]
    + [(name, np.float64) for name in ("knot", "fill", "low", "high")]
)


def compile_tree(tree: BatchEvaluator) -> Callable[[Floats], tuple[Indices, Floats]]:
    """Return the function that gives a matrix's leaf ids and its (rows, scores) scores."""
    ids = sorted(tree.nodes, key=lambda node_id: node_id != 0)
    position = {node_id: index for index, node_id in enumerate(ids)}
    n_scores = len(tree.nodes[0]["mean_score"])
    intercepts = np.zeros((len(ids), n_scores))
    nodes: list[tuple[float, ...]] = []
    terms: list[tuple[float, ...]] = []
    coefs: list[list[float]] = []
    level_flags: list[bool] = []

    def flag_levels(flags: Mask) -> int:
        """Store one flag per code, the unseen code's first, and return where code 0 is."""
        level_flags.extend(flags.tolist())
        return len(level_flags) - len(flags) + 1

    for index, node in enumerate(map(tree.nodes.__getitem__, ids)):
        if split := node.get("split"):
            left, right = position[node["left"]], position[node["right"]]
            levels = (
                -1 if "threshold" in split else flag_levels(tree.goes_left(split, tree.all_codes(split["feature"])))
            )
            missing = left if split["missing"] == "left" else right
            nodes.append(
                (tree.column[split["feature"]], left, right, missing, levels, 0, 0, split.get("threshold", 0.0))
            )
            continue
        leaf, first_term = node["leaf"], len(terms)
        intercepts[index] = leaf["intercept"]
        for term in leaf["terms"]:
            name = term["feature"]
            levels = flag_levels(np.isin(tree.all_codes(name), tree.codes(name, term.get("levels", ()))))
            bounds = leaf.get("bounds", {}).get(name, (-np.inf, np.inf))
            fill = leaf.get("fill", {}).get(name, 0.0)
            terms.append((tree.column[name], _BASIS_CODES[term["basis"]], levels, term.get("knot", 0.0), fill, *bounds))
            coefs.append(term["coef"])
        nodes.append((-1, 0, 0, 0, -1, first_term, len(terms), 0.0))

    tables = (
        np.array(ids),
        np.array(nodes, dtype=_NODE),
        np.array(terms, dtype=_TERM),
        np.array(level_flags, dtype=bool),
    )
    return partial(_run, *tables, intercepts, np.array(coefs, dtype=np.float64).reshape(-1, n_scores))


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
                if term.basis == _LINEAR:
                    pass
                elif term.basis == _ABOVE:
                    number = max(number - term.knot, 0.0)
                elif term.basis == _BELOW:
                    number = max(term.knot - number, 0.0)
                elif term.basis == _STEP:
                    number = 1.0 * (number > term.knot)
                elif term.basis == _IN:
                    number = 0.0 if np.isnan(value) else 1.0 * level_flags[term.levels + int(value)]
                elif term.basis == _SQUARE:
                    number *= number
                else:
                    number = 1.0 * np.isnan(value)
                total += number * coefs[np.uint64(t), score]
            scores[i, score] = total
    return reached, scores
