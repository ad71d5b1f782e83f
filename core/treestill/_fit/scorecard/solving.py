"""Fits all of a card's coefficients at once, to the error of the outputs themselves."""

from dataclasses import replace

import numpy as np

from treestill._base.arrays import Floats
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit
from treestill._fit.scorecard.card import Card
from treestill._fit.scorecard.choosing import independent, inverse_of, ridge_share
from treestill._fit.tuning.descent import minimise
from treestill._fit.tuning.losses import Loss, Quadratic


def solved(sample: Sample, loss: Loss, card: Card, model: Quadratic, error: float, tolerance: float) -> Card:
    """Return the card with its best coefficients and its loss, which should be near `error`.

    `model` is the loss's stand-in near the card. A step that gains under the share `tolerance` is the last.
    """
    if card.is_apart:
        rows, mean = card.route(sample.x), error / sample.weights.sum()
        parts = {}
        for leaf in card.leaves():
            own = sample.take(rows[leaf])
            parts[leaf] = solved(
                own, loss, card.part(leaf), model.take(rows[leaf]), mean * own.weights.sum(), tolerance
            )
        return card.joined(parts)
    design = card.design(sample.x)
    coef, ridge = least_squares(design, len(card.offsets), model, error)
    coef = coef @ model.back
    if model.curvatures is None:
        return replace(card, coef=coef, loss=loss.total(sample, design @ coef))
    used = 1 + np.flatnonzero(coef[1:].any(axis=1))
    start = LeafFit([], {}, coef[0], coef[used], 0.0, 0.0)
    held = np.outer(ridge[used], (np.linalg.inv(model.back) ** 2).sum(axis=1))
    values = design[:, 1:] if len(used) == len(coef) - 1 else design[:, used]
    fit = minimise(sample, loss, start, values, model.curvatures, held, max(error, 1e-30), tolerance)[0]
    coef[0], coef[used] = fit.intercept, fit.coef
    if sample.link == "softmax":
        coef -= coef.mean(axis=1, keepdims=True)
    return replace(card, coef=coef, loss=fit.sse)


def least_squares(design: Floats, constants: int, model: Quadratic, error: float) -> tuple[Floats, Floats]:
    """Return the coefficients on the model's target, and each column's ridge. The first `constants` have none."""
    weight, first = model.weight, model.target[0]
    centre = first + weight @ (model.target - first) / weight.sum()
    root = np.sqrt(weight)[:, None]
    rooted, target = design * root, (model.target - centre) * root
    gram = rooted.T @ rooted
    kept = independent(gram, 1e-10 * gram.diagonal())
    offsets = kept[kept < constants]
    between = np.einsum("oc,oc->c", gram[offsets], inverse_of(gram[offsets[:, None], offsets]) @ gram[offsets])
    ridge = ridge_share(error, float(np.vdot(target, target))) * np.maximum(gram.diagonal() - between, 0.0)
    ridge[:constants] = 0.0
    coef = np.zeros((len(gram), target.shape[1]))
    coef[kept] = inverse_of((gram + np.diag(ridge))[kept[:, None], kept]) @ (rooted.T @ target)[kept]
    coef[0] += centre
    return coef, ridge
