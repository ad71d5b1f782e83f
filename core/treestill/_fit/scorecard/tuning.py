"""Moves a card's thresholds, knots and sets of levels to where they fit best. Its coefficients must be solved."""

from collections import defaultdict

from treestill._base.arrays import Floats
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit
from treestill._fit.leaves.sparse.candidates import SLACK, filled
from treestill._fit.scorecard.card import Card, Entry
from treestill._fit.scorecard.solving import least_squares
from treestill._fit.tuning.losses import Loss, Quadratic
from treestill._fit.tuning.terms import moved_hinge, moved_step, with_disjoint_sets, without_absent_levels
from treestill._fit.tuning.thresholds import retuned_cut


def with_moved_cuts(
    sample: Sample, loss: Loss, card: Card, paths: list[str], least: int, least_gain: float, slack: float = 0.0
) -> Card:
    """Move these splits in turn, unless that would leave a leaf under `least` real rows."""
    nodes = card.to_nodes(sample)
    for path in paths:
        if cut := retuned_cut(sample, loss, nodes[path], least_gain, slack):
            moved = card.with_cut(path, cut).to_nodes(sample)
            if all(node.n_real >= least and sample.weights[node.rows].any() for node in moved.values()):
                card, nodes = card.with_cut(path, cut), moved
    return card


def with_moved_steps(sample: Sample, loss: Loss, card: Card, scores: Floats, kept: frozenset[Entry]) -> Card:
    rows, scores, entries = card.route(sample.x), scores.copy(), list(card.entries)
    for index, (path, term) in enumerate(card.entries):
        if term.basis == "step" and entries[index] not in kept:
            values = filled(sample.x[rows[path], term.column], card.fill[term.column])
            slack = SLACK * card.loss / len(entries)
            moved = moved_step(sample, loss, rows[path], values, scores, term, card.term_coef[index], slack)
            entries[index] = Entry(path, moved)
    return card.with_entries(entries)


def with_moved_hinges(sample: Sample, card: Card, model: Quadratic, kept: frozenset[Entry]) -> Card:
    """One Gauss-Newton step for all knots: the derivative of a hinge in its knot is a step."""
    if card.is_apart and not kept:
        routes, apart = card.route(sample.x), list(card.entries)
        for leaf in card.leaves():
            part = with_moved_hinges(sample.take(routes[leaf]), card.part(leaf), model.take(routes[leaf]), kept)
            for index, entry in zip(card.held_by(leaf), part.entries, strict=True):
                apart[index] = Entry(leaf, entry.term)
        return card.with_entries(apart)
    entries = list(card.entries)
    hinges = [i for i, entry in enumerate(entries) if entry.term.basis in ("above", "below") and entry not in kept]
    if not hinges:
        return card
    steps = [Entry(entries[index].path, entries[index].term._replace(basis="step")) for index in hinges]
    design, constants = card.with_entries(entries + steps).design(sample.x), len(card.offsets)
    coef, rows = least_squares(design, constants, model, 0.0)[0][constants:], card.route(sample.x)
    for index, jump in zip(hinges, coef[len(entries) :], strict=True):
        path, term = entries[index]
        values = filled(sample.x[rows[path], term.column], card.fill[term.column])
        moved = moved_hinge(values, term, coef[index], jump)
        is_count = not (values % 1).any()
        entries[index] = Entry(path, moved._replace(knot=float(round(moved.knot))) if is_count else moved)
    return card.with_entries(entries)


def with_plain_sets(sample: Sample, card: Card) -> Card:
    """Within each node, make a feature's sets of levels disjoint, and drop the levels that no row there has."""
    rows, sets, entries = card.route(sample.x), defaultdict(list), []
    for index, (path, term) in enumerate(card.entries):
        if term.levels:
            sets[path, term.column].append(index)
        else:
            entries.append(Entry(path, term))
    for (path, column), indices in sets.items():
        own = sample.take(rows[path])
        terms = without_absent_levels(own, [card.entries[index].term for index in indices])
        fit = LeafFit(terms, {}, card.coef[0], card.term_coef[indices], 0.0, 0.0)
        entries += [Entry(path, term) for term in with_disjoint_sets(own, fit, column) if term.levels]
    return card if set(entries) == set(card.entries) else card.with_entries(sorted(set(entries)))
