"""The tree's own account of one row: its path, its rule, and contributions that add up to its score."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from operator import itemgetter
from typing import TYPE_CHECKING, Literal, NotRequired, cast

from typing_extensions import TypedDict

from treestill._base.arrays import Row, Value
from treestill._tree.conditions import EVERY_ROW, exact_number
from treestill._tree.document import Feature, Label, Leaf, Node, Side, Split, Stump, Term
from treestill._tree.links import apply_link_to_row

if TYPE_CHECKING:
    from treestill._tree.frozen import FrozenTree

# Adding to this changes no number, not even the sign of a zero.
_NOTHING = -0.0


class Comparison(TypedDict):
    """A test that the row passed. It reads `value op threshold` or `value op levels`, and is true as read."""

    feature: str
    op: Literal["<=", ">", "in", "not in", "is missing"]
    threshold: NotRequired[float]
    levels: NotRequired[list[str]]
    value: Value
    side: Side


class Step(Comparison):
    """A split on the row's path, with the fitting rows and their mean output on the side that it took."""

    node: int
    n: int
    mean_output: list[float]


class StumpVote(Comparison):
    """A stump of an additive leaf, with the side that the row took. The leaf's output is the mean of these."""

    n: int
    output: list[float]


class Answer(TypedDict):
    """A classifier's output is its probabilities in class order. A regressor has no label."""

    output: list[float]
    label: Label | None


class Contribution(TypedDict):
    feature: str
    value: Value
    effect: list[float]


class TreeExplanation(TypedDict):
    """Per score, `baseline` plus the effects of the `contributions` is `score`."""

    leaf: int
    path: list[Step]
    rule: str
    stumps: NotRequired[list[StumpVote]]
    surrogate: Answer
    baseline: list[float]
    contributions: list[Contribution]
    score: list[float]
    warnings: list[str]


class LeafPlan:
    """What the explanations of a leaf's rows have in common. `shifts` and `terms` have one entry per score."""

    def __init__(self, tree: "FrozenTree", nodes: list[Node]) -> None:
        """`nodes` lead from the root to the leaf."""
        leaf, widths = nodes[-1]["leaf"], range(len(nodes[0]["mean_score"]))
        self.shifts: list[dict[str, float]] = [{} for _ in widths]
        for node, child in pairwise(nodes):
            name = node["split"]["feature"]
            for shifts, after, before in zip(self.shifts, child["mean_score"], node["mean_score"], strict=True):
                shifts[name] = shifts.get(name, _NOTHING) + (after - before)
        self.terms = [[(term["feature"], term["coef"][at], term["mean"]) for term in leaf["terms"]] for at in widths]
        self.mean_outputs = [_mean_output(tree, node) for node in nodes[1:]]
        self.usual = [(feature, *_usual_range(feature, leaf)) for feature in tree.features]


def explain_row(tree: "FrozenTree", row: Row) -> TreeExplanation:
    """Explain a row of floats, levels and None. Plain Python is faster than arrays for one row."""
    nodes, comparisons = [node := tree.nodes[0]], []
    while "split" in node:
        comparisons.append(_compare(node["split"], row))
        nodes.append(node := tree.nodes[node[comparisons[-1]["side"]]])
    plan = tree.leaf_plans.get(node["id"]) or tree.leaf_plans.setdefault(node["id"], LeafPlan(tree, nodes))
    path: list[Step] = [
        {"node": parent["id"], **comparison, "n": child["n"], "mean_output": list(mean)}
        for parent, child, comparison, mean in zip(nodes, nodes[1:], comparisons, plan.mean_outputs, strict=False)
    ]

    leaf = node["leaf"]
    values = [_term_value(term, leaf, row[term["feature"]]) for term in leaf["terms"]]
    score, effects = [], []
    for total, shifts, terms in zip(leaf["intercept"], plan.shifts, plan.terms, strict=True):
        credits = dict(shifts)
        for (name, coef, mean), value in zip(terms, values, strict=True):
            total += coef * value
            credits[name] = credits.get(name, _NOTHING) + coef * (value - mean)
        score.append(total)
        effects.append(credits.values())

    output = apply_link_to_row(tree.document["link"], score)
    by_feature = list(map(list, zip(*effects, strict=True)))
    sizes = [max(map(abs, effect)) for effect in by_feature]
    ranked = sorted(zip(sizes, credits, by_feature, strict=True), key=itemgetter(0), reverse=True)
    rule = " and ".join(condition.in_words_for(row[condition.feature]) for condition in tree.conditions[node["id"]])
    explanation: TreeExplanation = {
        "leaf": node["id"],
        "path": path,
        "rule": rule or EVERY_ROW,
        "surrogate": {"output": output, "label": tree.label(output)},
        "baseline": list(nodes[0]["mean_score"]),
        "contributions": [{"feature": name, "value": row[name], "effect": effect} for _, name, effect in ranked],
        "score": score,
        "warnings": list(_warnings(plan, tree.known_levels, row, path, leaf)),
    }
    if "stumps" in leaf:
        explanation["stumps"] = [_vote(stump, row) for stump in leaf["stumps"]]
    return explanation


def _mean_output(tree: "FrozenTree", node: Node) -> list[float]:
    return list(node.get("mean_output") or apply_link_to_row(tree.document["link"], node["mean_score"]))


def _compare(split: Split, row: Row) -> Comparison:
    name = split["feature"]
    value = row[name]
    if value is None:
        step: Comparison = {"feature": name, "op": "is missing", "value": None, "side": split["missing"]}
        if "threshold" in split:
            step["threshold"] = split["threshold"]
        else:
            step["levels"] = list(split["left_levels"] if split["missing"] == "left" else split["right_levels"])
        return step
    if "threshold" in split:
        if cast(float, value) <= split["threshold"]:
            return {"feature": name, "op": "<=", "threshold": split["threshold"], "value": value, "side": "left"}
        return {"feature": name, "op": ">", "threshold": split["threshold"], "value": value, "side": "right"}
    if value in split["left_levels"]:
        return {"feature": name, "op": "in", "levels": list(split["left_levels"]), "value": value, "side": "left"}
    if value in split["right_levels"]:
        return {"feature": name, "op": "in", "levels": list(split["right_levels"]), "value": value, "side": "right"}
    other = split["right_levels"] if split["unseen"] == "left" else split["left_levels"]
    return {"feature": name, "op": "not in", "levels": list(other), "value": value, "side": split["unseen"]}


def _vote(stump: Stump, row: Row) -> StumpVote:
    comparison = _compare(stump["split"], row)
    side = stump[comparison["side"]]
    return {**comparison, "n": side["n"], "output": list(side["output"])}


def _term_value(term: Term, leaf: Leaf, value: Value) -> float:
    basis = term["basis"]
    if basis == "in":
        return 1.0 if value in term["levels"] else 0.0
    if basis == "missing":
        return 1.0 if value is None else 0.0
    number = leaf["fill"][term["feature"]] if value is None else cast(float, value)
    if bounds := leaf.get("bounds", {}).get(term["feature"]):
        number = bounds[0] if number < bounds[0] else bounds[1] if number > bounds[1] else number
    if basis == "linear":
        return number
    if basis == "above":
        return number - term["knot"] if number > term["knot"] else 0.0
    if basis == "below":
        return term["knot"] - number if number < term["knot"] else 0.0
    if basis == "step":
        return 1.0 if number > term["knot"] else 0.0
    return number * number


def _warnings(
    plan: LeafPlan, known_levels: Mapping[str, frozenset[str]], row: Row, path: list[Step], leaf: Leaf
) -> Iterator[str]:
    for feature, low, high in plan.usual:
        name = feature["name"]
        value = row[name]
        if type(value) is float and low <= value <= high:
            continue
        if feature.get("opaque"):
            yield f"'{name}' holds free text or identifiers: the model reads it, but the tree cannot follow it."
        elif value is None:
            rarity = "" if feature.get("has_missing", True) else ", which it never was in the reference rows"
            yield f"'{name}' is missing{rarity}."
        elif isinstance(value, str):
            if value not in known_levels[name]:
                yield f"'{name}' has the unseen level '{value}', which is not in the reference rows."
            elif any(step["op"] == "not in" and step["feature"] == name for step in path):
                yield f"'{name}' has the level '{value}', which was unseen in this part of the tree."
        elif warning := _range_warning(feature, value, leaf):
            yield warning


def _usual_range(feature: Feature, leaf: Leaf) -> tuple[float, float]:
    """Return the numbers that get no warning."""
    everything = (-math.inf, math.inf)
    lows, highs = zip(
        feature.get("range") or everything, leaf.get("bounds", {}).get(feature["name"]) or everything, strict=True
    )
    return max(lows), min(highs)


def _range_warning(feature: Feature, value: float, leaf: Leaf) -> str | None:
    name = feature["name"]
    reference, bounds = feature.get("range"), leaf.get("bounds", {}).get(name)
    clamped = bounds is not None and not bounds[0] <= value <= bounds[1]
    if reference and not reference[0] <= value <= reference[1]:
        where, (low, high) = "the reference range", reference
    elif bounds and clamped:
        where, (low, high) = "the reference range of this leaf", bounds
    else:
        return None
    used = f" The leaf uses {exact_number(min(max(value, bounds[0]), bounds[1]))}." if bounds and clamped else ""
    return f"'{name}' is {exact_number(value)}, outside {where}, {exact_number(low)} to {exact_number(high)}.{used}"
