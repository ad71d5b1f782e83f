"""Walks a tree's branches, and words their conditions with the routes of missing values and unseen levels."""

import math
from dataclasses import dataclass

from typing_extensions import TypedDict

from treestill._render.spelling import quoted, visible
from treestill._tree.conditions import Condition, exact_number, level_set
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
    """A node, the ids from the root to it, and the merged conditions `reaching` it. The root has no `condition`."""

    node: Node
    path: list[int]
    condition: RuleCondition | None  # on the edge that leads to the node
    reaching: list[RuleCondition]

    @property
    def depth(self) -> int:
        return len(self.path) - 1


def branches(tree: FrozenTree) -> dict[int, Branch]:
    """Return every node's branch by its id, each before its children and left before right."""
    found = {}
    pending: list[tuple[Branch, dict[str, Condition]]] = [(Branch(tree.nodes[0], [0], None, []), {})]
    while pending:
        branch, so_far = pending.pop()
        found[branch.node["id"]] = branch
        if split := branch.node.get("split"):
            name = split["feature"]
            for side in reversed(SIDES):
                merged = so_far | {name: so_far.get(name, Condition(name)).narrowed(split, side)}
                reaching = {feature: spelled_out(tree, condition) for feature, condition in merged.items()}
                # An edge shows its own threshold, but only the levels and missing values that can get that far.
                own, edge = side_condition(tree, split, side), reaching[name].copy()
                edge["above"], edge["at_most"] = own["above"], own["at_most"]
                child = branch.node[side]
                pending.append((Branch(tree.nodes[child], [*branch.path, child], edge, [*reaching.values()]), merged))
    return found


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
