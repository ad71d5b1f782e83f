"""Sparse leaves for the published algorithms. `auto` fits its own, to the error of the outputs."""

from dataclasses import dataclass

from treestill._base.arrays import Indices
from treestill._fit.growth.design import Design
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit
from treestill._fit.leaves.sparse.candidates import Candidates, with_short_knots
from treestill._fit.leaves.sparse.selection import READABLE_TERMS, select_terms

_KNOTS = 24
_MOST_ROWS_TO_SELECT_ON = 30_000


@dataclass(frozen=True)
class SparseLeaf:
    max_terms: int | None = None

    def design(self, sample: Sample, rows: Indices) -> Design:
        local = sample.take(rows[:: 1 + len(rows) // _MOST_ROWS_TO_SELECT_ON])
        terms = READABLE_TERMS if self.max_terms is None else self.max_terms
        fit = select_terms(Candidates(local, _KNOTS), local.target, local.weights, terms)
        return Design(sample, rows, with_short_knots(sample, rows, fit), fit.fill)

    def fit(self, design: Design) -> LeafFit:
        return design.least_squares()
