"""Fits and searches a large node from Gram sums alone, so that its rows are gone through once and never stored.

The search sums the rows bin by bin. The bins on each side of the cut then add up to that child's own sums.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.design import Design
from treestill._fit.growth.gram import RANK_TOLERANCE, order_by_group, sides_sse
from treestill._fit.growth.node import Cut, Sums
from treestill._fit.growth.prefetch import column_of
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.scans import assign_bins
from treestill._fit.growth.search import TIE, quantile_edges
from treestill._fit.growth.terms import Term, pack_terms, write_term_values

_ROWS_IN_A_PART = 1024
_ROWS_FOR_A_CENTRE = 1024
# A spread or an error below this share of its sum of squares has lost too many digits to cancellation.
_WELL_CONDITIONED = 1e-5


class StreamedDesign(Design):
    """A design of a table without gaps. It has no `matrix`, and is only to be used if it `is_sound`."""

    def __init__(self, sample: Sample, rows: Indices, terms: list[Term], inherited: Sums | None) -> None:
        self.sample, self.rows, self.terms, self.fill = sample, rows, terms, {}
        self.width = width = 1 + len(terms)
        self._packed = pack_terms(terms, {})
        if inherited is None or inherited.terms != terms:
            some = rows[:: 1 + len(rows) // _ROWS_FOR_A_CENTRE].copy()
            centre = self._matrix_of(some, np.zeros(len(terms) + sample.target.shape[1])).mean(axis=0)[1:]
            inherited = Sums(terms, centre, self._gram_of(rows, centre))
        self._sums, self.gram = inherited, inherited.gram
        self.centre, self.target_centre = inherited.centre[: width - 1], inherited.centre[width - 1 :]
        squares = self.gram.diagonal()
        spreads = squares - self.gram[0] ** 2 / self.gram[0, 0]
        self.total = float(spreads[width:].sum())
        self.kept, self._cholesky = self._factor(np.arange(width))
        self._solution = self._solve(self.kept, self._cholesky, self.gram[:width, width:])
        self.sse = float(squares[width:].sum() - np.vdot(self._solution, self.gram[:width, width:]))
        keeps_digits = (spreads[1:] >= _WELL_CONDITIONED * squares[1:]).all()
        self.is_sound = bool(keeps_digits) and self.sse > _WELL_CONDITIONED * squares[width:].sum()

    def best_cut(self, columns: Sequence[int], least: int, quantiles: int) -> Cut | None:
        """Return what `search.best_cut` does for these numbers, with the sums of both sides."""
        best, best_sse = None, np.inf
        floors, work = RANK_TOLERANCE * self.gram.diagonal(), np.empty_like(self.gram)
        n_real = self.sample.count_real(self.rows)
        for column in columns:
            values = column_of(self.sample.x, self.rows, column)
            edges = quantile_edges(np.sort(values), least, quantiles)
            bins = assign_bins(values, edges)
            order, starts = order_by_group(bins, len(edges) + 1)
            parts = np.split(self.rows[order], starts[1:-1])
            grams = np.array([self._gram_of(part, self._sums.centre) for part in parts])
            left, real_left = np.cumsum(grams, axis=0), np.cumsum(np.bincount(bins[:n_real], minlength=len(edges)))
            for edge in np.flatnonzero((least <= real_left) & (real_left <= n_real - least)):
                sse = sum(sides_sse(left[edge], left[-1], self.width, floors, work))
                if sse < best_sse - TIE * self.sse:
                    sides = left[edge].copy(), grams[edge + 1 :].sum(axis=0)
                    sums = tuple(replace(self._sums, gram=side) for side in sides)
                    best, best_sse = Cut(column, max(self.sse - sse, 0.0), float(edges[edge]), sums=sums), sse
        return best

    def _gram_of(self, rows: Indices, centre: Floats) -> Floats:
        gram = np.zeros((1 + len(centre), 1 + len(centre)))
        for start in range(0, len(rows), _ROWS_IN_A_PART):
            part = rows[start : start + _ROWS_IN_A_PART]
            matrix = self._matrix_of(part, centre)
            if self.sample.weight is not None:
                matrix *= np.sqrt(self.sample.weight[part])[:, None]
            gram += matrix.T @ matrix
        return gram

    def _matrix_of(self, rows: Indices, centre: Floats) -> Floats:
        matrix = np.empty((len(rows), 1 + len(centre)))
        write_term_values(self._packed, self.sample.x, rows, centre, matrix, 1)
        matrix[:, 0] = 1.0
        np.subtract(self.sample.target.take(rows, axis=0), centre[self.width - 1 :], out=matrix[:, self.width :])
        return matrix
