"""Walks a tree's branches, and words their conditions with the routes of missing values and unseen levels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from typing_extensions import TypedDict

from treestill._render.spelling import quoted, visible
from treestill._tree.conditions import Condition, exact_number, level_set, merge
from treestill._tree.document import ALL_NUMBERS, Node, Side, Split
from treestill._tree.frozen import FrozenTree

SIDES: tuple[Side, Side] = ("left", "right")


class RuleCondition(TypedDict):
    """What one feature must be.

    A number passes if `above < x <= at_most`, where null is no limit. A level of the feature passes if it is in
    `levels`, and any other text if `unseen` is set. A missing value passes if `missing` is set.
    """

    feature: str
    above: float | None
    at_most: float | None
    levels: list[str] | None
    unseen: bool
    missing: bool


@dataclass(frozen=True)
class Branch:
    """A node, with the condition on the edge that leads to it. The root has neither parent nor condition."""

    node: Node
    depth: int
    parent: int | None
    condition: RuleCondition | None


def branches(tree: FrozenTree) -> Iterator[Branch]:
    """Yield every node, each before its children and left before right."""
    pending: list[tuple[Branch, dict[str, Condition]]] = [(Branch(tree.nodes[0], 0, None, None), {})]
    while pending:
        branch, so_far = pending.pop()
        yield branch
        if split := branch.node.get("split"):
            name = split["feature"]
            for side in reversed(SIDES):
                merged = so_far.get(name, Condition(name)).narrowed(split, side)
                # An edge shows its own threshold, but only the levels and missing values that can get that far.
                edge, reaching = side_condition(tree, split, side), spelled_out(tree, merged)
                edge.update({"levels": reaching["levels"], "unseen": reaching["unseen"], "missing": merged.missing})
                child = Branch(tree.nodes[branch.node[side]], branch.depth + 1, branch.node["id"], edge)
                pending.append((child, {**so_far, name: merged}))


def side_condition(tree: FrozenTree, split: Split, side: Side) -> RuleCondition:
    return spelled_out(tree, Condition(split["feature"]).narrowed(split, side))


def spelled_out(tree: FrozenTree, condition: Condition) -> RuleCondition:
    """List every known level that passes, also those that only follow the route for unseen ones."""
    levels = None
    if condition.levels is not None:
        named, excluded = set(condition.levels), set(condition.excluded)
        known = next(feature["levels"] for feature in tree.features if feature["name"] == condition.feature)
        levels = [level for level in known if level in named or (condition.unseen and level not in excluded)]
    return {
        "feature": condition.feature,
        "above": condition.above if math.isfinite(condition.above) else None,
        "at_most": condition.at_most if condition.at_most < ALL_NUMBERS else None,
        "levels": levels,
        "unseen": levels is not None and condition.unseen,
        "missing": condition.missing,
    }


def leaf_conditions(tree: FrozenTree, leaf: int) -> list[RuleCondition]:
    return [spelled_out(tree, condition) for condition in tree.conditions[leaf]]


def node_conditions(tree: FrozenTree) -> dict[int, list[RuleCondition]]:
    """Return the merged conditions that lead to every node, each before its children."""
    steps: dict[int, list[tuple[Split, Side]]] = {0: []}
    conditions = {}
    for node in (branch.node for branch in branches(tree)):
        conditions[node["id"]] = [spelled_out(tree, condition) for condition in merge(steps[node["id"]])]
        if "split" in node:
            steps |= {node[side]: [*steps[node["id"]], (node["split"], side)] for side in SIDES}
    return conditions


def routes(condition: RuleCondition) -> list[str]:
    """Name what passes besides the ordinary values."""
    return ["unseen"] * condition["unseen"] + ["missing"] * condition["missing"]


def admits_no_value(condition: RuleCondition) -> bool:
    """Tell whether only the routes can pass."""
    low, high = condition["above"], condition["at_most"]
    return condition["levels"] == [] or (low is not None and low >= (ALL_NUMBERS if high is None else high))


def condition_parts(condition: RuleCondition) -> tuple[str, str]:
    """Return the test of ordinary values, and the words that add the other routes to it."""
    name, low, high = quoted(condition["feature"]), condition["above"], condition["at_most"]
    others = routes(condition)
    if admits_no_value(condition):
        return f"{name} is {' or '.join(others) or 'impossible'}", ""
    if condition["levels"] is not None:
        test = f"{name} in {visible(level_set(condition['levels']))}"
    elif high is None:
        test = f"{name} is given" if low is None else f"{name} > {exact_number(low)}"
    else:
        test = f"{'' if low is None else exact_number(low) + ' < '}{name} <= {exact_number(high)}"
    return test, " ".join(f"or {route}" for route in others)


def condition_words(condition: RuleCondition) -> str:
    return " ".join(filter(None, condition_parts(condition)))
