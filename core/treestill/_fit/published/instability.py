"""A node's residuals and scores, in the unit-free form that the tests of GUIDE, MOB and CTree take."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.design import Design
from treestill._fit.growth.gram import REORDER
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.search import level_groups
from treestill._fit.growth.terms import column_summary
from treestill._fit.published.p_values import feature_tests
from treestill._fit.strategy import ModelBased

# A direction with less than this share of the largest one's sum of squares is rounding noise.
_NEGLIGIBLE = 1e-10
_EXACT_OUTPUT = 1e-20
# Further outputs join a test only while it stays affordable, and has rows enough to tell anything.
_MOST_SCORES = 200
_ROWS_PER_SCORE = 5
# Up to this many levels, tests and cuts are partykit's.
MANY_LEVELS = 16


def varying_columns(sample: Sample, rows: Indices, columns: Iterable[int]) -> list[int]:
    """Return the columns that are not constant on these rows. Missing counts as a value."""
    bounds, _, missing = column_summary(sample.x, rows)
    varies = (bounds[:, 0] < bounds[:, 1]) | ((missing > 0) & (missing < len(rows)))
    return [column for column in columns if varies[column]]


def residual_directions(design: Design, most: int) -> Floats:
    """Return the leading principal components of the standardised residuals; for one output, those residuals."""
    residuals, width = design.residuals, design.width
    gram = design.residual_gram[width:, width:]
    if len(gram) == 1:
        return residuals / np.sqrt(gram)
    unexplained = gram.diagonal() > _EXACT_OUTPUT * design.gram.diagonal()[width:]
    scale = np.sqrt(np.where(unexplained, gram.diagonal(), np.inf))
    return residuals @ (_whitener(gram / np.outer(scale, scale))[:, :most] / scale[:, None])


def whitened_scores(design: Design) -> Floats:
    """Return an orthonormal (rows, k) basis of the scores: each design column times each residual."""
    basis = design.matrix[:, : design.width] @ design.whitener
    rows, rank = basis.shape
    directions = residual_directions(design, max(1, min(_MOST_SCORES, rows // _ROWS_PER_SCORE) // rank))
    scores = (directions[:, :, None] * basis[:, None, :]).reshape(rows, -1)
    return scores @ _whitener(scores.T @ scores)


def _whitener(gram: Floats) -> Floats:
    """Return the map to orthonormal principal components, the largest first."""
    sizes, axes = np.linalg.eigh(gram)
    kept = np.flatnonzero(sizes > _NEGLIGIBLE * sizes[-1])[::-1]
    return axes[:, kept] / np.sqrt(sizes[kept])


@njit(cache=True, nogil=True, fastmath=REORDER)
def running_norms(scores: Floats, order: Indices) -> Floats:
    """Return the squared length of the sum of the first i rows in `order`, for i from 0 to all."""
    running, norms = np.zeros(scores.shape[1]), np.zeros(len(order) + 1)
    for i in range(len(order)):
        row, norm = scores[order[i]], 0.0
        for a in range(len(running)):
            running[a] += row[a]
            norm += running[a] * running[a]
        norms[i + 1] = norm
    return norms


@njit(cache=True, nogil=True)
def group_sums(values: Floats, groups: Indices, count: int) -> tuple[Floats, Floats]:
    """Return each group's sum of rows, and its size."""
    sums, sizes = np.zeros((count, values.shape[1])), np.zeros(count)
    for i in range(len(values)):
        sizes[groups[i]] += 1
        for a in range(values.shape[1]):
            sums[groups[i], a] += values[i, a]
    return sums, sizes


@dataclass(frozen=True)
class Tested:
    """One entry per feature: the test's name, its statistic, and ln p before adjustment."""

    names: list[str]
    statistics: Floats
    log_p: Floats


class InstabilityTree(ModelBased):
    # How many of the significant features are tried before the node becomes a leaf.
    attempts: int

    @abstractmethod
    def test(self, design: Design, scores: Floats, columns: list[int]) -> Tested: ...

    @abstractmethod
    def adjust(self, log_p: Floats) -> Floats: ...

    @abstractmethod
    def cut(self, design: Design, scores: Floats, column: int) -> Cut | None: ...

    def split(self, node: Node, design: Design) -> Cut | str:
        columns = varying_columns(self.sample, node.rows, self.sample.split_columns)
        if not columns:
            return "no_admissible_split"
        scores = whitened_scores(design)
        tested = self.test(design, scores, columns)
        adjusted = self.adjust(tested.log_p)
        names = [self.sample.schema.features[column]["name"] for column in columns]
        tests = node.evidence["tests"] = feature_tests(names, tested.statistics, adjusted)

        # Rounded, so that noise in the last digits cannot order two features that are one in other units.
        ranking = np.lexsort((-tested.statistics.astype(np.float32), tested.log_p.astype(np.float32)))
        significant = [index for index in ranking[: self.attempts] if adjusted[index] <= math.log(self.config.alpha)]
        cuts = ((index, cut) for index in significant if (cut := self.cut(design, scores, columns[index])))
        chosen, found = next(cuts, (ranking[0], None))
        node.evidence["test"] = tested.names[chosen]
        node.evidence["statistic"] = tests[chosen]["statistic"]
        node.evidence["p_value"] = tests[chosen]["p_value"]
        node.evidence["log_p_value"] = tests[chosen]["log_p_value"]
        return found or ("no_admissible_split" if significant else "alpha")


def level_spread(design: Design, scores: Floats, column: int) -> tuple[float, int]:
    """Return Σ ‖a level's sum of scores‖² / its rows, and the degrees of freedom. Missing is one more level."""
    n_levels = design.sample.n_levels[column]
    present, groups = level_groups(design.sample.x[design.rows, column], n_levels)
    sums, sizes = group_sums(scores, groups, len(present))
    free = scores.shape[1]
    if len(present) > MANY_LEVELS:
        # A level's own dummy makes one score per output sum to 0 in every level. partykit counts those in the df
        # all the same, and with many levels they then drown any signal.
        terms = [term for term in design.terms if term.column == column]
        fitted = np.isin(
            present, [term.levels[0] if term.levels else n_levels for term in terms if len(term.levels) < 2]
        )
        fitted |= np.count_nonzero(~fitted) == 1  # the reference level, unless it stands for several
        free -= math.ceil(free / len(design.kept)) * int(np.count_nonzero(fitted & (sizes > 1)))
    return float((sums**2).sum(axis=1) @ (1 / sizes)), max(free, 0) * (len(present) - 1)
