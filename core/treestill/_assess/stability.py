"""How much the tree's shape depends on which rows it happened to be fitted to."""

from itertools import combinations
from statistics import fmean

import numpy as np

from treestill._assess.rows import Rows
from treestill._assess.section_shapes import SplitRecurrence, Stability
from treestill._assess.splits import applied_splits
from treestill._base.arrays import Indices
from treestill._tree.frozen import FrozenTree
from treestill._tree.measures import rand_index

_ROWS_COMPARED = 2_000
_MOST_SPLITS = 127


def stability(tree: FrozenTree, refits: list[FrozenTree], refit_rows: int, rows: Rows) -> Stability | str:
    """Compare refits with one another and with the tree, by how they part `rows`, or say why not."""
    if not refits:
        return "stability_runs is 0."
    columns = rows.first(_ROWS_COMPARED).columns
    partitions = [(refit.n_leaves, refit.apply(columns)) for refit in refits]
    pairs = [(one[0] == other[0], rand_index(one[1], other[1])) for one, other in combinations(partitions, 2)]
    adjusted = [adjusted_rand_index(one[1], other[1]) for one, other in combinations(partitions, 2)]
    equal = [index for same_size, index in pairs if same_size]
    unavailable = {}
    if not pairs:
        unavailable["rand_index"] = unavailable["adjusted_rand_index"] = (
            "One refit makes no pair: set stability_runs to 2 or more."
        )
    if not equal:
        unavailable["rand_index_equal_leaves"] = "No two refits have the same number of leaves."
    own = tree.apply(columns)
    rivals = [applied_splits(refit, columns, _MOST_SPLITS) for refit in refits]
    splits: list[SplitRecurrence] = [
        {
            "node": split.node,
            "feature": split.feature,
            "condition": split.condition,
            "recurrence": fmean(any(map(split.resembles, others)) for others in rivals),
            "feature_recurrence": fmean(any(split.feature == other.feature for other in others) for others in rivals),
        }
        for split in applied_splits(tree, columns, _MOST_SPLITS)
    ]
    return {
        "runs": len(refits),
        "rows": refit_rows,
        "rand_index": fmean(index for _, index in pairs) if pairs else None,
        "pairs": len(pairs),
        "rand_index_equal_leaves": fmean(equal) if equal else None,
        "equal_leaf_pairs": len(equal),
        "rand_index_to_tree": fmean(rand_index(own, leaves) for _, leaves in partitions),
        "adjusted_rand_index": fmean(adjusted) if adjusted else None,
        "adjusted_rand_index_to_tree": fmean(adjusted_rand_index(own, leaves) for _, leaves in partitions),
        "min_leaves": min(refit.n_leaves for refit in refits),
        "max_leaves": max(refit.n_leaves for refit in refits),
        "splits": splits,
        "unavailable": unavailable,
    }


def adjusted_rand_index(first: Indices, second: Indices) -> float:
    """Rescale the Rand index so that unrelated partitions score 0. With many leaves, they would score nearly 1."""
    one, other = (rand_index(leaves, np.zeros_like(leaves)) for leaves in (first, second))
    chance = one * other + (1 - one) * (1 - other)
    return (rand_index(first, second) - chance) / (1 - chance) if chance < 1 else 1.0
