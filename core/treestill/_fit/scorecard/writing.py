"""Turns a finished card into a tree of short decimals, each of whose leaves holds its whole formula."""

from dataclasses import replace

import numpy as np

from treestill._fit.growth.node import Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import term_values
from treestill._fit.leaves.sparse.candidates import SLACK, filled, reading_order, short_knot
from treestill._fit.scorecard.card import Card, Entry
from treestill._fit.scorecard.slivers import without_slivers
from treestill._fit.tuning.losses import Loss
from treestill._fit.tuning.rounding import reach_of_rounding, shortest
from treestill._fit.tuning.thresholds import row_losses


def with_short_knots(sample: Sample, loss: Loss, card: Card, kept: frozenset[Entry]) -> Card:
    """Return the card in reading order, with knots that have moved too little to matter."""
    rows, entries = card.route(sample.x), set()
    curvatures = loss.quadratic(sample, card.scores(sample.x)).curvatures
    if curvatures is None:
        curvatures = np.outer(sample.weights, loss.score_unit**-2)
    for entry, coef in zip(card.entries, card.term_coef, strict=True):
        path, term = entry
        if term.basis in ("above", "below", "step") and coef.any() and entry not in kept:
            values = filled(sample.x[rows[path], term.column], card.fill[term.column])
            reach = np.sqrt(SLACK * card.loss / (curvatures[rows[path]].sum(axis=0) @ coef**2 + 1e-300))
            term = term._replace(knot=short_knot(term, values, float(reach)))
        if coef.any():
            entries.add(Entry(path, term))
    plain = without_slivers(sample, card.with_entries(entries)).entries  # Shortening can part knots that were one.
    return card.with_entries(sorted(plain, key=lambda entry: (entry.path, reading_order(entry.term))))


def written_out(sample: Sample, loss: Loss, card: Card, error: float) -> Node:
    """Return the root of the tree on these rows. `error` is the card's mean loss in a row."""
    nodes, coef = card.to_nodes(sample), card.term_coef.copy()
    reach = reach_of_rounding(loss, error, coef.size)
    for index, (path, term) in enumerate(card.entries):
        spread = term_values([term], card.fill, sample.x, nodes[path].rows).std()
        coef[index] = shortest(coef[index], np.maximum(reach / (spread or np.inf), 1e-13 * np.abs(coef[index])))
    for path in card.leaves():
        leaf, own = nodes[path], coef[card.held_by(path)]
        means = term_values(leaf.fit.terms, card.fill, sample.x, leaf.rows).mean(axis=0)
        # An exact fit still carries the rounding of its own arithmetic.
        noise = 1e-13 * (np.abs(leaf.fit.intercept) + np.abs(means) @ np.abs(own))
        intercept = shortest(leaf.fit.intercept + means @ (leaf.fit.coef - own), np.maximum(reach, noise))
        leaf.fit = replace(leaf.fit, intercept=intercept, coef=own)
    _record_gains(sample, loss, nodes[""])
    return nodes[""]


def _record_gains(sample: Sample, loss: Loss, root: Node) -> None:
    """A split's gain is what the loss would rise by if its better side took all its rows, with no refit."""
    now = row_losses(sample, loss, root, sample.all_rows)
    for node in root.walk():
        if node.children:
            rises = (
                sample.weights[other.rows] @ (row_losses(sample, loss, heir, other.rows) - now[other.rows])
                for heir, other in (node.children, node.children[::-1])
            )
            node.evidence["gain"] = max(float(min(rises)), 0.0)
