"""The mutable tree that exists only while growing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from treestill._base.arrays import Floats, Indices, Mask
from treestill._fit.growth.design import Design
from treestill._fit.growth.terms import LeafFit, Term
from treestill._tree.document import Evidence


@dataclass(frozen=True)
class Sums:
    """The Gram sum of the constant, then the terms and the targets, each less its `centre`."""

    terms: list[Term]
    centre: Floats
    gram: Floats


@dataclass(frozen=True)
class Cut:
    """A split as plain data.

    A numeric cut has `threshold`, the largest value on the left. A categorical one has the level codes of both
    sides. `missing_left` is None where the node had no missing value; those then follow the larger side.
    `written` is a base version's threshold, which is stored as it is while it parts the rows in the same way.
    """

    column: int
    gain: float
    threshold: float | None = None
    left_levels: tuple[int, ...] = ()
    right_levels: tuple[int, ...] = ()
    missing_left: bool | None = None
    written: float | None = None
    sums: tuple[Sums, ...] = field(default=(), compare=False)  # of its two sides, if the search made them

    def goes_left(self, values: Floats, larger_is_left: bool = False) -> Mask:
        if self.threshold is not None:
            left = values <= self.threshold
        elif larger_is_left:
            left = ~np.isin(values, self.right_levels)
        else:
            left = np.isin(values, self.left_levels)
        left[np.isnan(values)] = larger_is_left if self.missing_left is None else self.missing_left
        return left

    def covering(self, values: Floats, goes_left: Mask) -> "Cut":
        """Return the cut as it was applied to other rows than its own: with their levels and missing values."""
        missing = np.isnan(values)
        cut = replace(self, missing_left=bool(goes_left[missing][0]) if missing.any() else None)
        if self.threshold is not None:
            return cut
        left, right = (np.bincount(values[side & ~missing].astype(np.int64)) for side in (goes_left, ~goes_left))
        return replace(
            cut, left_levels=tuple(left.nonzero()[0].tolist()), right_levels=tuple(right.nonzero()[0].tolist())
        )


@dataclass(eq=False)
class Node:
    """A leaf until it has `children`. Every node keeps its own fit, so pruning only has to drop them."""

    rows: Indices
    n_real: int
    parent: "Node | None" = None
    depth: int = 0
    fit: LeafFit = field(init=False)
    design: Design | None = None  # held from the fit until the split is proposed
    cut: Cut | None = None
    children: "tuple[Node, Node] | None" = None
    evidence: Evidence = field(default_factory=Evidence)

    def stop(self, reason: str) -> None:
        """Make this node a leaf, and record why."""
        self.cut = self.children = None
        self.evidence["stop"] = reason

    def holder(self, index: int) -> "Node":
        """Return the node that one of this leaf's terms belongs to."""
        node = self
        while self.fit.depths and node.parent and node.depth > self.fit.depths[index]:
            node = node.parent
        return node

    def bounds(self, ranges_in: Callable[["Node"], Floats]) -> Floats:
        """Return this leaf's (features, 2) bounds: a number's are those of the highest node that has a term of it."""
        bounds = ranges_in(self).copy()
        holders = [
            (self.holder(index), term.column) for index, term in enumerate(self.fit.terms) if self.fit.coef[index].any()
        ]
        for holder, column in sorted(holders, key=lambda pair: -pair[0].depth):
            bounds[column] = ranges_in(holder)[column]
        return bounds

    def walk(self) -> Iterator["Node"]:
        """Yield this node and those below it, in preorder, left first."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children or ())

    def leaves(self) -> list["Node"]:
        return [node for node in self.walk() if node.children is None]

    def route(self, x: Floats, rows: Indices) -> Iterator[tuple["Node", Indices]]:
        """Yield every node, in preorder, with those of `rows` that reach it. The rows may be new ones."""
        pending = [(self, rows)]
        while pending:
            node, reached = pending.pop()
            yield node, reached
            if node.cut and node.children:
                left, right = node.children
                goes_left = node.cut.goes_left(x[reached, node.cut.column], left.n_real >= right.n_real)
                pending += [(right, reached[~goes_left]), (left, reached[goes_left])]
