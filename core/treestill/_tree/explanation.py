"""The tree's own account of one row: its path, its rule, and contributions that add up to its score."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NotRequired, cast

from typing_extensions import TypedDict

from treestill._base.arrays import Floats, Indices, Value, np
from treestill._tree.conditions import EVERY_ROW, exact_number
from treestill._tree.document import Feature, Label, Leaf, Node, Side, Split, Stump
from treestill._tree.encoding import Encoded
from treestill._tree.links import apply_link

if TYPE_CHECKING:
    from treestill._tree.flat import Account
    from treestill._tree.frozen import FrozenTree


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


class _Leaf:
    """What the explanations of a leaf's rows have in common."""

    def __init__(self, tree: "FrozenTree", nodes: list[Node]) -> None:
        """`nodes` lead from the root to the leaf."""
        column, self.leaf = tree.evaluator.column, nodes[-1]["leaf"]
        self.steps = [
            (node["id"], node["split"], column[node["split"]["feature"]], child["n"], mean_output(tree, child))
            for node, child in pairwise(nodes)
        ]
        self.conditions = [(condition, column[condition.feature]) for condition in tree.conditions[nodes[-1]["id"]]]
        self.stumps = [(stump, column[stump["split"]["feature"]]) for stump in self.leaf.get("stumps", ())]
        # For each feature whose levels the path tests, those that every such test lists.
        self.listed: dict[str, set[str]] = {}
        for _, split, *_ in self.steps:
            if "threshold" not in split:
                listed = {*split["left_levels"], *split["right_levels"]}
                self.listed[split["feature"]] = self.listed.get(split["feature"], listed) & listed
        self.usual = [self._usual_range(feature) for feature in tree.features]

    def _usual_range(self, feature: Feature) -> tuple[float, float]:
        """Return the numbers, or the codes of levels, that need no closer look."""
        name, everything = feature["name"], (-math.inf, math.inf)
        if feature.get("opaque") or (name in self.listed and not self.listed[name].issuperset(feature["levels"])):
            return math.inf, -math.inf
        if "levels" in feature:
            return 0, math.inf
        lows, highs = zip(
            feature.get("range") or everything, self.leaf.get("bounds", {}).get(name) or everything, strict=True
        )
        return max(lows), min(highs)


class TreeWording:
    """Puts a tree's account of its rows into words. Released explanations replay them, so none may change."""

    def __init__(self, tree: "FrozenTree") -> None:
        self._tree, self._names = tree, tree.feature_names
        self._leaves = {path[-1]["id"]: _Leaf(tree, path) for path in tree.flat.paths if "leaf" in path[-1]}
        self._ids = np.array(sorted(self._leaves))
        usual = np.array([self._leaves[leaf].usual for leaf in self._ids.tolist()], dtype=np.float64)
        self._lows, self._highs = usual.reshape(len(self._ids), len(self._names), 2).transpose(2, 0, 1)

    def explanations(self, rows: Encoded, account: "Account", outputs: Floats) -> list[TreeExplanation]:
        """Their warnings are left empty."""
        names, baseline = self._names, self._tree.nodes[0]["mean_score"]
        explanations = []
        own = (rows.cells, account.leaves, account.scores, account.contributors, account.effects, outputs)
        for cells, number, score, contributors, effects, output, label in zip(
            *(part.tolist() for part in own), self._tree.labels(outputs), strict=True
        ):
            leaf = self._leaves[number]
            explanation: TreeExplanation = {
                "leaf": number,
                "path": [
                    {"node": node, **_compare(split, cells[column]), "n": count, "mean_output": [*mean]}
                    for node, split, column, count, mean in leaf.steps
                ],
                "rule": " and ".join([test.in_words_for(cells[at]) for test, at in leaf.conditions]) or EVERY_ROW,
                "surrogate": {"output": output, "label": label},
                "baseline": [*baseline],
                "contributions": [
                    {"feature": names[column], "value": cells[column], "effect": effect}
                    for column, effect in zip(contributors, effects, strict=True)
                    if column >= 0
                ],
                "score": score,
                "warnings": [],
            }
            if "stumps" in leaf.leaf:
                explanation["stumps"] = [_vote(stump, cells[column]) for stump, column in leaf.stumps]
            explanations.append(explanation)
        return explanations

    def warnings(self, rows: Encoded, leaves: Indices) -> Iterator[tuple[int, str, str]]:
        """Yield a row's position, a feature and what is odd about its value."""
        at = np.searchsorted(self._ids, leaves)
        odd_rows, columns = np.nonzero(~((rows.matrix >= self._lows[at]) & (rows.matrix <= self._highs[at])))
        odd = odd_rows.tolist(), columns.tolist(), rows.cells[odd_rows, columns].tolist(), leaves[odd_rows].tolist()
        for row, column, value, leaf in zip(*odd, strict=True):
            if warning := self._warning(self._tree.features[column], value, self._leaves[leaf]):
                yield row, self._names[column], warning

    def _warning(self, feature: Feature, value: Value, leaf: _Leaf) -> str | None:
        name = feature["name"]
        if feature.get("opaque"):
            return f"'{name}' holds free text or identifiers: the model reads it, but the tree cannot follow it."
        if value is None:
            rarity = "" if feature.get("has_missing", True) else ", which it never was in the reference rows"
            return f"'{name}' is missing{rarity}."
        if not isinstance(value, str):
            return _range_warning(feature, value, leaf.leaf)
        if value not in self._tree.encoder.codes[name]:
            return f"'{name}' has the unseen level '{value}', which is not in the reference rows."
        if name in leaf.listed and value not in leaf.listed[name]:
            return f"'{name}' has the level '{value}', which was unseen in this part of the tree."
        return None


def mean_output(tree: "FrozenTree", node: Node) -> list[float]:
    """The mean over a node's fitting rows. A tree that does not record it gives the output at their mean score."""
    if node.get("mean_output") or tree.document["link"] == "identity":
        return [*map(float, node.get("mean_output") or node["mean_score"])]
    return list(apply_link(tree.document["link"], np.array([node["mean_score"]]))[0].tolist())


def _compare(split: Split, value: Value) -> Comparison:
    name = split["feature"]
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


def _vote(stump: Stump, value: Value) -> StumpVote:
    comparison = _compare(stump["split"], value)
    side = stump[comparison["side"]]
    return {**comparison, "n": side["n"], "output": list(side["output"])}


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
