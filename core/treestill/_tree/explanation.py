"""The tree's own account of one row: its path, its rule, and contributions that add up to its score."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal, NotRequired, cast

from typing_extensions import TypedDict

from treestill._base.arrays import Row, Value
from treestill._tree.conditions import EVERY_ROW, exact_number
from treestill._tree.document import Feature, Label, Leaf, Node, Side, Split, Stump, Term
from treestill._tree.links import apply_link_to_row

if TYPE_CHECKING:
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


def explain_row(tree: "FrozenTree", row: Row) -> TreeExplanation:
    """Explain a row of floats, levels and None. Plain Python is faster than arrays for one row."""
    node = root = tree.nodes[0]
    path: list[Step] = []
    effects: dict[str, list[float]] = {}
    while "split" in node:
        comparison = _compare(node["split"], row)
        child = tree.nodes[node[comparison["side"]]]
        path.append({"node": node["id"], **comparison, "n": child["n"], "mean_output": _mean_output(tree, child)})
        shift = [after - before for after, before in zip(child["mean_score"], node["mean_score"], strict=True)]
        _credit(effects, comparison["feature"], shift)
        node = child

    leaf = node["leaf"]
    score = list(leaf["intercept"])
    for term in leaf["terms"]:
        value = _term_value(term, leaf, row[term["feature"]])
        for index, coef in enumerate(term["coef"]):
            score[index] += coef * value
        _credit(effects, term["feature"], [coef * (value - term["mean"]) for coef in term["coef"]])

    output = apply_link_to_row(tree.document["link"], score)
    ranked = sorted(effects.items(), key=lambda entry: -max(map(abs, entry[1])))
    rule = " and ".join(condition.in_words_for(row[condition.feature]) for condition in tree.conditions[node["id"]])
    explanation: TreeExplanation = {
        "leaf": node["id"],
        "path": path,
        "rule": rule or EVERY_ROW,
        "surrogate": {"output": output, "label": tree.label(output)},
        "baseline": list(root["mean_score"]),
        "contributions": [{"feature": name, "value": row[name], "effect": effect} for name, effect in ranked],
        "score": score,
        "warnings": list(_warnings(tree.features, tree.known_levels, row, path, leaf)),
    }
    if "stumps" in leaf:
        explanation["stumps"] = [_vote(stump, row) for stump in leaf["stumps"]]
    return explanation


def _credit(effects: dict[str, list[float]], feature: str, change: list[float]) -> None:
    earlier = effects.get(feature)
    effects[feature] = change if earlier is None else [old + new for old, new in zip(earlier, change, strict=True)]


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
    features: list[Feature], known_levels: Mapping[str, frozenset[str]], row: Row, path: list[Step], leaf: Leaf
) -> Iterator[str]:
    for feature in features:
        name = feature["name"]
        value = row[name]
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
