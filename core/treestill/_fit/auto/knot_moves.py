"""Moves the knots of a fitted sparse leaf off the grid from which they were chosen."""

import numpy as np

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
        if term.basis != "step":
            continue
        values = filled(sample.x[:, term.column], fit.fill[term.column])
        rows = within_reach(values, term.knot)
        without = scores[rows] - np.outer(values[rows] > term.knot, coef)
        off, on = (loss.of_rows(sample.outputs[rows], side) for side in (without, without + coef))
        knot = best_threshold(values[rows], (off - on) * sample.weights[rows], SLACK * fit.sse / len(terms))
        if knot is not None:
            terms[index], scores[rows] = term._replace(knot=knot), without + np.outer(values[rows] > knot, coef)
    return terms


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
        term, slope = terms[index], coef[index]
        if slope.any():
            values = filled(sample.x[:, term.column], fit.fill[term.column])
            near = values[within_reach(values, term.knot)]
            knot = term.knot - float(jump @ slope / (slope @ slope))
            if near.min() < knot < near.max():
                terms[index] = term._replace(knot=knot)
    return terms
