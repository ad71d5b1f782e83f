"""Writes the mean of several stumps as an ordinary leaf: an intercept and one-feature terms."""

import math

import numpy as np
from scipy.special import entr

from treestill._base.arrays import Floats, Indices, Mask
from treestill._base.config import Config
from treestill._fit.growth.design import Design
from treestill._fit.growth.freeze import freeze_split
from treestill._fit.growth.grower import Progress, grow
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.search import best_cut
from treestill._fit.growth.terms import LeafFit, Term
from treestill._fit.leaves.linear import ConstantLeaf
from treestill._fit.published.cart import LEAST_GAIN, Cart
from treestill._fit.published.instability import group_sums
from treestill._tree.document import ALL_NUMBERS, Side, Split, Stump
from treestill._tree.links import choose_classes

_FEWEST_STUMPS = 2
_TOLERANCE = 1e-12
# In a node with fewer rows, a stump has to reach a least score.
_SMALL_NODE = 50
_LEAST_CLASSIFIER_SCORE = 0.1
_LEAST_SHARE_OF_VARIANCE = 0.01
# A stump is good if it comes this near the chosen one or, in a classifier, has this score.
_NEAR_THE_CHOSEN = 0.9
_GOOD_CLASSIFIER_SCORE = 0.4


def average_stumps(sample: Sample, rows: Indices, cuts: list[Cut], max_terms: int | None) -> LeafFit | None:
    """Return the leaf that averages the first cuts that fit into `max_terms`, or None if fewer than two do."""
    if len(cuts) < _FEWEST_STUMPS:
        return None
    stumps: list[Stump] = []
    terms: list[Term] = []
    fill: dict[int, float] = {}
    intercept, coef = np.zeros(sample.target.shape[1]), []
    for cut in cuts:
        values = sample.x[rows, cut.column]
        left = cut.goes_left(values)
        split = freeze_split(sample, cut, rows[left], rows[~left])
        base, indicators = _as_terms(cut, split)
        if max_terms is not None and len(terms) + len(indicators) > max_terms:
            break
        means = {"left": sample.target[rows[left]].mean(axis=0), "right": sample.target[rows[~left]].mean(axis=0)}
        step = means["right" if base == "left" else "left"] - means[base]
        intercept += means[base]
        terms += indicators
        coef += [step] * len(indicators)
        if any(term.basis == "step" for term in indicators):
            fill[cut.column] = _stand_in(values, left if split["missing"] == "left" else ~left)
        stumps.append(
            {
                "split": split,
                "left": {"n": int(left.sum()), "output": means["left"].tolist()},
                "right": {"n": int((~left).sum()), "output": means["right"].tolist()},
            }
        )
    if len(stumps) < _FEWEST_STUMPS:
        return None
    fit = LeafFit(terms, fill, intercept / len(stumps), np.array(coef) / len(stumps), 0.0, 1.0 + len(stumps), stumps)
    fit.sse = float(((fit.scores(sample.x, rows) - sample.target[rows]) ** 2).sum())
    return fit


def _as_terms(cut: Cut, split: Split) -> tuple[Side, list[Term]]:
    """Return a base side, and terms whose sum is 1 on the other side and 0 on that one."""
    if "threshold" in split:
        if split["threshold"] == ALL_NUMBERS:
            return "left", [Term(cut.column, "missing")]
        return "left", [Term(cut.column, "step", split["threshold"])]
    # An unseen level is in no set, so its side has to be the base.
    base = split["unseen"]
    levels = cut.right_levels if base == "left" else cut.left_levels
    terms = [Term(cut.column, "in", levels=levels)] if levels else []
    if split["missing"] != base:
        terms.append(Term(cut.column, "missing"))
    return base, terms


def _stand_in(values: Floats, side: Mask) -> float:
    """Return the median of the side that missing values take, so that filling them in sends them there."""
    return float(np.nanquantile(values[side], 0.5, method="lower"))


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


def grow_additive(sample: Sample, config: Config, progress: Progress) -> Node:
    """Grow the plain tree, then try each inner node, children first, as an additive leaf."""
    strategy = Additive(sample, config)
    root = grow(sample, strategy, config, progress)
    score = SquaredError(sample, root) if sample.schema.classes is None else MacroF1(sample, root, config.cutoff)
    for node in _inner_nodes_children_first(root):
        fit = average_stumps(sample, node.rows, strategy.good_stumps[node], config.max_terms)
        if fit and score.accept_if_no_worse(node.rows, fit):
            node.fit = fit
            node.stop("additive_leaf")
    return root


class Additive(Cart):
    def __init__(self, sample: Sample, config: Config) -> None:
        super().__init__(sample, ConstantLeaf(), config)
        self.classifies = sample.schema.classes is not None
        self.good_stumps: dict[Node, list[Cut]] = {}

    def split(self, node: Node, design: Design) -> Cut | str:
        sample, n = self.sample, node.n_real
        if n <= self.config.min_samples_split:
            return "min_samples_split"
        columns = sorted({*sample.split_columns, *sample.leaf_columns})
        stumps = [cut for column in columns if (cut := best_cut(design, [column], 1))]
        scores, admissible = {}, {}
        for cut in stumps:
            scores[cut], admissible[cut] = self._judge(design, cut)
        stumps.sort(key=lambda cut: -scores[cut])

        # The classifier stakes all on its best stump; the regressor takes the best that leaves enough rows.
        candidates = (cut for cut in stumps if cut.column in sample.split_columns)
        chosen = next((cut for cut in candidates if self.classifies or admissible[cut]), None)
        if chosen is None or not admissible[chosen]:
            return "no_admissible_split"
        score = scores[chosen]
        node.evidence["test"] = "information" if self.classifies else "share of variance"
        node.evidence["statistic"] = score
        if n < _SMALL_NODE and score < (_LEAST_CLASSIFIER_SCORE if self.classifies else _LEAST_SHARE_OF_VARIANCE):
            return "weak_split"
        if not self.classifies and score <= LEAST_GAIN:
            return "no_gain"

        bar = min(_NEAR_THE_CHOSEN * score, _GOOD_CLASSIFIER_SCORE if self.classifies else math.inf)
        good = [cut for cut in stumps if scores[cut] > bar and cut.column in sample.leaf_columns]
        self.good_stumps[node] = good[: self.config.max_stumps]
        return chosen

    def _judge(self, design: Design, cut: Cut) -> tuple[float, bool]:
        """Return the stump's score, rounded so that equal ones tie, and whether both sides have rows enough."""
        left = cut.goes_left(self.sample.x[design.rows, cut.column])
        score = cut.gain / design.sse
        if self.classifies:
            counts, sizes = group_sums(self.sample.outputs[design.rows], left.astype(np.int64), 2)
            before = sizes.sum() * entr(counts.sum(axis=0) / sizes.sum()).sum()
            after = sizes @ entr(counts / sizes[:, None]).sum(axis=1)
            score = math.log(2) * (1 - after / before)
        return round(float(score), 12), self.least <= int(left.sum()) <= len(left) - self.least


def _inner_nodes_children_first(root: Node) -> list[Node]:
    visited, pending = [], [root]
    while pending:
        node = pending.pop()
        if node.children:
            visited.append(node)
            pending += node.children
    return visited[::-1]
