"""Sets validation rows aside, measures each size of tree on them, and picks the smallest that is close to the best."""

import math
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import TypedDict

from treestill._base.arrays import Floats, Indices
from treestill._fit.auto.plans import Plan
from treestill._fit.growth.node import Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import column_summary
from treestill._tree.links import apply_link

_VALIDATION_SHARE = 0.2
_MOST_VALIDATION_ROWS = 5000
_FEWEST_VALIDATION_ROWS = 5
_SEARCH_ROWS_PER_LEAF = 1750
_MOST_SEARCH_ROWS = 60_000
_MOST_REAL_SHARE = 0.6


class CurvePoint(TypedDict):
    leaves: int
    terms: int
    r2: float | None
    chosen: bool


@dataclass(frozen=True)
class Closeness:
    """A tree is close to the best if it leaves unexplained at most `factor` × what the best does, plus `margin`."""

    factor: float
    margin: float

    def smallest(self, plans: list[Plan], unexplained: list[float]) -> Plan:
        bar = self.factor * min(unexplained) + self.margin
        return next(plan for plan, share in zip(plans, unexplained, strict=True) if share <= bar)


class Validation:
    """Parts a sample into validation rows and `search`, the rows on which trees are tried.

    Validation rows stay in `search` with no weight, so that they count towards leaf sizes as they will in the end.
    Synthetic rows that descend from one are left out.
    """

    def __init__(self, sample: Sample, parents: Indices, leaves: int, seed: int) -> None:
        order = np.random.default_rng([seed, *b"validation"]).permutation(sample.n_real)
        count = min(round(_VALIDATION_SHARE * len(order)), _MOST_VALIDATION_ROWS)
        held = order[: count if count >= _FEWEST_VALIDATION_ROWS else 0]
        self.rows = sample.take(np.sort(held))

        is_held = np.zeros(len(sample.x), dtype=bool)
        is_held[held] = True
        room = min(_SEARCH_ROWS_PER_LEAF * max(leaves, 8), _MOST_SEARCH_ROWS)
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
        terms = sum(int(leaf.fit.coef.any(axis=1).sum()) for leaf in root.leaves())
        unexplained = self.unexplained(root, clamps)
        r2 = None if unexplained is None else 1 - unexplained
        return {"leaves": len(root.leaves()), "terms": terms, "r2": r2, "chosen": chosen}

    def _bounds(self, leaf: Node) -> Floats:
        bounds = column_summary(self.search.x, leaf.rows[self.search.weights[leaf.rows] > 0])[0]
        bounds[np.array(self.search.n_levels) > 0] = -np.inf, np.inf
        return bounds
