"""The error that `auto` minimises: the squared error of the outputs, be they values or probabilities."""

from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.gram import REORDER
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit

_LARGEST_LOGIT = 50.0
_DAMPING = 0.15
# Every row weighs at least this share of the mean, so that a step cannot throw the settled ones far off.
_CAUTION = 0.03
_FLATTEST_DIRECTION = 0.1
_SMALLEST_CURVATURE = 1e-12
_SMALLEST_SHARE = 1e-6
# With the log link, a score counts as at most this far above the highest output's, so that no error overflows.
_LARGEST_OVERSHOOT = 20.0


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


@dataclass(frozen=True)
class Quadratic:
    """A weighted least-squares stand-in for the loss. Coefficients on `target`, times `back`, are on the scores."""

    target: Floats
    weight: Floats
    back: Floats
    # Only of a Gauss-Newton model: the loss where it was taken, and each row's weight by score.
    loss: float | None = None
    curvatures: Floats | None = None

    def of(self, sample: Sample) -> Sample:
        return replace(sample, target=self.target, weight=self.weight)

    def take(self, rows: Indices) -> "Quadratic":
        curvatures = None if self.curvatures is None else self.curvatures[rows]
        return replace(self, target=self.target[rows], weight=self.weight[rows], curvatures=curvatures)

    def on_scores(self, fit: LeafFit) -> LeafFit:
        return replace(fit, intercept=fit.intercept @ self.back, coef=fit.coef @ self.back)


class Loss:
    """Rows count by `sample.weight`. Several regression outputs count alike, whatever their units."""

    def __init__(self, sample: Sample) -> None:
        self.is_quadratic = sample.link in ("identity", "probability")
        self.unit = sample.output_units()
        self.score_unit = self.unit[1:] if sample.link == "logistic" else self.unit
        self._is_log = sample.link == "log"
        if self._is_log:
            self.score_unit = self.unit / np.sqrt(np.square(sample.outputs).mean(axis=0))
            self._highest_score = np.log(sample.outputs.max(axis=0)) + _LARGEST_OVERSHOOT

    def of_rows(self, outputs: Floats, scores: Floats) -> Floats:
        """Return each row's loss, unweighted."""
        return (self._fitted(scores) - outputs) ** 2 @ self.unit**-2

    def with_pull(self, sample: Sample, scores: Floats) -> tuple[float, Floats]:
        """Return a loss that is not quadratic, and half its negative gradient in each row's scores."""
        if not self._is_log:
            return loss_and_pull(sample, scores)
        fitted = self._fitted(scores) / self.unit
        gaps = sample.outputs / self.unit - fitted
        return float((sample.weights @ gaps**2).sum()), sample.weights[:, None] * gaps * fitted

    def total(self, sample: Sample, scores: Floats) -> float:
        return float(sample.weights @ self.of_rows(sample.outputs, scores))

    def measured(self, sample: Sample, fit: LeafFit) -> LeafFit:
        """Return the leaf with its loss on these rows as `sse`."""
        return replace(fit, sse=self.total(sample, fit.scores(sample.x, sample.all_rows)))

    def constant(self, sample: Sample) -> LeafFit:
        """Return the best leaf without terms."""
        first = sample.outputs[0]
        score = first + sample.weights @ (sample.outputs - first) / sample.weights.sum()
        loss = float(sample.weights @ ((sample.outputs - score) ** 2 @ self.unit**-2))
        if self._is_log:
            score = np.log(np.maximum(score, np.finfo(float).tiny))
        elif not self.is_quadratic:
            logs = np.log(np.maximum(score, _SMALLEST_SHARE))
            score = logs[1:] - logs[0] if sample.link == "logistic" else logs - logs.mean()
        return LeafFit([], {}, score, np.empty((0, len(score))), loss, 1.0)

    def quadratic(self, sample: Sample, scores: Floats | None = None) -> Quadratic:
        """Return the Gauss-Newton model at `scores`, or without them the fit to the black box's own scores."""
        if self.is_quadratic:
            return Quadratic(sample.outputs / self.unit, sample.weights, np.diag(self.unit))
        if scores is None:
            scaled = sample.on_logs() if self._is_log else sample.on_log_odds()
            return Quadratic(scaled.target, scaled.weights * sample.weights, np.eye(scaled.target.shape[1]))
        loss, pull, curvatures, shape = self._gauss_newton(sample, np.ascontiguousarray(scores))
        mean = max(curvatures.sum() / sample.weights.sum(), 1e-200 if self._is_log else _SMALLEST_CURVATURE)
        curvatures = curvatures + (_CAUTION * mean / scores.shape[1] * sample.weights)[:, None]
        weight = curvatures @ np.ones(scores.shape[1])
        # One curvature matrix for all rows, up to their weights, keeps this a single least-squares problem.
        sizes, axes = np.linalg.eigh(shape / (mean * sample.weights.sum()))
        roots = np.sqrt(np.maximum(sizes, _FLATTEST_DIRECTION * max(sizes[-1], 1 / len(sizes))))
        step = pull @ (axes / roots) / np.maximum(weight, np.finfo(float).tiny)[:, None]
        return Quadratic(scores @ (axes * roots) + step, weight, (axes / roots).T, loss, curvatures)

    def _fitted(self, scores: Floats) -> Floats:
        if self._is_log:
            return np.exp(np.minimum(scores, self._highest_score))
        return scores if self.is_quadratic else probabilities(np.ascontiguousarray(scores))

    def _gauss_newton(self, sample: Sample, scores: Floats) -> tuple[float, Floats, Floats, Floats]:
        if not self._is_log:
            return gauss_newton(sample, scores)
        fitted = self._fitted(scores)
        # A row that is far too low would otherwise ask for an endless step.
        curvatures = sample.weights[:, None] * fitted * np.maximum(fitted, sample.outputs) / self.unit**2
        return *self.with_pull(sample, scores), curvatures, np.diag(curvatures.sum(axis=0))
