"""Additive Decision Trees (Kennedy): a plain tree, in which the mean of a few stumps replaces any subtree no better."""

import math

import numpy as np
from scipy.special import entr

from treestill._base.config import Config
from treestill._fit.algorithms.cart import LEAST_GAIN, Cart
from treestill._fit.algorithms.scores import group_sums
from treestill._fit.algorithms.stumps import average_stumps
from treestill._fit.algorithms.training_score import MacroF1, SquaredError
from treestill._fit.growth.design import Design
from treestill._fit.growth.grower import Progress, grow
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.search import best_cut
from treestill._fit.leaves.linear import ConstantLeaf

# In a node with fewer rows, a stump has to reach a least score.
_SMALL_NODE = 50
_LEAST_CLASSIFIER_SCORE = 0.1
_LEAST_SHARE_OF_VARIANCE = 0.01
# A stump is good if it comes this near the chosen one or, in a classifier, has this score.
_NEAR_THE_CHOSEN = 0.9
_GOOD_CLASSIFIER_SCORE = 0.4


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
