"""What MOB and CTree share: test each feature against the scores, and split on one that is significant."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from treestill._base.arrays import Floats
from treestill._fit.algorithms.base import ModelBased
from treestill._fit.algorithms.p_values import feature_tests
from treestill._fit.algorithms.scores import group_sums, varying_columns, whitened_scores
from treestill._fit.growth.design import Design
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.search import level_groups

# Up to this many levels, tests and cuts are partykit's.
MANY_LEVELS = 16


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
