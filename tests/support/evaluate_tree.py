"""The executable definition of the tree format (docs/tree-format.md): one row, plain arithmetic, no dependencies.

Use it as an independent check that a served tree reproduces the served predictions.
A row maps feature names to numbers or level strings; None or NaN is missing.
"""

import itertools
import math


def is_missing(value):
    return value is None or (isinstance(value, float) and math.isnan(value))


def side(split, value):
    if is_missing(value):
        return split["missing"]
    if "threshold" in split:
        return "left" if value <= split["threshold"] else "right"
    if value in split["left_levels"]:
        return "left"
    return "right" if value in split["right_levels"] else split["unseen"]


def basis_value(term, leaf, value):
    basis, feature = term["basis"], term["feature"]
    if basis == "missing":
        return float(is_missing(value))
    if basis == "in":
        return float(value in term["levels"])
    x = leaf["fill"][feature] if is_missing(value) else value
    low, high = leaf.get("bounds", {}).get(feature, (-math.inf, math.inf))
    x = min(max(x, low), high)
    if basis in ("linear", "square"):
        return x if basis == "linear" else x * x
    past = x - term["knot"]
    return {"above": max(past, 0.0), "below": max(-past, 0.0), "step": float(past > 0)}[basis]


def apply_link(link, scores):
    if link == "identity":
        return scores
    if link == "log":
        return [math.exp(min(s, 300.0)) for s in scores]
    if link == "probability":
        weights = [max(s, 0.0) for s in scores]
    else:
        logits = {"logistic": [0.0, *scores], "softmax": scores}[link]
        weights = [math.exp(s - max(logits)) for s in logits]
    total = sum(weights)
    return [w / total if total else 1 / len(weights) for w in weights]


def path(tree, row):
    """Return the nodes that the row visits, root first."""
    nodes = {node["id"]: node for node in tree["nodes"]}
    visited = [nodes[0]]
    while split := visited[-1].get("split"):
        visited.append(nodes[visited[-1][side(split, row.get(split["feature"]))]])
    return visited


def evaluate(tree, row):
    """Return the row's leaf id, scores and outputs."""
    node = path(tree, row)[-1]
    scores = list(node["leaf"]["intercept"])
    for term in node["leaf"]["terms"]:
        x = basis_value(term, node["leaf"], row.get(term["feature"]))
        scores = [s + c * x for s, c in zip(scores, term["coef"], strict=True)]
    return node["id"], scores, apply_link(tree["link"], scores)


def explain(tree, row):
    """Return the baseline and each feature's effect, which together add up to the row's scores."""
    visited = path(tree, row)
    baseline, leaf, effects = visited[0]["mean_score"], visited[-1]["leaf"], {}

    def credit(feature, change):
        so_far = effects.get(feature, [0.0] * len(baseline))
        effects[feature] = [a + b for a, b in zip(so_far, change, strict=True)]

    for parent, child in itertools.pairwise(visited):
        credit(
            parent["split"]["feature"], [c - p for c, p in zip(child["mean_score"], parent["mean_score"], strict=True)]
        )
    for term in leaf["terms"]:
        deviation = basis_value(term, leaf, row.get(term["feature"])) - term["mean"]
        credit(term["feature"], [c * deviation for c in term["coef"]])
    return baseline, effects
