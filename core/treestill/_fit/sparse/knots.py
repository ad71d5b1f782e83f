"""Short decimals for the knots of a sparse leaf."""

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.decimals import shortest_decimal, threshold_between
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, Term

# Moving one knot may add this share to the leaf's error.
SLACK = 3e-4


def with_short_knots(sample: Sample, rows: Indices, fit: LeafFit, mean_error: float | None = None) -> list[Term]:
    """Return the terms in reading order. A step parts the same rows as before, and a hinge moves too little to matter.

    `mean_error` is the mean squared error on the scale of the scores, if that is not `fit.sse` per row.
    """
    error = fit.sse / len(rows) if mean_error is None else mean_error
    terms = []
    for term, coef in zip(fit.terms, fit.coef, strict=True):
        if term.basis in ("above", "below", "step"):
            values = filled(sample.x[rows, term.column], fit.fill[term.column])
            reach = float(np.sqrt(SLACK * error / (coef @ coef))) if coef.any() else 0.0
            term = term._replace(knot=short_knot(term, values, reach))
        terms.append(term)
    return sorted(set(terms), key=reading_order)


def reading_order(term: Term) -> tuple[int, bool, bool, float, str, tuple[int, ...]]:
    return term.column, term.basis == "missing", term.basis != "linear", term.knot, term.basis, term.levels


def filled(values: Floats, fill: float) -> Floats:
    return np.where(np.isnan(values), fill, values)


def short_knot(term: Term, values: Floats, reach: float) -> float:
    low, high = values[values <= term.knot], values[values > term.knot]
    if term.basis == "step":
        return threshold_between(float(low.max()), float(high.min())) if len(low) and len(high) else term.knot
    # At least as far as float32 rounds, but never so far that the hinge would vanish or become a line.
    reach = min(max(reach, 1e-7 * abs(term.knot)), np.abs(np.array([values.min(), values.max()]) - term.knot).min() / 4)
    found = shortest_decimal(term.knot - reach, term.knot + reach, term.knot)
    return term.knot if found is None else found
