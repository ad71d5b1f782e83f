"""Lasso leaves, on the features or on them and their squares, with the penalty that BIC prefers."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.design import Design
from treestill._fit.growth.gram import REORDER
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, Term
from treestill._fit.leaves.linear import (
    Standardised,
    centred_gram,
    linear_terms,
    numbers_with_more_values,
    usable_terms,
)

# As shares of the least penalty that sets every slope to 0.
_PENALTIES = np.logspace(0, -4, 100)
_CONVERGED = 1e-14
_MOST_SWEEPS = 300
_VALUES_TOO_FEW_FOR_A_SQUARE = 3
# Far from 0, x² is so nearly a line in x that no penalty on the path lets its curvature in.
_SQUARE_LOOKS_LINEAR = 0.99


@dataclass(frozen=True)
class LassoLeaf:
    max_terms: int | None = None

    def design(self, sample: Sample, rows: Indices) -> Design:
        return Design(sample, rows, linear_terms(sample, rows))

    def fit(self, design: Design) -> LeafFit:
        columns = usable_terms(design)
        if not len(columns) or design.total <= 0:
            return design.least_squares(design.kept[:1])
        problem = self.standardise(design, columns)
        # A hair more, so that rounding cannot let a slope in at the start.
        strongest = np.linalg.norm(problem.products, axis=1).max() * (1 + 1e-12)
        products = np.ascontiguousarray(problem.products.T)
        path = _lasso_path(problem.gram, products, strongest * _PENALTIES, _CONVERGED * problem.variance)
        explained = (path * (2 * products - path @ problem.gram)).sum(axis=(1, 2))
        active = path.any(axis=1)
        bic = problem.bic(explained, active.sum(axis=1))
        if self.max_terms is not None:
            bic[np.count_nonzero(active @ np.abs(problem.to_terms.T), axis=1) > self.max_terms] = np.inf
        best = bic.argmin()
        return problem.leaf(path[best].T, active[best].sum())

    def standardise(self, design: Design, columns: Indices) -> Standardised:
        return Standardised.of(design, columns)


@dataclass(frozen=True)
class PolynomialLeaf(LassoLeaf):
    def design(self, sample: Sample, rows: Indices) -> Design:
        curved = numbers_with_more_values(sample, rows, _VALUES_TOO_FEW_FOR_A_SQUARE)
        terms = linear_terms(sample, rows) + [Term(column, "square") for column in curved]
        return Design(sample, rows, sorted(terms, key=lambda term: term.column))

    def standardise(self, design: Design, columns: Indices) -> Standardised:
        """Penalise (x − c)² in place of a square that looks linear, with c such that it is uncorrelated with x."""
        covariance, mix = centred_gram(design), np.eye(len(design.terms))
        for square in np.intersect1d(columns, design.kept - 1):
            term = design.terms[square]
            if term.basis == "square":
                line = design.terms.index(Term(term.column))
                spreads = np.sqrt(covariance[line, line]) * np.sqrt(covariance[square, square])
                if abs(covariance[line, square]) > _SQUARE_LOOKS_LINEAR * spreads:
                    mix[line, square] = -covariance[line, square] / covariance[line, line]
        return Standardised.of(design, columns, mix)


@njit(cache=True, nogil=True, fastmath=REORDER)
def _lasso_path(gram: Floats, products: Floats, penalties: Floats, converged: float) -> Floats:
    """Return (penalties, scores, columns) coefficients by coordinate descent. All scores keep or drop a column."""
    scores, size = products.shape
    path, coef = np.zeros((len(penalties), scores, size)), np.zeros((scores, size))
    gradient = products.copy()
    for step in range(len(penalties)):
        for _ in range(_MOST_SWEEPS):
            largest = 0.0
            for j in range(size):
                length = 0.0
                for score in range(scores):
                    length += (gradient[score, j] + coef[score, j]) ** 2
                length = np.sqrt(length)
                kept = 1 - penalties[step] / length if length > penalties[step] else 0.0
                for score in range(scores):
                    value = kept * (gradient[score, j] + coef[score, j])
                    change = value - coef[score, j]
                    if change:
                        coef[score, j] = value
                        largest = max(largest, change * change)
                        for other in range(size):
                            gradient[score, other] -= change * gram[j, other]
            if largest <= converged:
                break
        for score in range(scores):
            for j in range(size):
                path[step, score, j] = coef[score, j]
    return path
