"""Sparse leaves for the published algorithms: a scorecard without splits, fitted by least squares."""

from dataclasses import dataclass

import numpy as np

from treestill._base.arrays import Indices
from treestill._fit.growth.design import Design
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit
from treestill._fit.leaves.sparse.candidates import SLACK, Candidates, filled, reading_order, short_knot
from treestill._fit.scorecard.card import Card
from treestill._fit.scorecard.choosing import LARGEST_SIZE, READABLE_TERMS, Allowance, chosen
from treestill._fit.scorecard.problem import Problem
from treestill._fit.tuning.losses import Quadratic
from treestill._tree.document import KNOTTED_BASES

_KNOTS = 24
_MOST_ROWS_TO_SELECT_ON = 30_000


def select_terms(sample: Sample, candidates: Candidates, terms: int) -> Card:
    """Return the weighted fit to the sample's target, with at most so many terms."""
    problem = Problem(sample, candidates, Quadratic(sample.target, sample.weights, np.eye(sample.target.shape[1])))
    allowance = Allowance(min(terms, candidates.count, LARGEST_SIZE), None, 0.0, 0.0)
    # The ridge follows the error, so that an exact fit stays exact. The first round finds out how large that is.
    first = chosen(problem, Card(), [""], allowance, problem.total)
    return chosen(problem, first, [""], allowance, first.loss)


@dataclass(frozen=True)
class SparseLeaf:
    max_terms: int | None = None

    def design(self, sample: Sample, rows: Indices) -> Design:
        """Knots become short decimals: a step parts the same rows, and a hinge moves too little to matter."""
        local = sample.take(rows[:: 1 + len(rows) // _MOST_ROWS_TO_SELECT_ON])
        most = READABLE_TERMS if self.max_terms is None else self.max_terms
        card, terms = select_terms(local, Candidates(local, _KNOTS), most), set()
        for (_, term), coef in zip(card.entries, card.term_coef, strict=True):
            if term.basis in KNOTTED_BASES:
                values = filled(sample.x[rows, term.column], card.fill[term.column])
                reach = float(np.sqrt(SLACK * card.loss / len(rows) / (coef @ coef))) if coef.any() else 0.0
                term = term._replace(knot=short_knot(term, values, reach))
            terms.add(term)
        return Design(sample, rows, sorted(terms, key=reading_order), card.fill)

    def fit(self, design: Design) -> LeafFit:
        return design.least_squares()
