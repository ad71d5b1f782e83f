"""The whole tree's score on its fitting rows, kept up to date while subtrees are replaced."""

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.node import Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit
from treestill._tree.links import choose_classes

_TOLERANCE = 1e-12


class SquaredError:
    def __init__(self, sample: Sample, root: Node) -> None:
        self._sample = sample
        self._errors = ((_tree_scores(sample, root) - sample.target) ** 2).sum(axis=1)

    def accept_if_no_worse(self, rows: Indices, fit: LeafFit) -> bool:
        """Let `fit` answer for `rows` from now on, unless that raises the error."""
        errors = ((fit.scores(self._sample.x, rows) - self._sample.target[rows]) ** 2).sum(axis=1)
        if errors.sum() > self._errors[rows].sum() * (1 + _TOLERANCE):
            return False
        self._errors[rows] = errors
        return True


class MacroF1:
    def __init__(self, sample: Sample, root: Node, cutoff: float) -> None:
        self._sample = sample
        self._cutoff = cutoff if sample.schema.task == "binary" else None
        self._truth = choose_classes(sample.outputs, self._cutoff)
        self._labels = choose_classes(_tree_scores(sample, root), self._cutoff)
        self._counts = self._count(self._truth, self._labels)

    def accept_if_no_worse(self, rows: Indices, fit: LeafFit) -> bool:
        """Let `fit` answer for `rows` from now on, unless that lowers the macro-F1."""
        truth, labels = self._truth[rows], choose_classes(fit.scores(self._sample.x, rows), self._cutoff)
        counts = self._counts - self._count(truth, self._labels[rows]) + self._count(truth, labels)
        if _macro_f1(counts) < _macro_f1(self._counts) - _TOLERANCE:
            return False
        self._labels[rows], self._counts = labels, counts
        return True

    def _count(self, truth: Indices, labels: Indices) -> Indices:
        """Return per class its hits, its rows and its predictions."""
        classes = self._sample.outputs.shape[1]
        return np.array([np.bincount(part, minlength=classes) for part in (truth[truth == labels], truth, labels)])


def _macro_f1(counts: Indices) -> float:
    hits, rows, predictions = counts[:, counts.any(axis=0)]
    return float((2 * hits / (rows + predictions)).mean())


def _tree_scores(sample: Sample, root: Node) -> Floats:
    scores = np.empty_like(sample.target)
    for leaf in root.leaves():
        scores[leaf.rows] = leaf.fit.intercept
    return scores
