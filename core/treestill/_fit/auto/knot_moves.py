"""Moves the knots of a fitted sparse leaf off the grid from which they were chosen."""

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.auto.losses import Loss
from treestill._fit.auto.thresholds import best_threshold, within_reach
from treestill._fit.growth.design import Design
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, Term
from treestill._fit.sparse.knots import SLACK, filled


def moved_steps(sample: Sample, loss: Loss, fit: LeafFit) -> list[Term]:
    """Move each step in turn to its best place, holding the coefficients."""
    terms, scores = list(fit.terms), fit.scores(sample.x, sample.all_rows)
    for index, (term, coef) in enumerate(zip(fit.terms, fit.coef, strict=True)):
        if term.basis == "step":
            values, slack = filled(sample.x[:, term.column], fit.fill[term.column]), SLACK * fit.sse / len(terms)
            terms[index] = moved_step(sample, loss, sample.all_rows, values, scores, term, coef, slack)
    return terms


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


def moved_hinges(sample: Sample, loss: Loss, fit: LeafFit) -> list[Term]:
    """One Gauss-Newton step for all hinges' knots: the derivative of a hinge in its knot is a step."""
    terms = list(fit.terms)
    hinges = [index for index, term in enumerate(terms) if term.basis in ("above", "below")]
    if not hinges:
        return terms
    model = loss.quadratic(sample, fit.scores(sample.x, sample.all_rows))
    steps = [terms[index]._replace(basis="step") for index in hinges]
    coef = Design(model.of(sample), sample.all_rows, terms + steps, fit.fill).least_squares().coef
    for index, jump in zip(hinges, coef[len(terms) :], strict=True):
        column = terms[index].column
        terms[index] = moved_hinge(filled(sample.x[:, column], fit.fill[column]), terms[index], coef[index], jump)
    return terms


def moved_hinge(values: Floats, term: Term, slope: Floats, jump: Floats) -> Term:
    """Return the hinge that stands for this one plus a `jump` at its knot, if that is within reach."""
    if not slope.any():
        return term
    near, knot = values[within_reach(values, term.knot)], term.knot - float(jump @ slope / (slope @ slope))
    return term._replace(knot=knot) if near.min() < knot < near.max() else term
