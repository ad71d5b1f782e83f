"""A node's terms evaluated on its rows, with their least-squares fit: what splits are searched on."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrs, dtrtri

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.gram import RANK_TOLERANCE, factor
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, Term, column_summary, pack_terms, write_term_values

_ROWS_FOR_A_CENTRE = 1024
_CELLS_IN_CACHE = 32_768
_FEWEST_ROWS_IN_A_PART = 1024
# Below this share of the total sum of squares, residuals are rounding noise.
_EXACT_FIT = 1e-20
# Below this share, the normal equations' own rounding shows, and the fit is corrected once.
_NEAR_EXACT_FIT = 1e-6


class Design:
    """The least-squares problem of one node.

    `matrix` is (rows, width + scores): the intercept, the terms less `centre`, then the *residuals*, each row
    times the root of its weight. Searching on residuals gives the same SSE as on the target, without cancellation.
    `gram` is the Gram sum of the same columns with the target, less `target_centre`, in place of the residuals.
    `residuals` is a compact copy of those last columns.
    `kept` lists the design columns, the intercept included, that do not depend on earlier ones.
    """

    def __init__(self, sample: Sample, rows: Indices, terms: Sequence[Term], fill: dict[int, float] | None = None):
        self.sample, self.rows, self.terms = sample, rows, list(terms)
        self.width = width = 1 + len(terms)
        self.fill = self._mean_fill() if fill is None else fill
        self._evaluate()
        self.total = float(np.trace(self.gram[width:, width:]) - (self.gram[0, width:] ** 2).sum() / self.gram[0, 0])

        self.kept, self._cholesky = self._factor(np.arange(width))
        self._solution = self._solve(self.kept, self._cholesky, self.gram[:width, width:])
        self.sse = self._subtract_fit(self._solution)
        if self.sse < _NEAR_EXACT_FIT * self.total:
            correction = self._solve(self.kept, self._cholesky, self.matrix[:, :width].T @ self.residuals)
            self._solution += correction
            self.sse = self._subtract_fit(correction)

    @property
    def is_exact(self) -> bool:
        return self.total <= 0 or self.sse <= _EXACT_FIT * self.total

    @cached_property
    def residual_gram(self) -> Floats:
        """The Gram sum of `matrix` itself. Residuals are orthogonal to the design."""
        gram = self.gram.copy()
        gram[self.width :, :] = gram[:, self.width :] = 0.0
        gram[self.width :, self.width :] = self.residuals.T @ self.residuals
        return gram

    @cached_property
    def whitener(self) -> Floats:
        """The (width, rank) map that turns the design into orthonormal columns."""
        whitener = np.zeros((self.width, len(self.kept)))
        whitener[self.kept] = np.tril(dtrtri(self._cholesky, lower=1)[0]).T
        return whitener

    def least_squares(self, columns: Indices | None = None) -> LeafFit:
        """Return the fit on all design columns, or on the given ones, which must start with the intercept's 0."""
        if columns is None:
            return self.leaf(self._solution, len(self.kept))
        kept, cholesky = self._factor(columns)
        return self.leaf(self._solve(kept, cholesky, self.gram[: self.width, self.width :]), len(kept))

    def leaf(self, solution: Floats, df: float) -> LeafFit:
        """Return the leaf whose (width, scores) coefficients on the columns of `gram` are `solution`."""
        offset = solution - self._solution
        sse = self.sse + float((offset * (self.gram[: self.width, : self.width] @ offset)).sum())
        intercept = self.target_centre + solution[0] - self.centre @ solution[1:]
        return LeafFit(self.terms, self.fill, intercept, solution[1:].copy(), sse, float(df))

    def _mean_fill(self) -> dict[int, float]:
        sample = self.sample
        gappy = {
            term.column for term in self.terms if sample.has_missing[term.column] and not sample.n_levels[term.column]
        }
        if not gappy:
            return {}
        means = column_summary(sample.x, self.rows)[1]
        return {column: float(means[column]) for column in gappy}

    def _evaluate(self) -> None:
        sample, rows, width = self.sample, self.rows, self.width
        packed = pack_terms(self.terms, self.fill)
        # A rough centre is enough to keep large offsets out of the sums; scale does not matter to Cholesky.
        spread = rows[:: 1 + len(rows) // _ROWS_FOR_A_CENTRE].copy()
        glimpse = np.empty((len(spread), width - 1))
        write_term_values(packed, sample.x, spread, np.zeros(width - 1), glimpse, 0)
        self.centre = glimpse.mean(axis=0)
        target = sample.target.take(rows, axis=0)
        self.target_centre = target[0] + (target - target[0]).mean(axis=0)  # exact for a constant target

        size = width + target.shape[1]
        self.matrix, self.gram = np.empty((len(rows), size)), np.zeros((size, size))
        for part in self._parts():
            matrix = self.matrix[part]
            write_term_values(packed, sample.x, rows[part], self.centre, matrix, 1)
            matrix[:, 0] = 1.0
            np.subtract(target[part], self.target_centre, out=matrix[:, width:])
            if sample.weight is not None:
                matrix *= np.sqrt(sample.weight[rows[part]])[:, None]
            self.gram += matrix.T @ matrix

    def _parts(self) -> Iterator[slice]:
        """Yield runs of rows that stay in the cache through several steps, so that memory is crossed once."""
        step = max(_CELLS_IN_CACHE // self.matrix.shape[1], _FEWEST_ROWS_IN_A_PART)
        return (slice(start, start + step) for start in range(0, len(self.matrix), step))

    def _factor(self, columns: Indices) -> tuple[Indices, Floats]:
        gram = self.gram.take(columns, axis=0).take(columns, axis=1)
        factor(gram, len(columns), RANK_TOLERANCE * gram.diagonal())
        independent = np.flatnonzero(gram.diagonal())
        return columns[independent], gram.take(independent, axis=0).take(independent, axis=1)

    def _solve(self, kept: Indices, cholesky: Floats, products: Floats) -> Floats:
        solution = np.zeros_like(products)
        solution[kept] = dpotrs(cholesky, products[kept], lower=1)[0]
        return solution

    def _subtract_fit(self, solution: Floats) -> float:
        mix = np.vstack([-solution, np.eye(solution.shape[1])])
        self.residuals = np.empty((len(self.matrix), solution.shape[1]))
        for part in self._parts():
            self.matrix[part, self.width :] = np.matmul(self.matrix[part], mix, out=self.residuals[part])
        return float(np.vdot(self.residuals, self.residuals))
