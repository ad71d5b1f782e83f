"""Sets validation rows aside, measures each size of tree on them, and picks the one to keep."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import NotRequired, TypeVar

import numpy as np
from typing_extensions import TypedDict

from treestill._base.arrays import Floats, Indices
from treestill._base.config import Config
from treestill._fit.growth.node import Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import column_summary
from treestill._tree.links import apply_link

READABLE_LEAVES = 8
_VALIDATION_SHARE = 0.2
_MOST_VALIDATION_ROWS = 5000
_FEWEST_VALIDATION_ROWS = 5
_MOST_SEARCH_ROWS = 60_000
_MOST_REAL_SHARE = 0.6
Tree = TypeVar("Tree")


@dataclass(frozen=True)
class Recipe:
    search_rows: int = 14_000  # for up to 8 leaves or a size of 40, and more in proportion
    refines: bool = True  # thresholds and knots, on all rows; without it, a scorecard is also searched in haste


class CurvePoint(TypedDict):
    leaves: int
    terms: int
    size: NotRequired[int]
    r2: float | None
    chosen: bool


@dataclass(frozen=True)
class Closeness:
    """A tree is close to the best if it leaves unexplained at most `factor` × what the best does, plus `margin`."""

    factor: float
    margin: float

    def holds(self, unexplained: float, best: float) -> bool:
        return unexplained <= self.factor * best + self.margin

    def smallest(self, trees: list[Tree], unexplained: list[float]) -> Tree:
        return next(tree for tree, share in zip(trees, unexplained, strict=True) if self.holds(share, min(unexplained)))


# Where the size is ours to choose, a larger tree must earn more than where the user has allowed it.
CLOSE_IF_FREE, CLOSE_IF_SET = Closeness(1.03, 0.0005), Closeness(1.002, 1e-6)


def reason_to_stop(leaf: Node, leaves: int, config: Config, most_leaves: int | None) -> str:
    if leaf.depth == config.max_depth:
        return "max_depth"
    if leaf.n_real < 2 * (config.min_samples_leaf or 1):
        return "min_samples_leaf"
    return "max_leaves" if leaves == most_leaves else "close_to_best"


def with_copies_together(order: Indices, originals: Indices) -> Indices:
    """Move each row of a permutation to where its original is."""
    return np.argsort(np.argsort(order)[originals], kind="stable")


class Validation:
    """Parts a sample into validation rows and `search`, the rows on which trees are tried.

    Validation rows stay in `search` with no weight, so that they count towards leaf sizes as they will in the end.
    Synthetic rows that descend from one are left out. `originals` gives the row that each real row is a copy of, and
    a row's copies all go where it does.
    """

    def __init__(
        self, sample: Sample, parents: Indices, search_rows: int, seed: int, originals: Indices | None = None
    ) -> None:
        order: Indices = np.random.default_rng([seed, *b"validation"]).permutation(sample.n_real)
        count = min(round(_VALIDATION_SHARE * len(order)), _MOST_VALIDATION_ROWS)
        if originals is not None:
            order = with_copies_together(order, originals)
            count = int(np.argmax(originals[order] == originals[order[count]]))
        held = order[: count if count >= _FEWEST_VALIDATION_ROWS else 0]
        self.rows = sample.take(np.sort(held))

        is_held = np.zeros(len(sample.x), dtype=bool)
        is_held[held] = True
        room = min(search_rows, _MOST_SEARCH_ROWS)
        synthetic = sample.n_real + np.flatnonzero(~is_held[parents].any(axis=1))
        real = np.sort(order[::-1][: max(round(_MOST_REAL_SHARE * room), room - len(synthetic))])
        rows = np.concatenate([real, synthetic[: room - len(real)]])
        self.search = replace(sample, weight=sample.weights * ~is_held).take(rows)
        self._real_share = len(real) / sample.n_real

    def leaf_size(self, least: int) -> int:
        """Return the real rows of `search` that all but ensure `least` among all real rows."""
        expected = least * self._real_share
        return min(least, math.ceil(expected + 3 * math.sqrt(expected) + 5))

    def unexplained(self, root: Node, clamps: bool = True) -> float | None:
        """Return 1 − R² on the validation rows, with leaves clamped as they will be, or None if it has no value."""
        held = self.rows
        if not len(held.x) or not np.ptp(held.outputs, axis=0).any():
            return None
        fitted = np.empty_like(held.outputs)
        for node, rows in root.route(held.x, held.all_rows):
            if node.children is None:
                fitted[rows] = apply_link(
                    held.link, node.fit.scores(held.x, rows, self._bounds(node) if clamps else None)
                )
        errors, spreads = ((fitted - held.outputs) ** 2).mean(axis=0), held.outputs.var(axis=0)
        if held.schema.task == "multi_output":
            return float(np.mean(errors[spreads > 0] / spreads[spreads > 0]))
        return float(errors.sum() / spreads.sum())

    def curve_point(self, root: Node, chosen: bool, clamps: bool = True) -> CurvePoint:
        leaves = root.leaves()
        held = [
            (leaf.holder(index), term)
            for leaf in leaves
            for index, term in enumerate(leaf.fit.terms)
            if leaf.fit.coef[index].any()
        ]
        unexplained = self.unexplained(root, clamps)
        r2 = None if unexplained is None else 1 - unexplained
        return {
            "leaves": len(leaves),
            "terms": len(held),
            "size": len(leaves) - 1 + len(set(held)),
            "r2": r2,
            "chosen": chosen,
        }

    def _bounds(self, leaf: Node) -> Floats:
        search = self.search
        bounds = leaf.bounds(cache(lambda node: column_summary(search.x, node.rows[search.weights[node.rows] > 0])[0]))
        bounds[np.array(self.search.n_levels) > 0] = -np.inf, np.inf
        return bounds
