"""A scorecard as tables of points: each node's terms, merged into one curve for each feature."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from treestill._render.branches import RuleCondition, admits_no_value, branches
from treestill._render.formulas import terms_by_feature
from treestill._render.spelling import rounded, signed, visible
from treestill._tree.conditions import exact_number, level_set
from treestill._tree.document import Feature, Leaf, Term
from treestill._tree.frozen import FrozenTree
from treestill._tree.sharing import is_scorecard, own_terms

HOW_TO_ADD = (
    "Add up the points from 'All rows' down to a row's leaf, and that leaf's base. Within a range, points run in a "
    "straight line. A value that ends one range and starts the next belongs to the first. A value below or above all "
    "the ranges gets the points of the nearest end."
)
_DIGITS_OF_AN_END = 7


@dataclass(frozen=True)
class Band:
    """A range of numbers, some levels, or the missing value. Its points run from `start` to `end`, by `rate` a unit."""

    values: str
    start: float
    end: float
    rate: float = 0.0

    def points(self, digits: int) -> str:
        ends = (self.start, self.end) if self.rate else (self.start,)
        return " to ".join(signed(points, digits) if points else "0" for points in ends)


@dataclass(frozen=True)
class Table:
    feature: str
    bands: list[Band]

    @property
    def span(self) -> float:
        ends = [points for band in self.bands for points in (band.start, band.end)]
        return float(max(ends) - min(ends))


class Points:
    """A slope's points start from 0 at the low end of its range. The leaves' bases make up for that.

    `own` gives each node's terms, where they are to be shown at other nodes than those that they belong to.
    """

    def __init__(self, tree: FrozenTree, own: dict[int, Leaf] | None = None) -> None:
        self._tree, self.branches = tree, branches(tree)
        self._features = {feature["name"]: feature for feature in tree.features}
        self.own: dict[int, Leaf] = {}
        for node_id, leaf in (own or own_terms(tree.nodes)).items():
            # Effects are measured from a term's `mean`, so this makes them the points.
            terms: list[Term] = [
                {**term, "mean": self._ends(node_id, leaf, term["feature"])[0] if term["basis"] == "linear" else 0.0}
                for term in leaf["terms"]
            ]
            self.own[node_id] = {**leaf, "terms": terms}

    @classmethod
    def of(cls, tree: FrozenTree) -> "Points | None":
        """Return the tree's points, if it is a scorecard of straight pieces with ends."""
        return cls(tree) if cls.has_pieces(tree) and is_scorecard(tree.nodes) else None

    @staticmethod
    def has_pieces(tree: FrozenTree) -> bool:
        return all(
            term["basis"] in ("in", "missing")
            or (term["basis"] != "square" and term["feature"] in leaf.get("bounds", {}))
            for leaf in (tree.nodes[leaf_id]["leaf"] for leaf_id in tree.conditions)
            for term in leaf["terms"]
        )

    def base(self, leaf_id: int, score: int) -> float:
        terms = (term for at in self.branches[leaf_id].path if at in self.own for term in self.own[at]["terms"])
        intercept = self._tree.nodes[leaf_id]["leaf"]["intercept"][score]
        return intercept + sum(term["coef"][score] * term["mean"] for term in terms)

    def tables(self, node_id: int, score: int, brief: bool = False) -> list[Table]:
        """Return the node's own points for one score, from the feature whose points differ most.

        A `brief` table has no line for a missing number where the reference rows had none.
        """
        if node_id not in self.own:
            return []
        leaf, tables = self.own[node_id], []
        for name, terms in terms_by_feature({**leaf, "terms": [t for t in leaf["terms"] if t["coef"][score]]}).items():
            feature, condition = self._features[name], self._condition(node_id, name)
            missing = sum(term["coef"][score] for term in terms if term["basis"] == "missing")
            curve = [term for term in terms if term["basis"] != "missing"]
            if not curve:
                bands = [Band("given", 0.0, 0.0)]
            elif "levels" in feature:
                bands = list(_level_bands(feature, condition, curve, score))
            else:
                bands = list(_ranges(curve, score, *self._ends(node_id, leaf, name)))
                low, high = leaf["bounds"][name]
                missing += _points_at(curve, score, min(max(leaf["fill"][name], low), high))
            is_expected = feature.get("has_missing") or curve != terms
            if (is_expected or not (brief or "levels" in feature)) and (condition is None or condition["missing"]):
                bands.append(Band("missing", missing, missing))
            tables.append(Table(name, bands))
        return sorted(tables, key=lambda table: -table.span)

    def _condition(self, node_id: int, name: str) -> RuleCondition | None:
        return next((condition for condition in self.branches[node_id].reaching if condition["feature"] == name), None)

    def _ends(self, node_id: int, leaf: Leaf, name: str) -> tuple[float, float]:
        """Return a number's bounds, less what cannot reach the node."""
        (low, high), condition = leaf["bounds"][name], self._condition(node_id, name)
        if condition is None or admits_no_value(condition):
            return low, high
        floor, ceiling = condition["above"], condition["at_most"]
        start = low if floor is None else min(max(floor, low), high)
        return start, high if ceiling is None else min(max(ceiling, start), high)


def _level_bands(feature: Feature, condition: RuleCondition | None, terms: list[Term], score: int) -> Iterator[Band]:
    by_points: dict[float, list[str]] = {}
    sets = [(set(term["levels"]), term["coef"][score]) for term in terms]
    for level in (condition["levels"] or []) if condition else feature["levels"]:
        if points := sum(coef for levels, coef in sets if level in levels):
            by_points.setdefault(points, []).append(level)
    for points, levels in sorted(by_points.items(), reverse=True):
        yield Band(visible(level_set(levels)), points, points)
    yield Band("any other", 0.0, 0.0)


def _ranges(terms: list[Term], score: int, low: float, high: float) -> Iterator[Band]:
    knots = sorted({term["knot"] for term in terms if "knot" in term and low <= term["knot"] < high})
    edges = [(low, rounded(low, _DIGITS_OF_AN_END)), *((knot, exact_number(knot)) for knot in knots)]
    for index, ((start, first), (end, last)) in enumerate(pairwise([*edges, (high, rounded(high, _DIGITS_OF_AN_END))])):
        rate = sum(term["coef"][score] * _slope(term, start) for term in terms) if end > start else 0.0
        at_end = _points_at(terms, score, end)
        values = f"{first} to {last}"
        if not rate and knots and index in (0, len(knots)):
            values = f"over {first}" if index else f"up to {last}"
        at_start = _points_at(terms, score, start, just_above=index > 0)
        yield Band(values, at_start, at_end, rate)


def _slope(term: Term, start: float) -> float:
    """Return the slope of a term's basis just above `start`."""
    if term["basis"] in ("above", "below"):
        return float(start >= term["knot"]) - (term["basis"] == "below")
    return float(term["basis"] == "linear")


def _points_at(terms: list[Term], score: int, number: float, just_above: bool = False) -> float:
    total = 0.0
    for term in terms:
        past = number - term.get("knot", 0.0)
        is_past = past > 0 or (just_above and past == 0)
        value = {"linear": number, "above": max(past, 0.0), "below": max(-past, 0.0)}.get(term["basis"], is_past)
        total += term["coef"][score] * (value - term["mean"])
    return total
