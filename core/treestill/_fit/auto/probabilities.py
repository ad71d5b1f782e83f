"""The squared error of a leaf's probabilities, and its derivatives."""

import numpy as np
from numba import njit

from treestill._base.arrays import Floats
from treestill._fit.growth.gram import REORDER
from treestill._fit.growth.sample import Sample

_LARGEST_LOGIT = 50.0
_DAMPING = 0.15


def loss_and_pull(sample: Sample, scores: Floats) -> tuple[float, Floats]:
    """Return the loss, and half its negative gradient in each row's scores."""
    loss, pull = _loss_and_pull(probabilities(scores), sample.outputs, sample.weights)
    return loss, pull[:, -scores.shape[1] :]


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
