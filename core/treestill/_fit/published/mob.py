"""MOB (Zeileis, Hothorn and Hornik): split the feature along which the model's parameters are least stable."""

import math

import numpy as np

from treestill._base.arrays import Floats
from treestill._fit.growth.design import Design
from treestill._fit.growth.node import Cut
from treestill._fit.growth.search import best_cut
from treestill._fit.published.instability import InstabilityTree, Tested, level_spread, running_norms
from treestill._fit.published.p_values import adjust_bonferroni, adjust_sidak, log_chi_square_p, log_sup_lm_p

_TRIM = 0.1
_BONFERRONI_BELOW = 0.001


class Mob(InstabilityTree):
    attempts = 1

    def test(self, design: Design, scores: Floats, columns: list[int]) -> Tested:
        n, k = scores.shape
        first = max(math.ceil(_TRIM * n), self.least_rows(design))
        shares = np.arange(first, n - first + 1) / n
        variances = shares * (1 - shares)
        results = []
        for column in columns:
            if self.sample.n_levels[column]:
                spread, df = level_spread(design, scores, column)
                results.append(("chi-square", n * spread, log_chi_square_p(n * spread, df)[0]))
            else:
                # Ties keep the rows' order, as in partykit. Missing values come last, as one more tie.
                norms = running_norms(scores, np.argsort(self.sample.x[design.rows, column], kind="stable"))
                statistic = (norms[first : n - first + 1] / variances).max()
                results.append(("supLM", statistic, log_sup_lm_p(statistic, k, first / n)))
        names, statistics, log_p = zip(*results, strict=True)
        return Tested(list(names), np.array(statistics), np.array(log_p))

    def adjust(self, log_p: Floats) -> Floats:
        small = log_p <= math.log(_BONFERRONI_BELOW)
        return np.where(small, adjust_bonferroni(log_p, len(log_p)), adjust_sidak(log_p, len(log_p)))

    def cut(self, design: Design, scores: Floats, column: int) -> Cut | None:
        return best_cut(design, [column], self.least_rows(design))
