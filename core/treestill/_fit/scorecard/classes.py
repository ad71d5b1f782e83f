"""Lets each term act on only the classes that need it, so that a class's formula can be read by itself."""

from dataclasses import replace

import numpy as np

from treestill._base.arrays import Floats, Mask
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit
from treestill._fit.scorecard.card import Card
from treestill._fit.scorecard.choosing import inverse_of
from treestill._fit.tuning.descent import curvature_grams, minimise
from treestill._fit.tuning.losses import Loss

# A ridge this many times a coefficient's own curvature holds it at 0.
_PINNED = 1e8
_LIGHT_RIDGE = 1e-5
_ATTEMPTS = 3


def with_fewer_classes(sample: Sample, loss: Loss, card: Card, worth: float, tolerance: float) -> Card:
    """Return a softmax card with as many coefficients at 0 as add about the share `worth` to its loss."""
    design, constants = card.design(sample.x), len(card.offsets)
    curvatures = loss.quadratic(sample, design @ card.coef).curvatures
    assert curvatures is not None
    grams = curvature_grams(design, curvatures)
    own = np.einsum("kjj->jk", grams) + np.finfo(float).tiny ** 0.25
    grams += np.einsum("jk,ij->kij", _LIGHT_RIDGE * own, np.eye(len(own)))
    # Adding one number to a term's coefficient in every class changes nothing.
    shifted = card.coef - np.array([_weighted_median(*pair) for pair in zip(card.coef, own, strict=True)])[:, None]
    for attempt in range(_ATTEMPTS):
        coef, is_zero = _thinned(shifted, grams, constants, worth * card.loss / 3**attempt)
        start, ridge = LeafFit([], {}, coef[0], coef[1:], 0.0, 0.0), np.where(is_zero, _PINNED, _LIGHT_RIDGE / 10) * own
        fit = minimise(sample, loss, start, design[:, 1:], curvatures, ridge[1:], max(card.loss, 1e-30), tolerance)[0]
        coef = np.where(is_zero, 0.0, np.vstack([fit.intercept, fit.coef]))
        if (error := loss.total(sample, design @ coef)) <= (1 + worth) * card.loss:
            return replace(card, coef=coef, loss=error)
    return replace(card, coef=shifted)


def _weighted_median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values, kind="stable")
    return float(values[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]])


def _thinned(coef: Floats, grams: Floats, constants: int, allowed: float) -> tuple[Floats, Mask]:
    """Set the cheapest coefficient to 0 and let the rest of its class make up for it, until `allowed` is spent."""
    coef, inverses = coef.copy(), np.array([inverse_of(gram) for gram in grams])
    is_zero = np.zeros(coef.shape, dtype=bool)
    while True:
        costs = np.divide(coef**2, np.einsum("kjj->jk", inverses), out=np.full(coef.shape, np.inf), where=~is_zero)
        costs[:constants] = np.inf
        term, score = divmod(int(costs.argmin()), coef.shape[1])
        if (allowed := allowed - costs[term, score]) < 0:
            return np.where(is_zero, 0.0, coef), is_zero
        column = inverses[score, term].copy()
        coef[:, score] -= coef[term, score] * column / column[term]
        inverses[score] -= np.outer(column, column / column[term])
        is_zero[term, score] = True
