"""Turns a grown tree into the stored form: names for indices, exact short thresholds, bounds and means."""

from collections.abc import Callable
from functools import cache

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._base.config import Config
from treestill._fit.growth.decimals import threshold_between
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.prefetch import column_of
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, Term, column_summary, term_values
from treestill._tree import document
from treestill._tree.frozen import FrozenTree
from treestill._tree.links import apply_link


def freeze(root: Node, sample: Sample, config: Config) -> FrozenTree:
    """Return the immutable tree, with its nodes numbered in preorder."""
    ids = {node: index for index, node in enumerate(root.walk())}
    frozen: dict[Node, document.Node] = {}
    summary = cache(lambda node: column_summary(sample.x, node.rows))
    for node in reversed(ids):
        if node.cut and node.children:
            left, right = (frozen[child] for child in node.children)
            frozen[node] = {
                "id": ids[node],
                "n": node.n_real,
                "mean_score": _pooled(left["mean_score"], left["n"], right["mean_score"], right["n"]),
                "mean_output": _pooled(left["mean_output"], left["n"], right["mean_output"], right["n"]),
                "split": freeze_split(sample, node.cut, node.children[0].rows, node.children[1].rows),
                "left": left["id"],
                "right": right["id"],
            }
        else:
            frozen[node] = _freeze_leaf(sample, node, ids, summary)
        frozen[node]["evidence"] = node.evidence
    schema = sample.schema
    return FrozenTree(
        {
            "format": document.format_for(sample.link),
            "algorithm": config.algorithm,
            "task": schema.task,
            "classes": schema.classes,
            "link": sample.link,
            "outputs": schema.outputs,
            "cutoff": config.cutoff if schema.task == "binary" else None,
            "features": schema.features,
            "nodes": [frozen[node] for node in ids],
        }
    )


def freeze_split(sample: Sample, cut: Cut, left_rows: Indices, right_rows: Indices) -> document.Split:
    """Return the stored form of a cut that sent these rows to each side."""
    feature = sample.schema.features[cut.column]
    larger: document.Side = "left" if sample.count_real(left_rows) >= sample.count_real(right_rows) else "right"
    missing: document.Side = larger if cut.missing_left is None else "left" if cut.missing_left else "right"
    if cut.threshold is None:
        return {
            "feature": feature["name"],
            "left_levels": [feature["levels"][code] for code in cut.left_levels],
            "right_levels": [feature["levels"][code] for code in cut.right_levels],
            "missing": missing,
            "unseen": larger,
        }
    first_right = np.fmin.reduce(column_of(sample.x, right_rows, cut.column))
    if np.isnan(first_right):
        # Only missing values go right, so every number must go left.
        threshold = document.ALL_NUMBERS
    else:
        last_left = float(np.fmax.reduce(column_of(sample.x, left_rows, cut.column)))
        if cut.written is not None and last_left <= cut.written < first_right:
            threshold = cut.written
        else:
            threshold = threshold_between(last_left, float(first_right))
    return {"feature": feature["name"], "threshold": threshold, "missing": missing}


def _pooled(left: list[float], n_left: int, right: list[float], n_right: int) -> list[float]:
    share = n_right / (n_left + n_right)
    return [one + share * (other - one) for one, other in zip(left, right, strict=True)]


def _freeze_leaf(
    sample: Sample, node: Node, ids: dict[Node, int], summary: Callable[[Node], tuple[Floats, Floats, Indices]]
) -> document.Node:
    fit: LeafFit = node.fit
    used = np.flatnonzero(fit.coef.any(axis=1)).tolist()
    terms, coef = [fit.terms[index] for index in used], fit.coef[used]
    numeric = sorted({term.column for term in terms if not sample.n_levels[term.column]})
    bounds, means = node.bounds(lambda holder: summary(holder)[0]), summary(node)[1]
    fill = {column: fit.fill.get(column, float(means[column])) for column in numeric}
    if fit.depths is not None:
        # A scorecard has one fill for all rows. Where no row needs it, it must not widen a node's bounds.
        needed = {j for index in used if summary(node.holder(index))[2][j := fit.terms[index].column]}
        fill = {j: fill[j] if j in needed else float(np.clip(fill[j], *bounds[j])) for j in numeric}

    values = term_values(terms, fill, sample.x, node.rows[: node.n_real])
    term_means = np.ones(len(values)) @ values / len(values)
    mean_score = fit.intercept + term_means @ coef
    outputs = mean_score[None] if sample.link == "identity" else apply_link(sample.link, fit.intercept + values @ coef)

    names = [feature["name"] for feature in sample.schema.features]
    leaf: document.Leaf = {
        "intercept": fit.intercept.tolist(),
        "terms": [_freeze_term(sample, *entry) for entry in zip(terms, coef, term_means.tolist(), strict=True)],
        # The fill is clamped too, so the bounds must hold it.
        "bounds": {names[j]: [float(min(bounds[j, 0], fill[j])), float(max(bounds[j, 1], fill[j]))] for j in numeric},
        "fill": {names[column]: fill[column] for column in numeric},
        "df": fit.df,
    }
    if fit.depths is not None:
        for index, term in zip(used, leaf["terms"], strict=True):
            term["node"] = ids[node.holder(index)]
    if fit.stumps:
        leaf["stumps"] = fit.stumps
    mean_output = outputs.mean(axis=0).tolist()
    return {
        "id": ids[node],
        "n": node.n_real,
        "mean_score": mean_score.tolist(),
        "mean_output": mean_output,
        "leaf": leaf,
    }


def _freeze_term(sample: Sample, term: Term, coef: Floats, mean: float) -> document.Term:
    feature = sample.schema.features[term.column]
    frozen: document.Term = {"feature": feature["name"], "basis": term.basis, "coef": coef.tolist(), "mean": mean}
    if term.basis == "in":
        frozen["levels"] = [feature["levels"][code] for code in sorted(term.levels)]
    elif term.basis in document.KNOTTED_BASES:
        frozen["knot"] = float(term.knot)
    return frozen
