"""GUIDE's chi-square tests of the residuals' signs against groups of one feature, or of two."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import ndtri_exp

from treestill._base.arrays import Floats, Indices, Mask
from treestill._fit.algorithms.p_values import log_chi_square_p
from treestill._fit.algorithms.scores import varying_columns
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.search import level_groups

# The signs of at most this many residual directions make up a row's pattern.
MOST_SIGNS = 3
# A residual below this share of the typical one is a rounded 0.
_ZERO = 1e-9
_QUARTILES = np.array([0.25, 0.5, 0.75])
_MEDIAN = np.array([0.5])


@dataclass(frozen=True)
class Results:
    """One entry per test. `z` is the normal deviate with the same two-sided p."""

    statistics: Floats
    log_p: Floats
    z: Floats


class SignTests:
    """A curvature test per split candidate, then an interaction test per pair that includes one.

    `columns` starts with the `candidates`. Features that only model follow, as a change in their slope shows in no
    other test. `members` holds each test's two places in `columns`.
    """

    def __init__(self, sample: Sample, rows: Indices) -> None:
        modelling_only = [column for column in sample.leaf_columns if column not in sample.split_columns]
        self.columns = columns = varying_columns(sample, rows, [*sample.split_columns, *modelling_only])
        self.candidates = len(set(columns) - set(modelling_only))
        count = len(columns)
        # Fine groupings, coarse ones, and last a single group for curvature tests to be crossed with.
        self._groups = np.zeros((2 * count + 1, len(rows)), dtype=np.uint16)
        for place, column in enumerate(columns):
            values = sample.x[rows, column]
            if n_levels := sample.n_levels[column]:
                self._groups[[place, count + place]] = level_groups(values, n_levels)[1]
            else:
                ordered = np.sort(values[~np.isnan(values)])
                self._groups[place] = _bins(values, ordered, _QUARTILES)
                self._groups[count + place] = _bins(values, ordered, _MEDIAN)
        self._counts = self._groups.max(axis=1).astype(np.int64) + 1

        singles, pairs = np.arange(self.candidates), np.argwhere(~np.tri(self.candidates, count, dtype=bool))
        self.members = np.vstack([np.column_stack([singles, singles]), pairs])
        self._crossed = np.vstack([np.column_stack([singles, np.full_like(singles, 2 * count)]), count + pairs])
        is_numeric = np.array([not sample.n_levels[column] for column in columns], dtype=bool)
        self.numeric_only: Mask = np.asarray(is_numeric[self.members].all(axis=1))

    def run(self, residuals: Floats) -> Results:
        """Test (rows, directions) residuals. Several directions give each row a pattern of signs."""
        positive = residuals > _ZERO * np.sqrt((residuals**2).mean(axis=0))
        patterns = positive @ (1 << np.arange(positive.shape[1]))
        statistics, df = _pearson(self._groups, self._counts, self._crossed, patterns.astype(np.uint16))
        log_p = log_chi_square_p(statistics, df)
        return Results(statistics, log_p, -ndtri_exp(log_p - np.log(2)))


def _bins(values: Floats, ordered: Floats, shares: Floats) -> Indices:
    """Group by value where there are few, else between quantiles. Missing values are a last group."""
    steps = np.flatnonzero(ordered[1:] != ordered[:-1])
    # No value lies between a quantile's two neighbours, so the lower one parts the rows alike.
    quantiles = (shares * (len(ordered) - 1)).astype(np.int64)
    edges = ordered[steps if len(steps) <= len(shares) else quantiles]
    return np.where(np.isnan(values), len(edges) + 1, (values > edges[:, None]).sum(axis=0))


@njit(cache=True, nogil=True)
def _pearson(
    groups: NDArray[np.uint16], counts: Indices, crossed: Indices, patterns: NDArray[np.uint16]
) -> tuple[Floats, Floats]:
    """Return the statistic and df of the patterns against each cross of two groupings, without empty groups."""
    n, totals = len(patterns), np.bincount(patterns)
    kinds, kinds_present = len(totals), np.count_nonzero(totals)
    statistics, df = np.zeros(len(crossed)), np.zeros(len(crossed))
    for test in range(len(crossed)):
        first, second = groups[crossed[test, 0]], groups[crossed[test, 1]]
        stride = counts[crossed[test, 1]]
        table = np.zeros(counts[crossed[test, 0]] * stride * kinds, dtype=np.int32)
        for i in range(n):
            table[np.uint64((first[i] * stride + second[i]) * kinds + patterns[i])] += 1
        plain = corrected = 0.0
        occupied = 0
        for start in range(0, len(table), kinds):
            size = 0
            for kind in range(kinds):
                size += table[start + kind]
            occupied += size > 0
            for kind in range(kinds if size else 0):
                if totals[kind]:
                    expected = size * totals[kind] / n
                    gap = abs(table[start + kind] - expected)
                    plain += gap**2 / expected
                    corrected += max(gap - 0.5, 0.0) ** 2 / expected
        df[test] = (occupied - 1) * (kinds_present - 1)
        statistics[test] = corrected if df[test] == 1 else plain  # Yates, for 2×2 tables
    return statistics, df
