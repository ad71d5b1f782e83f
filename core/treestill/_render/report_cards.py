"""What the report shows of each leaf."""

from dataclasses import dataclass

import numpy as np

from treestill._render.branches import branches, condition_words, side_condition
from treestill._render.effect_chart import MOST_SERIES, effect_chart
from treestill._render.effects import Curve, curves_of, shared_extent, usual_ranges, without_tails
from treestill._render.formulas import output_parts, preparation, scale_words, share_of_rows, term_words
from treestill._render.points import Points, Table
from treestill._render.spelling import rounded
from treestill._report.shapes import FidelityReport, LeafReport
from treestill._tree.document import Node, Stump, Term
from treestill._tree.explanation import mean_output
from treestill._tree.frozen import FrozenTree

DIGITS = 5
# A report on a tree that nobody could read must still come quickly. The formulas keep every term.
_MOST_CURVES, _LEAST_CURVES_A_CHART = 640, 5


@dataclass(frozen=True)
class Card:
    """`charts` pairs a scale's name with its curves. `terms` gives each term's words, and a note on its feature."""

    node: Node
    share: float
    conditions: list[str]
    means: list[tuple[str, str]]
    fidelity: LeafReport | None
    charts: list[tuple[str, str]]
    curves_left_out: int
    terms: list[tuple[Term, str, str]]
    stumps: list[tuple[Stump, str]]
    points: list[tuple[int, float | None, list[Table]]] | None  # by score: a leaf's base, and the node's own tables
    ahead: list["Card"]
    path: list[int]


def leaf_cards(tree: FrozenTree, report: FidelityReport) -> list[Card]:
    """Return a card for each leaf. In a scorecard, a split that has points of its own comes with its first leaf."""
    fidelity, points = {leaf["leaf"]: leaf for leaf in report["leaves"]}, Points.of(tree)
    models = points.own if points else {leaf: tree.nodes[leaf]["leaf"] for leaf in fidelity}
    walk, usual, curves = branches(tree), usual_ranges(report), dict[int, list[Curve]]()
    for node_id, branch in walk.items():
        if node_id in models or node_id in fidelity:
            whole = curves_of(tree, models[node_id], branch.reaching) if node_id in models else []
            curves[node_id] = [without_tails(curve, usual.get(curve.feature)) for curve in whole]
    scales = _scales(tree)
    extents = [shared_extent([curve for own in curves.values() for curve in own], scores) for scores in scales]
    most = max(_MOST_CURVES // (tree.n_leaves * len(scales)) // 5 * 5, _LEAST_CURVES_A_CHART)
    cards: list[Card] = []
    ahead: list[Card] = []
    for node_id, own in curves.items():
        node = tree.nodes[node_id]
        own.sort(key=lambda curve: -(np.ptp(curve.extent(scales[0])) if points else curve.spreads.sum()))
        charts = [_chart(tree, node, own[:most], *scale) for scale in zip(scales, extents, strict=True) if own]
        notes = preparation(models[node_id], lambda number: rounded(number, DIGITS)) if own else {}
        stumps = node["leaf"].get("stumps", []) if "leaf" in node else []
        card = Card(
            node=node,
            share=share_of_rows(tree, node),
            conditions=[condition_words(condition) for condition in walk[node_id].reaching],
            means=output_parts(tree, mean_output(tree, node)),
            fidelity=fidelity.get(node_id),
            charts=charts,
            curves_left_out=len(own[most:]),
            terms=[(term, term_words(term), notes.pop(curve.feature, "")) for curve in own for term in curve.terms],
            stumps=[(stump, condition_words(side_condition(tree, stump["split"], "left"))) for stump in stumps],
            points=_points(node, points) if points else None,
            ahead=ahead if "leaf" in node else [],
            path=walk[node_id].path,
        )
        if "leaf" in node:
            cards, ahead = [*cards, card], []
        else:
            ahead.append(card)
    return cards


def _points(node: Node, points: Points) -> list[tuple[int, float | None, list[Table]]]:
    by_score = (
        (score, points.base(node["id"], score) if "leaf" in node else None, points.tables(node["id"], score))
        for score in range(len(node["mean_score"]))
    )
    return [(score, base, tables) for score, base, tables in by_score if tables or base is not None]


def _scales(tree: FrozenTree) -> list[list[int]]:
    """Group the scores that share a scale: a classifier's do, but a regressor's have units of their own."""
    scores = list(range(len(tree.nodes[0]["mean_score"])))
    if tree.classes is None:
        return [[score] for score in scores[:MOST_SERIES]]
    return [[1]] if tree.task == "binary" and tree.document["link"] == "probability" else [scores]


def _chart(
    tree: FrozenTree, node: Node, curves: list[Curve], scores: list[int], extent: tuple[float, float]
) -> tuple[str, str]:
    output, kind = mean_output(tree, node), "leaf" if "leaf" in node else "node"
    shown = sorted(sorted(scores, key=lambda score: -output[score])[:MOST_SERIES])
    if len(scores) == 1:
        scale = scale_words(tree, scores[0])
    else:
        scale = (
            "each class’s score" if shown == scores else f"the scores of this {kind}’s {len(shown)} likeliest classes"
        )
    series = {score: str(tree.document["outputs"][score]) for score in shown}
    return scale, effect_chart(curves, series, extent, f"{kind.title()} {node['id']}: the effect on {scale} of")
