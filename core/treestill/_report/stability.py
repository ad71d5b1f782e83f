"""How much the tree's shape depends on which rows it happened to be fitted to."""

from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np

from treestill._base.arrays import Columns, Indices, Mask
from treestill._report.rows import Rows
from treestill._report.section_shapes import SplitRecurrence, Stability
from treestill._tree.conditions import Condition, merge
from treestill._tree.document import Node, Side, Split
from treestill._tree.encoding import encode
from treestill._tree.frozen import FrozenTree
from treestill._tree.measures import rand_index

_MOST_ROWS_APART = 0.1
_ROWS_COMPARED = 2_000
_MOST_SPLITS = 127
SIDES: tuple[Side, Side] = ("left", "right")


@dataclass(frozen=True)
class AppliedSplit:
    """A split with the rows that reach it, and the side that it would give to every row."""

    node: int
    split: Split
    reached: Mask
    left: Mask
    path: tuple[tuple[Split, Side], ...] = ()

    @property
    def feature(self) -> str:
        return self.split["feature"]

    @property
    def condition(self) -> str:
        return Condition(self.feature).narrowed(self.split, "left").in_words()

    def rows_on(self, side: Side) -> Mask:
        return self.reached & (self.left if side == "left" else ~self.left)

    def words_on(self, side: Side, tree: FrozenTree) -> list[str]:
        """Return the conditions for reaching one side."""
        return [words_for(condition, tree) for condition in merge([*self.path, (self.split, side)])]

    def distance(self, other: "AppliedSplit") -> float:
        """Return the share of this split's rows that the other would part differently."""
        differs = float((self.left != other.left)[self.reached].mean()) if self.reached.any() else 0.5
        # Which set of levels is called left is arbitrary.
        return differs if "threshold" in self.split else min(differs, 1 - differs)

    def cuts_as(self, other: "AppliedSplit") -> bool:
        """Whether the threshold is the same, or the levels that both name are parted alike."""
        one, two = self.split, other.split
        if "threshold" in one or "threshold" in two:
            return one.get("threshold") == two.get("threshold")
        shared = {*one["left_levels"], *one["right_levels"]} & {*two["left_levels"], *two["right_levels"]}
        return shared & set(one["left_levels"]) in (shared & set(two["left_levels"]), shared & set(two["right_levels"]))

    def resembles(self, other: "AppliedSplit") -> bool:
        if other.feature != self.feature:
            return False
        if other.split == self.split:
            return True
        # A split that sets few rows apart is close to any other that does, so the margin shrinks with its small side.
        share = float(self.left[self.reached].mean()) if self.reached.any() else 0.0
        return self.distance(other) <= min(_MOST_ROWS_APART, share / 2, (1 - share) / 2)


def words_for(condition: Condition, tree: FrozenTree) -> str:
    """Missing values are mentioned only if the reference rows had some."""
    words, feature = condition.in_words(), tree.features[tree.evaluator.column[condition.feature]]
    has_both = condition.missing and feature.get("has_missing") and words != condition.in_words_for(None)
    return f"({words} or missing)" if has_both else words


def applied_splits(tree: FrozenTree, columns: Columns, most: int) -> list[AppliedSplit]:
    """Return up to `most` of the tree's splits, those nearest the root first."""
    matrix, evaluator = encode(tree.features, columns), tree.evaluator
    splits: list[AppliedSplit] = []
    queue: list[tuple[Node, Mask, tuple[tuple[Split, Side], ...]]] = [(tree.nodes[0], np.ones(len(matrix), bool), ())]
    for node, reached, path in queue:
        if "split" in node and len(splits) < most:
            left = evaluator.goes_left(node["split"], matrix[:, evaluator.column[node["split"]["feature"]]])
            splits.append(own := AppliedSplit(node["id"], node["split"], reached, left, path))
            queue += [(tree.nodes[node[side]], own.rows_on(side), (*path, (own.split, side))) for side in SIDES]
    return splits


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
