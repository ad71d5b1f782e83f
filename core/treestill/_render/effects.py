"""What each feature does inside a leaf. An effect is the leaf's part of an explanation's contribution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from treestill._base.arrays import Floats
from treestill._render.branches import RuleCondition, admits_no_value, leaf_conditions
from treestill._render.formulas import terms_by_feature
from treestill._report.shapes import FidelityReport
from treestill._tree.document import Feature, Leaf, Term
from treestill._tree.frozen import FrozenTree

_POINTS_ON_A_PARABOLA = 33
Ends = tuple[float, float]

_DWARFS_BY = 5
_NOISE = 1e-6


@dataclass(frozen=True)
class Curve:
    """One feature's (points, scores) effects: at the numbers `x`, or at `levels`. Only what can reach the leaf is here.

    `spreads` is (terms, scores): the most that each term's standard deviation can be, given its range and mean.
    """

    feature: str
    x: Floats
    levels: list[str] | None
    effects: Floats
    missing: Floats | None
    terms: list[Term]
    spreads: Floats
    is_cut: tuple[bool, bool] = (False, False)  # Whether a few rows lie below `x`, and above it.

    def extent(self, scores: list[int]) -> tuple[float, float]:
        """Return the lowest and the highest effect, with 0 between them."""
        drawn = self.effects if self.missing is None else np.vstack([self.effects, self.missing])
        return float(drawn[:, scores].min(initial=0)), float(drawn[:, scores].max(initial=0))


def leaf_curves(tree: FrozenTree, leaf_id: int) -> list[Curve]:
    return curves_of(tree, tree.nodes[leaf_id]["leaf"], leaf_conditions(tree, leaf_id))


def curves_of(tree: FrozenTree, leaf: Leaf, reaching: list[RuleCondition]) -> list[Curve]:
    conditions = {condition["feature"]: condition for condition in reaching}
    return [
        _curve(tree, {**leaf, "terms": terms}, tree.features[tree.evaluator.column[name]], conditions.get(name))
        for name, terms in terms_by_feature(leaf).items()
    ]


def leading_terms(tree: FrozenTree, leaf_id: int, score: int) -> list[Term]:
    """Return the leaf's terms that act on this score, from the one that can move it most, less rounding noise."""
    curves = leaf_curves(tree, leaf_id)
    spreads = [pair for curve in curves for pair in zip(curve.spreads[:, score], curve.terms, strict=True)]
    ranked = sorted(spreads, key=lambda pair: -pair[0])
    return [term for spread, term in ranked if term["coef"][score] and spread >= 1e-6 * ranked[0][0]]


def _curve(tree: FrozenTree, leaf: Leaf, feature: Feature, condition: RuleCondition | None) -> Curve:
    """`leaf` has only this feature's terms."""
    name, terms, levels = feature["name"], leaf["terms"], feature.get("levels")
    if levels is None:
        x = _numbers(leaf, feature, condition)
    else:
        levels = (condition["levels"] or []) if condition else levels
        x = np.array(tree.evaluator.codes(name, levels), dtype=np.float64)
    matrix = np.broadcast_to(np.append(x, np.nan)[:, None], (len(x) + 1, len(tree.features)))
    bases = np.column_stack(list(tree.evaluator.term_values(leaf, matrix, np.arange(len(matrix)))))
    deviations, coefs = bases - [term["mean"] for term in terms], np.array([term["coef"] for term in terms])
    spreads = np.sqrt(deviations.max(axis=0, initial=0)) * np.sqrt(-deviations.min(axis=0, initial=0))
    effects = deviations @ coefs
    expects_missing = feature.get("has_missing") or any(term["basis"] == "missing" for term in terms)
    missing = effects[-1] if expects_missing and (condition is None or condition["missing"]) else None
    return Curve(name, x, levels, effects[:-1], missing, terms, spreads[:, None] * np.abs(coefs))


def _numbers(leaf: Leaf, feature: Feature, condition: RuleCondition | None) -> Floats:
    """Return the points between which the effect is straight, over the values that the leaf holds."""
    if condition and admits_no_value(condition):
        return np.empty(0)
    name, knots = feature["name"], [term["knot"] for term in leaf["terms"] if "knot" in term]
    low, high = leaf.get("bounds", {}).get(name) or feature.get("range") or _around(knots, leaf.get("fill", {}), name)
    if condition:
        floor = -math.inf if condition["above"] is None else condition["above"]
        ceiling = math.inf if condition["at_most"] is None else condition["at_most"]
        low, high = (min(max(end, floor), ceiling) for end in (low, high))
    curved = any(term["basis"] == "square" for term in leaf["terms"])
    points = np.linspace(low, high, _POINTS_ON_A_PARABOLA if curved else 2)
    corners = np.concatenate([knots, np.nextafter(knots, np.inf)])
    return np.unique(np.concatenate([points, corners[(corners > low) & (corners < high)]]))


def _around(knots: list[float], fill: dict[str, float], name: str) -> list[float]:
    """Choose a range for a tree that records none."""
    marks = [*knots, fill.get(name, 0.0)]
    margin = (max(marks) - min(marks) or abs(marks[0]) or 1) / 2
    return [min(marks) - margin, max(marks) + margin]


def usual_ranges(report: FidelityReport) -> dict[str, Ends]:
    """Return each number's 1st and 99th percentile, which are the ends of its curve of reliance."""
    grids = ((entry["feature"], entry["curve"]["values"]) for entry in report.get("reliance", []) if entry["curve"])
    return {name: (float(grid[0]), float(grid[-1])) for name, grid in grids if not isinstance(grid[0], str)}


def without_tails(curve: Curve, usual: Ends | None) -> Curve:
    """Cut off a tail that is longer than the whole of the usual range."""
    if usual is None or curve.levels is not None or len(curve.x) < 2:
        return curve
    (low, high), first, last = usual, curve.x[0], curve.x[-1]
    start, end = low if low - first > high - low else first, high if last - high > high - low else last
    if (start, end) == (first, last) or start >= end or low == high:
        return curve
    x = np.concatenate([[start], curve.x[(curve.x > start) & (curve.x < end)], [end]])
    effects = np.column_stack([np.interp(x, curve.x, column) for column in curve.effects.T])
    return replace(curve, x=x, effects=effects, is_cut=(bool(start > first), bool(end < last)))


def shared_extent(curves: Sequence[Curve], scores: list[int]) -> Ends:
    """Return a scale that holds all curves but the few, at most a fifth, that dwarf the rest."""
    extents = sorted((curve.extent(scores) for curve in curves), key=lambda ends: ends[0] - ends[1])
    spans = [high - low for low, high in extents]
    gaps = (
        count
        for count in range(1, len(spans) // 5 + 1)
        if _NOISE * spans[0] < spans[count] < spans[count - 1] / _DWARFS_BY
    )
    ends = [end for extent in extents[next(gaps, 0) :] for end in extent]
    return min(ends, default=0), max(ends, default=0)
