"""Short decimals for a leaf's coefficients, so that it can be worked by hand."""

from dataclasses import replace

import numpy as np

from treestill._base.arrays import Floats
from treestill._fit.growth.decimals import shortest_decimal
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, term_values
from treestill._fit.tuning.losses import Loss

# Rounding may add this share to the leaf's error.
_ROUNDING = 2e-4


def rounded(sample: Sample, loss: Loss, fit: LeafFit) -> LeafFit:
    """Return the leaf with as few digits as leave its error all but unchanged."""
    values = term_values(fit.terms, fit.fill, sample.x, sample.all_rows)
    error = loss.measured(sample, fit).sse / sample.weights.sum()
    reach = reach_of_rounding(loss, error, fit.coef.size)
    # An exact fit still carries the rounding of its own arithmetic.
    reach = np.maximum(reach, 1e-13 * (np.abs(fit.intercept) + np.abs(values).mean(axis=0) @ np.abs(fit.coef)))
    spreads = values.std(axis=0)[:, None]
    coef = shortest(fit.coef, reach / np.where(spreads > 0, spreads, np.inf))
    intercept = shortest(fit.intercept + values.mean(axis=0) @ (fit.coef - coef), reach)
    return loss.measured(sample, replace(fit, intercept=intercept, coef=coef))


def reach_of_rounding(loss: Loss, error: float, coefficients: int) -> Floats:
    """Return how far rounding one of so many coefficients may move each score, given the mean loss in a row."""
    return np.sqrt(_ROUNDING * error / (coefficients + 1)) * loss.score_unit


def shortest(numbers: Floats, reaches: Floats) -> Floats:
    pairs = zip(numbers.ravel().tolist(), reaches.ravel().tolist(), strict=True)
    found = [(shortest_decimal(number - reach, number + reach, number), number) for number, reach in pairs]
    return np.reshape([number if short is None else short for short, number in found], numbers.shape)
