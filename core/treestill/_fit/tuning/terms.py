"""Moves a fitted leaf's knots off their grid, and rewrites its sets of levels to read like a scorecard."""

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, Term
from treestill._fit.tuning.losses import Loss
from treestill._fit.tuning.thresholds import best_threshold, within_reach


def moved_step(
    sample: Sample, loss: Loss, rows: Indices, values: Floats, scores: Floats, term: Term, coef: Floats, slack: float
) -> Term:
    """`values` are those of the `rows` that the step holds for. The `scores` of all rows are brought up to date."""
    near = within_reach(values, term.knot)
    rows, values = rows[near], values[near]
    without = scores[rows] - np.outer(values > term.knot, coef)
    off, on = (loss.of_rows(sample.outputs[rows], side) for side in (without, without + coef))
    knot = best_threshold(values, (off - on) * sample.weights[rows], slack)
    if knot is None:
        return term
    scores[rows] = without + np.outer(values > knot, coef)
    return term._replace(knot=knot)


def moved_hinge(values: Floats, term: Term, slope: Floats, jump: Floats) -> Term:
    """Return the hinge that stands for this one plus a `jump` at its knot, if that is within reach."""
    if not slope.any():
        return term
    near, knot = values[within_reach(values, term.knot)], term.knot - float(jump @ slope / (slope @ slope))
    return term._replace(knot=knot) if near.min() < knot < near.max() else term


def without_absent_levels(sample: Sample, terms: list[Term]) -> list[Term]:
    """Drop the levels that a term inherited from a larger region, and that no row here has."""
    kept = []
    for term in terms:
        if term.levels:
            weights = _level_weights(sample, term.column)
            term = term._replace(levels=tuple(code for code in term.levels if weights[code]))
        kept.append(term)
    return kept


def with_disjoint_sets(sample: Sample, fit: LeafFit, column: int) -> list[Term]:
    """Replace one feature's overlapping sets by as many disjoint ones, of levels with similar effects."""
    own = [index for index, term in enumerate(fit.terms) if term.levels and term.column == column]
    codes = [code for index in own for code in fit.terms[index].levels]
    if len(codes) == len(set(codes)):
        return fit.terms
    effects = np.zeros((sample.n_levels[column], fit.coef.shape[1]))
    for index in own:
        effects[list(fit.terms[index].levels)] += fit.coef[index]
    weights = _level_weights(sample, column)
    means, membership = np.unique(effects, axis=0, return_inverse=True)
    sizes = np.bincount(membership.ravel(), weights)
    # Ward's merging: each time the two groups whose union adds the least squared error.
    while len(alive := np.flatnonzero(sizes)) > len(own) + 1:
        costs = ((means[alive, None] - means[alive]) ** 2).sum(axis=2) / np.add.outer(
            1 / sizes[alive], 1 / sizes[alive]
        )
        np.fill_diagonal(costs, np.inf)
        one, other = pair = alive[list(divmod(int(costs.argmin()), len(alive)))]
        means[one] = np.average(means[pair], axis=0, weights=sizes[pair])
        sizes[one], sizes[other] = sizes[pair].sum(), 0.0
        membership[membership == other] = one
    groups = [
        np.flatnonzero((membership.ravel() == group) & (weights > 0)) for group in alive if group != sizes.argmax()
    ]
    others = [term for index, term in enumerate(fit.terms) if index not in own]
    return others + [Term(column, "in", levels=tuple(group.tolist())) for group in groups]


def _level_weights(sample: Sample, column: int) -> Floats:
    codes = sample.x[:, column]
    given = codes >= 0
    return np.bincount(codes[given].astype(np.int64), sample.weights[given], sample.n_levels[column]).astype(np.float64)
