"""Leaves with a linear spline in each number: unpenalised, or as a GAM with smoothness chosen by REML."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from treestill._base.arrays import Floats, Indices, Mask
from treestill._fit.growth.design import Design
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, Term
from treestill._fit.leaves.linear import (
    LinearLeaf,
    Standardised,
    linear_terms,
    numbers_with_more_values,
    select_forward,
)

# A small node gets fewer knots, as a spline with a column for nearly every row would only join the dots.
_ROWS_PER_COLUMN = 3
_FIRST_PENALTY = 1e-4
_PENALTY_RANGE = (1e-11, 1e6)
_MOST_UPDATES = 50
_SETTLED_DF = 0.005
# A feature whose bends are worth fewer degrees of freedom, and falling, becomes a straight line.
_STRAIGHT_DF = 0.2


@dataclass(frozen=True)
class SplineLeaf(LinearLeaf):
    """A line and a hinge at each knot span the same functions as linear B-splines."""

    pieces: int = 15
    too_few_values: int = 2

    def design(self, sample: Sample, rows: Indices) -> Design:
        terms = linear_terms(sample, rows)
        curved = numbers_with_more_values(sample, rows, self.too_few_values)
        spare = sample.count_real(rows) // _ROWS_PER_COLUMN - 1 - len(terms)
        pieces = min(self.pieces, 1 + max(spare, 0) // max(len(curved), 1))
        for column, ordered in curved.items():
            places = np.arange(1, pieces) * (len(ordered) - 1) / pieces
            knots = np.unique(np.interp(places, np.arange(len(ordered)), ordered))
            terms += [Term(column, "above", knot) for knot in knots.tolist() if ordered[0] < knot < ordered[-1]]
        return Design(sample, rows, sorted(terms, key=lambda term: term.column))


@dataclass(frozen=True)
class GamLeaf(SplineLeaf):
    pieces: int = 10
    too_few_values: int = 10

    def fit(self, design: Design) -> LeafFit:
        columns = design.kept
        if self.max_terms is not None and len(columns) - 1 > self.max_terms:
            columns = select_forward(design, self.max_terms)
        if design.total <= 0 or not any(design.terms[column - 1].basis == "above" for column in columns[1:]):
            return design.least_squares(columns if design.total > 0 else columns[:1])
        problem = Standardised.of(design, columns[1:] - 1)
        return problem.leaf(*_smooth(problem, *_roughness(problem)))


def _roughness(problem: Standardised) -> tuple[Indices, Floats]:
    """Return each column's feature, and its share of that feature's penalty, which is 0 but for hinges.

    A hinge's coefficient is a change of slope. Its square over the width that it serves stands in for ∫f″².
    """
    terms = [problem.design.terms[column] for column in problem.columns]
    features = np.unique([term.column for term in terms], return_inverse=True)[1]
    is_hinge = np.array([term.basis == "above" for term in terms])
    weights = np.zeros(len(terms))
    for feature in np.unique(features[is_hinge]):
        hinges = np.flatnonzero(is_hinge & (features == feature))
        widths = np.gradient([terms[hinge].knot for hinge in hinges]) if len(hinges) > 1 else np.ones(1)
        per_unit = problem.to_terms[problem.columns[hinges], hinges]
        shares = (per_unit / per_unit.max()) ** 2 * widths.min() / widths
        weights[hinges] = shares / np.median(shares)
    return features, weights


def _smooth(problem: Standardised, features: Indices, weights: Floats) -> tuple[Floats, float]:
    """Return the coefficients and their df, with one penalty per feature from Schall's fixed point for REML."""
    penalties = np.full(features.max() + 1, _FIRST_PENALTY)
    bends_df = np.full(len(penalties), np.inf)
    active = np.ones(len(weights), dtype=bool)
    for _ in range(_MOST_UPDATES):
        coef, df = _solve(problem, penalties[features] * weights, active)
        explained = (coef * (2 * problem.products - problem.gram @ coef)).sum()
        unexplained = max(problem.variance - explained, 1e-14 * problem.variance)
        noise = unexplained / max(problem.n - 1 - df.sum(), 1.0)

        earlier, bends_df = bends_df, np.bincount(features, df * (weights > 0))
        straight = (bends_df < _STRAIGHT_DF) & (bends_df < earlier) & np.isfinite(earlier)
        dropped = active & (weights > 0) & straight[features]
        if not dropped.any() and np.abs(bends_df - earlier).max() < _SETTLED_DF:
            break
        active &= ~dropped
        roughness = np.bincount(features, weights * (coef**2).sum(axis=1))
        penalties = np.clip(noise * bends_df / np.maximum(roughness, 1e-30 * noise), *_PENALTY_RANGE)
    return coef, float(df.sum())


def _solve(problem: Standardised, penalties: Floats, active: Mask) -> tuple[Floats, Floats]:
    """Return the penalised coefficients and each column's effective df; both are 0 outside `active`."""
    coef, df = np.zeros_like(problem.products), np.zeros(len(penalties))
    if active.any():
        # The least penalty on every column keeps nearly dependent ones from breaking the factorisation.
        matrix = problem.gram[np.ix_(active, active)] + np.diag(np.maximum(penalties[active], _PENALTY_RANGE[0]))
        inverse_root = dtrtri(dpotrf(matrix, lower=1)[0], lower=1)[0]
        coef[active] = inverse_root.T @ (inverse_root @ problem.products[active])
        df[active] = np.clip(1 - penalties[active] * (inverse_root**2).sum(axis=0), 0.0, 1.0)
    return coef, df
