"""The last touches to a sparse leaf. Each function takes a sample of just that leaf's rows."""

from dataclasses import replace

import numpy as np

from treestill._base.arrays import Floats
from treestill._fit.auto.leaves import SparseFitter
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, Term, term_values
from treestill._fit.leaves.sparse.candidates import SLACK, with_short_knots
from treestill._fit.leaves.sparse.selection import LEAST_OWN_SHARE
from treestill._fit.tuning.rounding import rounded
from treestill._fit.tuning.terms import moved_hinges, moved_steps, with_disjoint_sets, without_absent_levels

_MOST_KNOT_ROUNDS = 4
_WORTH_ANOTHER_ROUND = 0.95
# A term that explains over this many times the leaf's error is no mere patch for a misplaced knot.
_PATCH = 30.0


def refined(sample: Sample, fit: LeafFit, fitter: SparseFitter) -> LeafFit:
    """Move the knots to their best places, and drop the terms that only made up for misplaced ones."""
    fit = _with_moved_knots(sample, fitter.loss.measured(sample, fit), fitter)
    while any(term.basis in ("above", "below", "step") for term in fit.terms):
        variances, own_shares = _variances(sample, fit)
        weakest = int(np.argmin(variances * own_shares * ((fit.coef / fitter.loss.score_unit) ** 2).sum(axis=1)))
        without = fitter.refit(sample, fit, fit.terms[:weakest] + fit.terms[weakest + 1 :])
        bar = fit.sse + fitter.budget.least_gain
        if bar < without.sse < _PATCH * bar:
            without = _with_moved_knots(sample, without, fitter)
        if without.sse > bar:
            break
        fit = without
    return fit


def readable(sample: Sample, fit: LeafFit, fitter: SparseFitter, worth_of_clarity: float) -> LeafFit:
    """Return the leaf in short decimals, with disjoint sets of levels if they add at most that share to the error."""
    loss = fitter.loss
    fit = loss.measured(sample, replace(fit, terms=without_absent_levels(sample, fit.terms)))
    for column in sorted({term.column for term in fit.terms if term.levels}):
        fit = _if_as_good(sample, fit, fitter, with_disjoint_sets(sample, fit, column), worth_of_clarity)
    in_units = replace(fit, coef=fit.coef / loss.score_unit)
    terms = with_short_knots(sample, sample.all_rows, in_units, fit.sse / sample.weights.sum())
    return rounded(sample, loss, fitter.refit(sample, fit, terms))


def _with_moved_knots(sample: Sample, fit: LeafFit, fitter: SparseFitter) -> LeafFit:
    for _ in range(_MOST_KNOT_ROUNDS):
        before = fit.sse
        for move in (moved_steps, moved_hinges):
            fit = _if_as_good(sample, fit, fitter, move(sample, fitter.loss, fit), SLACK)
        if fit.sse >= _WORTH_ANOTHER_ROUND * before:
            break
    return fit


def _if_as_good(sample: Sample, fit: LeafFit, fitter: SparseFitter, terms: list[Term], slack: float) -> LeafFit:
    """Return the refit on `terms`, unless it adds over the share `slack` to the error or makes terms cancel."""
    if terms == fit.terms or (other := fitter.refit(sample, fit, terms)).sse > (1 + slack) * fit.sse:
        return fit
    own_share = _variances(sample, other)[1].min(initial=1.0)
    return other if own_share >= LEAST_OWN_SHARE or 2 * own_share >= _variances(sample, fit)[1].min() else fit


def _variances(sample: Sample, fit: LeafFit) -> tuple[Floats, Floats]:
    """Return each term's sum of squares, and the share of it that the other terms leave."""
    values = term_values(fit.terms, fit.fill, sample.x, sample.all_rows)
    values -= values.mean(axis=0)
    gram = values.T @ values
    scale = np.sqrt(gram.diagonal()) + np.finfo(float).tiny
    correlations = gram / scale / scale[:, None] + 1e-9 * np.eye(len(gram))
    return gram.diagonal(), 1 / np.linalg.inv(correlations).diagonal()
