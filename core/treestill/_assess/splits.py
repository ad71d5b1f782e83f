"""Tells whether two trees have about the same split."""

from dataclasses import dataclass

import numpy as np

from treestill._base.arrays import Columns, Mask
from treestill._tree.conditions import Condition
from treestill._tree.document import Split
from treestill._tree.encoding import encode
from treestill._tree.frozen import FrozenTree

_MOST_ROWS_APART = 0.1


@dataclass(frozen=True)
class AppliedSplit:
    """A split with the rows that reach it, and the side that it would give to every row."""

    node: int
    split: Split
    reached: Mask
    left: Mask

    @property
    def feature(self) -> str:
        return self.split["feature"]

    @property
    def condition(self) -> str:
        return Condition(self.feature).narrowed(self.split, "left").in_words()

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


def applied_splits(tree: FrozenTree, columns: Columns, most: int) -> list[AppliedSplit]:
    """Return up to `most` of the tree's splits, those nearest the root first."""
    matrix, evaluator = encode(tree.features, columns), tree.evaluator
    splits: list[AppliedSplit] = []
    queue = [(tree.nodes[0], np.ones(len(matrix), dtype=bool))]
    for node, reached in queue:
        if "split" in node and len(splits) < most:
            left = evaluator.goes_left(node["split"], matrix[:, evaluator.column[node["split"]["feature"]]])
            splits.append(AppliedSplit(node["id"], node["split"], reached, left))
            queue += [(tree.nodes[node["left"]], reached & left), (tree.nodes[node["right"]], reached & ~left)]
    return splits
