"""Proposes a leaf's splits: those after which a constant and a few terms would explain most of what is left."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.node import Cut
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.search import level_cut, order_levels
from treestill._fit.growth.terms import Term
from treestill._fit.leaves.sparse.candidates import GAPS, LEVELS, Candidates
from treestill._fit.scorecard.card import centred_values
from treestill._fit.scorecard.cell_sums import cell_sums

_BINS = 40
_MOST_TERMS = 32
_MOST_DIRECTIONS = 3
_MOST_ROWS = 10_000
# Terms overlap, so the second and third best add less than they would alone.
_SHARES_OF_THE_BEST_GAINS = np.array([0.25, 0.5, 1.0])


class Proposer:
    def __init__(self, sample: Sample, least: int) -> None:
        self._sample, self._least = sample, least
        self._bins = Candidates(replace(sample, leaf_columns=sample.split_columns), _BINS)

    def cuts(
        self, rows: Indices, terms: list[Term], fill: dict[int, float], residuals: Floats, weight: Floats, price: float
    ) -> list[tuple[float, Cut]]:
        """Return each feature's best cut with its estimated gain, the best first. The arrays are of `rows` alone."""
        sample, layout = self._sample, self._bins.layout
        if not len(layout.kinds) or sample.count_real(rows) < 2 * self._least or not weight.any():
            return []
        cells, some = self._bins.cells.take(rows, axis=0), slice(None, None, 1 + len(rows) // _MOST_ROWS)
        slopes = [Term(column) for column in sample.leaf_columns if not sample.n_levels[column]]
        terms = list(dict.fromkeys([*terms, *slopes]))[:_MOST_TERMS]
        values = centred_values(terms, fill, sample.x, rows[some].copy())
        moments = _moments(values, _leading(residuals[some], weight[some]), weight[some] * some.step)
        real = np.bincount(cells[: sample.count_real(rows)].ravel(), minlength=len(layout.knots))
        sums = np.column_stack([real, cell_sums(np.ascontiguousarray(cells[some]), len(layout.knots), moments)])

        groups = [sums[first:stop] for first, stop in zip(layout.first_cell, layout.first_cell[1:], strict=False)]
        orders = [list(_orders(own, kind, len(terms))) for own, kind in zip(groups, layout.kinds, strict=True)]
        runs = [(group, order) for group, own in enumerate(orders) for order in own]
        if not runs:
            return []
        left = np.vstack([np.cumsum(groups[group][order], axis=0) for group, order in runs])
        gains = self._gains(left, groups[0].sum(axis=0), len(terms), price)
        best: dict[int, tuple[float, int, Indices]] = {}
        ends = np.cumsum([len(order) for _, order in runs])
        for (group, order), own in zip(runs, np.split(gains, ends[:-1]), strict=True):
            if own.max() > best.get(group, (0.0,))[0]:
                best[group] = float(own.max()), group, order[: own.argmax() + 1]
        ranked = sorted(best.values(), key=lambda found: -found[0])
        return [(gain, self._cut(group, taken, groups[group])) for gain, group, taken in ranked]

    def _gains(self, left: Floats, total: Floats, terms: int, price: float) -> Floats:
        constant, sloped = np.zeros(len(left)), np.zeros((len(left), terms))
        allowed, scale = np.ones(len(left), dtype=bool), total[2 + terms : 2 + 2 * terms]
        for side in (left, total - left):
            allowed &= (side[:, 0] >= self._least) & (side[:, 1] > 1e-9 * total[1])
            weight = np.maximum(side[:, 1:2], 1e-9 * total[1] + np.finfo(float).tiny)
            means = side[:, 2 : 2 + terms] / weight
            spreads = side[:, 2 + terms : 2 + 2 * terms] - weight * means**2
            pulls = side[:, 2 + 2 * terms :].reshape(len(side), -1, 1 + terms)
            constant += (pulls[:, :, 0] ** 2 / weight).sum(axis=1)
            covariances = pulls[:, :, 1:] - pulls[:, :, :1] * means[:, None]
            sloped += (covariances**2).sum(axis=1) / np.where(spreads > 1e-6 * scale, spreads, np.inf)
        leading = np.maximum(np.sort(sloped, axis=1)[:, -len(_SHARES_OF_THE_BEST_GAINS) :] - price, 0.0)
        shares = _SHARES_OF_THE_BEST_GAINS[len(_SHARES_OF_THE_BEST_GAINS) - leading.shape[1] :]
        return np.where(allowed, constant + leading @ shares, 0.0)

    def _cut(self, group: int, taken: Indices, sums: Floats) -> Cut:
        kind, column = self._bins.layout.kinds[group], int(self._bins.layout.columns[group])
        levels = self._sample.n_levels[column]
        if kind == GAPS:
            given = Cut(column, 0.0, left_levels=tuple(range(levels)), missing_left=False)
            return given if levels else Cut(column, 0.0, np.inf, missing_left=False)
        if kind == LEVELS:
            present = np.flatnonzero(sums[:, :2].any(axis=1))
            return level_cut(column, 0.0, present, np.searchsorted(present, taken), levels)
        threshold = self._bins.knot(group, int(taken[-1]))
        return Cut(column, 0.0, threshold, missing_left=self._bins.fill[column] <= threshold)


def _leading(residuals: Floats, weight: Floats) -> Floats:
    """Return the residuals along the few directions in which they are largest."""
    if residuals.shape[1] <= _MOST_DIRECTIONS:
        return residuals
    return residuals @ np.linalg.eigh(residuals.T @ (residuals * weight[:, None]))[1][:, -_MOST_DIRECTIONS:]


def _moments(values: Floats, residuals: Floats, weight: Floats) -> Floats:
    """Return each row's weight times: 1, the terms, their squares, then for each residual itself and its products."""
    terms, total = values.shape[1], weight.sum() or 1.0
    values -= weight @ values / total
    values /= np.sqrt(weight @ values**2 / total) + np.finfo(float).tiny ** 0.25
    moments = np.empty((len(values), 1 + 2 * terms + residuals.shape[1] * (1 + terms)))
    moments[:, 0], moments[:, 1 : 1 + terms] = weight, values * weight[:, None]
    np.multiply(moments[:, 1 : 1 + terms], values, out=moments[:, 1 + terms : 1 + 2 * terms])
    for index, residual in enumerate((residuals - weight @ residuals / total).T):
        start = 1 + 2 * terms + index * (1 + terms)
        np.multiply(moments[:, : 1 + terms], residual[:, None], out=moments[:, start : start + 1 + terms])
    return moments


def _orders(sums: Floats, kind: int, terms: int) -> Iterator[Indices]:
    """Yield orders of a feature's cells, of which each leading run is a side to try."""
    if kind != LEVELS:
        if len(sums) > 1:
            yield np.arange(len(sums) - 1)
        return
    present = np.flatnonzero(sums[:, :2].any(axis=1))
    if len(present) > 1:
        pulls, weights = sums[present, 2 + 2 * terms :], sums[present, 1]
        yield present[order_levels(pulls, weights)][:-1]
        if len(present) > 2:
            yield present[order_levels(pulls[:, :: 1 + terms], weights)][:-1]
            yield present[[((pulls**2).sum(axis=1) / (weights + np.finfo(float).tiny)).argmax()]]
