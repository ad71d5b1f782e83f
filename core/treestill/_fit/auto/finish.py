"""Carries the chosen tree over to all rows: gives each node its own, and moves its splits to where they fit best."""

from treestill._base.arrays import Indices
from treestill._fit.growth.node import Node
from treestill._fit.growth.sample import Sample
from treestill._fit.tuning.losses import Loss
from treestill._fit.tuning.thresholds import retuned_cut

# A threshold with fewer digits may add this share to the error below it.
_SLACK = 5e-4


def reroute(sample: Sample, node: Node, rows: Indices, least: int) -> None:
    """Give each node its part of `rows`. A split that leaves a side under `least` real rows gives way to the other."""
    node.rows, node.n_real = rows, sample.count_real(rows)
    if not (node.cut and node.children):
        return
    values = sample.x[rows, node.cut.column]
    goes_left = node.cut.goes_left(values, node.children[0].n_real >= node.children[1].n_real)
    sides = rows[goes_left], rows[~goes_left]
    sizes = [sample.count_real(side) for side in sides]
    if min(sizes) < least:
        heir = node.children[sizes[1] > sizes[0]]
        node.cut, node.children, node.fit, node.evidence = heir.cut, heir.children, heir.fit, heir.evidence
        reroute(sample, node, rows, least)
        return
    node.cut = node.cut.covering(values, goes_left)
    for child, side in zip(node.children, sides, strict=True):
        child.parent, child.depth = node, node.depth + 1
        reroute(sample, child, side, least)


def retune(sample: Sample, loss: Loss, root: Node, least: int) -> None:
    """Move each split, from the top down, unless that would make a leaf too small."""
    for node in root.walk():
        if node.cut:
            present, slack = node.cut, _SLACK * sum(leaf.fit.sse for leaf in node.leaves())
            node.cut = retuned_cut(sample, loss, node, slack=slack) or present
            if any(sample.count_real(rows) < least for _, rows in node.route(sample.x, node.rows)):
                node.cut = present
            reroute(sample, node, node.rows, least)
