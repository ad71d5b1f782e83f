"""Keeps a term from spanning a sliver of rows, where it would be a steep patch that means nothing."""

import numpy as np

from treestill._base.arrays import Floats, Mask
from treestill._fit.growth.sample import Sample
from treestill._fit.leaves.sparse.candidates import filled
from treestill._fit.scorecard.card import Card, Entry
from treestill._tree.document import KNOTTED_BASES

# A span is wide enough with any one of these shares: of all rows, of its node's, or of all that lie beyond the knot.
_OF_ALL_ROWS, _OF_THE_NODE, _OF_THE_TAIL = 0.01, 0.03, 0.5


def is_sliver(above: Floats, rows: float, above_in_all: Floats, all_rows: float) -> Mask:
    """Tell for each knot whether one of its sides is a sliver of a node, given the `rows` that are `above` it."""
    least = min(_OF_ALL_ROWS * all_rows, _OF_THE_NODE * rows)
    sides = (above, above_in_all), (rows - above, all_rows - above_in_all)
    return np.logical_or(*(own < np.minimum(least, _OF_THE_TAIL * tail) for own, tail in sides))


def without_slivers(sample: Sample, card: Card) -> Card:
    """Drop a term whose knot has come too near a split on its feature, and join one that is too near another's."""
    routes = card.route(sample.x)
    kept: list[Entry] = []
    # A step comes first and keeps its place, since moving it would change whole rows.
    for path, term in sorted(card.entries, key=lambda entry: (entry.path, entry.term.basis != "step", entry.term)):
        if term.basis in KNOTTED_BASES:
            values = filled(sample.x[:, term.column], card.fill[term.column])
            own, in_all = values[routes[path]], np.count_nonzero(values > term.knot)
            above = np.count_nonzero(own > term.knot)
            is_cut = term.column in card.cut_above(path)
            if is_cut and is_sliver(np.array(above), len(own), np.array(in_all), len(values)):
                continue
            least = (
                min(_OF_ALL_ROWS * len(values), _OF_THE_NODE * len(own), _OF_THE_TAIL * min(above, len(own) - above))
                / 2
            )
            others = (other for home, other in kept if path.startswith(home) and other.column == term.column)
            knots = (other.knot for other in others if other.basis in KNOTTED_BASES)
            near = (knot for knot in knots if abs(np.count_nonzero(own > knot) - above) < least)
            term = term._replace(knot=next(near, term.knot))
        kept.append(Entry(path, term))
    return card if set(kept) == set(card.entries) else card.with_entries(sorted(set(kept)))
