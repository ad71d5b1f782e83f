"""The squared error of a leaf's probabilities: its derivatives, and the coefficients that minimise it."""

from dataclasses import replace

import numpy as np
from numba import njit
from scipy.optimize import fmin_l_bfgs_b

from treestill._base.arrays import Floats
from treestill._fit.growth.gram import REORDER
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit

_LARGEST_LOGIT = 50.0
_DAMPING = 0.15
# L-BFGS opens with a step of length 1. This makes that a step worth about a hundredth of the loss.
_FIRST_STEP = 0.1
_MOST_EVALUATIONS = 100


def minimise(
    sample: Sample, fit: LeafFit, values: Floats, curvatures: Floats, ridge: Floats, unit: float, tolerance: float
) -> tuple[LeafFit, Floats]:
    """Return the leaf with better coefficients, and its scores. `values` are its terms on the rows.

    The (rows, scores) `curvatures` whiten the coefficients, so that L-BFGS starts close to Newton's method.
    `ridge` is (terms, scores). It stops once a step gains less than `tolerance` × `unit`.
    """
    weight = curvatures.sum(axis=1)
    centre = weight @ values / weight.sum()
    design = np.ones((len(values), 1 + len(centre)))
    np.subtract(values, centre, out=design[:, 1:])
    ridge = np.vstack([np.zeros(curvatures.shape[1]), ridge])
    grams = np.array([(rooted := design * root[:, None]).T @ rooted for root in np.sqrt(curvatures.T)])
    diagonal = np.arange(len(ridge))
    grams[:, diagonal, diagonal] += ridge.T + 1e-9 * grams[:, diagonal, diagonal] + np.finfo(float).tiny
    strides = np.linalg.inv(np.linalg.cholesky(grams)) * np.sqrt(unit) * _FIRST_STEP
    start = np.vstack([fit.intercept + centre @ fit.coef, fit.coef])

    def coef_at(position: Floats) -> Floats:
        return start + (position.reshape(len(strides), 1, -1) @ strides)[:, 0].T

    def objective(position: Floats) -> tuple[float, Floats]:
        coef = coef_at(position)
        loss, pull = _loss_and_pull(probabilities(design @ coef), sample.outputs, sample.weights)
        held = ridge * coef
        gradient = 2 * (held.T - pull.T[-len(strides) :] @ design)
        return (loss + np.vdot(held, coef)) / unit, (strides @ gradient[:, :, None]).ravel() / unit

    factr = tolerance / np.finfo(float).eps
    coef = coef_at(fmin_l_bfgs_b(objective, np.zeros(start.size), factr=factr, pgtol=0, maxfun=_MOST_EVALUATIONS)[0])
    if sample.link == "softmax":
        coef -= coef.mean(axis=1, keepdims=True)
    scores = design @ coef
    loss = _loss_and_pull(probabilities(scores), sample.outputs, sample.weights)[0]
    return replace(fit, intercept=coef[0] - centre @ coef[1:], coef=coef[1:], sse=loss), scores


def gauss_newton(sample: Sample, scores: Floats) -> tuple[float, Floats, Floats, Floats]:
    """Return the loss, half its negative gradient and its curvature in each row's scores, and the curvatures' sum.

    With J the softmax's Jacobian, a row's curvature is J² plus a multiple of J that grows with its error:
    a row that is confidently wrong has almost no J², and would ask for an endless step.
    """
    fitted, own = probabilities(scores), slice(-scores.shape[1], None)
    loss, pull = _loss_and_pull(fitted, sample.outputs, sample.weights)
    diagonals, total = _curvatures(fitted, sample.outputs, sample.weights)
    return loss, pull[:, own], diagonals[:, own], total[own, own]


@njit(cache=True, nogil=True, error_model="numpy")
def probabilities(scores: Floats) -> Floats:
    """The logistic of one score, or the softmax of several: `apply_link`, compiled for the inner loop."""
    fitted = np.empty((len(scores), max(2, scores.shape[1])))
    for i in range(len(scores)):
        if scores.shape[1] == 1:
            odds = np.exp(min(max(scores[i, 0], -_LARGEST_LOGIT), _LARGEST_LOGIT))
            fitted[i, 0] = 1 / (1 + odds)
            fitted[i, 1] = odds * fitted[i, 0]
            continue
        top, total = scores[i, 0], 0.0
        for k in range(1, scores.shape[1]):
            top = max(top, scores[i, k])
        for k in range(scores.shape[1]):
            fitted[i, k] = np.exp(max(scores[i, k] - top, -_LARGEST_LOGIT))
            total += fitted[i, k]
        for k in range(scores.shape[1]):
            fitted[i, k] /= total
    return fitted


@njit(cache=True, nogil=True, fastmath=REORDER)
def _loss_and_pull(fitted: Floats, outputs: Floats, weights: Floats) -> tuple[float, Floats]:
    loss, pull = 0.0, np.empty_like(fitted)
    for i in range(len(fitted)):
        mean_gap = 0.0
        for k in range(fitted.shape[1]):
            gap = outputs[i, k] - fitted[i, k]
            mean_gap += fitted[i, k] * gap
            loss += weights[i] * gap * gap
        for k in range(fitted.shape[1]):
            pull[i, k] = weights[i] * fitted[i, k] * (outputs[i, k] - fitted[i, k] - mean_gap)
    return loss, pull


@njit(cache=True, nogil=True, fastmath=REORDER)
def _curvatures(fitted: Floats, outputs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    classes = fitted.shape[1]
    diagonals, total = np.zeros(fitted.shape), np.zeros((classes, classes))
    for i in range(len(fitted)):
        row, squares, damping = fitted[i], 0.0, 0.0
        for k in range(classes):
            squares += row[k] * row[k]
            damping += _DAMPING * abs(outputs[i, k] - row[k])
        for a in range(classes):
            for b in range(classes):
                entry = row[a] * row[b] * (squares - row[a] - row[b] - damping)
                if a == b:
                    entry += row[a] * (row[a] + damping)
                    diagonals[i, a] = weights[i] * max(entry, 0.0)
                total[a, b] += weights[i] * entry
    return diagonals, total
