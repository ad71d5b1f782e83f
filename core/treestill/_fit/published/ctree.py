"""CTree (Hothorn, Hornik and Zeileis): permutation tests of the scores choose both the feature and the cut."""

import math
from dataclasses import replace

import numpy as np

from treestill._base.arrays import Floats, Indices, Mask
from treestill._fit.growth.design import Design
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.search import gain_of, level_cut, level_groups, order_levels, orderings
from treestill._fit.published.instability import (
    MANY_LEVELS,
    InstabilityTree,
    Tested,
    group_sums,
    level_spread,
    running_norms,
)
from treestill._fit.published.p_values import adjust_sidak, log_chi_square_p

_FEWEST_ROWS_TO_SPLIT = 20
_LEAST_SHARE_OF_A_SIDE = 0.01
_TIE = 1e-10


class CTree(InstabilityTree):
    attempts = 2

    def split(self, node: Node, design: Design) -> Cut | str:
        return "min_samples_split" if node.n_real < _FEWEST_ROWS_TO_SPLIT else super().split(node, design)

    def test(self, design: Design, scores: Floats, columns: list[int]) -> Tested:
        spreads, df = np.empty(len(columns)), np.empty(len(columns))
        for index, column in enumerate(columns):
            spread = level_spread if self.sample.n_levels[column] else _trend
            spreads[index], df[index] = spread(design, scores, column)
        statistics = (len(scores) - 1) * spreads
        return Tested(["permutation"] * len(columns), statistics, log_chi_square_p(statistics, df))

    def adjust(self, log_p: Floats) -> Floats:
        return adjust_sidak(log_p, len(log_p))

    def cut(self, design: Design, scores: Floats, column: int) -> Cut | None:
        values = self.sample.x[design.rows, column]
        least = max(self.least_rows(design), math.ceil(_LEAST_SHARE_OF_A_SIDE * len(values)))
        if n_levels := self.sample.n_levels[column]:
            cut = _best_level_set(scores, values, column, n_levels, least)
        else:
            cut = _best_threshold(scores, values, column, least)
        return cut and replace(cut, gain=gain_of(design, cut.goes_left(values)))


def _trend(design: Design, scores: Floats, column: int) -> tuple[float, int]:
    """Return the scores' sum of squares along a number, and along whether it is missing, with their df."""
    values = design.sample.x[design.rows, column]
    missing = np.isnan(values)
    given = values[~missing]
    directions = [missing - missing.mean()] if missing.any() else []
    if extent := np.ptp(given):
        directions.append(np.where(missing, 0.0, values - given.mean()) / extent)
    spread = sum(((direction @ scores) ** 2).sum() / (direction @ direction) for direction in directions)
    return float(spread), scores.shape[1] * len(directions)


def _most_different(norms: Floats, n_left: Floats | Indices, n: int, least: int) -> tuple[int, float]:
    """Return the first admissible candidate with the largest two-sample statistic, and that; below 0 if none."""
    admissible = (n_left >= least) & (n_left <= n - least)
    if not admissible.any():
        return 0, -1.0
    statistics = np.where(admissible, norms / np.maximum(n_left * (n - n_left), 1), -1.0)
    best = int(np.argmax(statistics >= statistics.max() * (1 - _TIE)))
    return best, float(statistics[best])


def _best_threshold(scores: Floats, values: Floats, column: int, least: int) -> Cut | None:
    best, to_beat = None, -1.0
    for order, cuts, missing_left in orderings(values, least, None):
        index, statistic = _most_different(running_norms(scores, order)[cuts], cuts, len(values), least)
        if statistic > to_beat:
            to_beat = statistic * (1 + _TIE)
            best = Cut(column, 0.0, float(values[order[cuts[index] - 1]]), missing_left=missing_left)
    return best


def _best_level_set(scores: Floats, values: Floats, column: int, n_levels: int, least: int) -> Cut | None:
    present, groups = level_groups(values, n_levels)
    sums, sizes = group_sums(scores, groups, len(present))
    sides = _left_sides(sums, sizes)
    norms = ((sides @ (sums @ sums.T)) * sides).sum(axis=1)
    index, statistic = _most_different(norms, sides @ sizes, len(values), least)
    return level_cut(column, 0.0, present, np.flatnonzero(sides[index]), n_levels) if statistic > -1 else None


def _left_sides(sums: Floats, sizes: Floats) -> Mask:
    """Return the (candidates, levels) partitions to try: all, or of many levels those along one order."""
    count = len(sizes)
    if count <= MANY_LEVELS:
        return np.arange(1, 2**count - 1, 2)[:, None] >> np.arange(count) & 1 == 1
    return np.argsort(order_levels(sums, sizes)) < np.arange(1, count)[:, None]
