"""GUIDE's chi-square tests of the residuals' signs against groups of one feature, or of two."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import ndtri_exp

from treestill._base.arrays import Floats, Indices, Mask
from treestill._fit.growth.design import Design
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.search import gain_of, level_groups
from treestill._fit.published.instability import residual_directions, varying_columns
from treestill._fit.published.p_values import adjust_bonferroni, feature_tests, log_chi_square_p
from treestill._fit.published.slim import Slim

# The signs of at most this many residual directions make up a row's pattern.
MOST_SIGNS = 3
# A residual below this share of the typical one is a rounded 0.
_ZERO = 1e-9
_QUARTILES = np.array([0.25, 0.5, 0.75])
_MEDIAN = np.array([0.5])
_RESAMPLES = 50
# The factor is a property of the tests under independence, which more rows than this hardly change.
_MOST_ROWS_RESAMPLED = 5000
_FACTORS = np.arange(5, 51) / 10
_LEAST_ROWS_AT_THE_MEAN = 10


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


class Guide(Slim):
    def choose_cut(self, node: Node, design: Design) -> Cut | None:
        rows = node.rows[: node.n_real]
        tests = SignTests(self.sample, rows)
        columns, count = tests.columns, tests.candidates
        # Synthetic rows would count as evidence, be it only through the fit that leaves the residuals.
        real = design if len(rows) == len(node.rows) else Design(self.sample, rows, design.terms)
        if not count or real.is_exact:
            return None
        results = tests.run(residual_directions(real, MOST_SIGNS))
        z = np.where(tests.numeric_only, self.bootstrap_factor, 1.0) * results.z

        winner = int(z[:count].argmax())
        if len(z) > count and z[count:].max() >= z[winner]:
            winner = count + int(z[count:].argmax())
        self._record(node, tests, results, winner)
        first, second = tests.members[winner]
        if first == second or second >= count:
            return self.search(design, [columns[first]])
        return self.search(design, [self._one_of(real, [columns[first], columns[second]], z[[first, second]])])

    @cached_property
    def bootstrap_factor(self) -> float:
        """What to multiply numeric tests by, so that numbers win their fair share when nothing matters."""
        sample, random = self.sample, np.random.default_rng(self.config.seed)
        rows = np.sort(random.permutation(sample.n_real)[:_MOST_ROWS_RESAMPLED])
        tests = SignTests(sample, rows)
        is_numeric = tests.numeric_only[: tests.candidates]
        if is_numeric.all() or not is_numeric.any():
            return 1.0
        design = self.leaf.design(sample, rows)
        basis = design.matrix[:, : design.width] @ design.whitener
        signs = 1 if design.is_exact else residual_directions(design, MOST_SIGNS).shape[1]
        target = sample.target[rows] - design.target_centre
        target = np.linalg.svd(target, full_matrices=False)[0][:, :signs] if target.shape[1] > 1 else target
        wins = np.zeros(len(_FACTORS))
        for _ in range(_RESAMPLES):
            drawn = random.choice(target, len(target)) * design.matrix[:, :1]
            z = tests.run(drawn - basis @ (basis.T @ drawn)).z
            wins += _FACTORS * z[tests.numeric_only].max() >= z[~tests.numeric_only].max()
        return fair_factor(wins / _RESAMPLES, float(is_numeric.mean()))

    def _one_of(self, design: Design, pair: list[int], curvature: Floats) -> int:
        """Return the member of an interacting pair to split on."""
        categorical = [column for column in pair if self.sample.n_levels[column]]
        if len(categorical) == 1:
            return categorical[0]
        if categorical:
            return pair[curvature.argmax()]
        gains = np.array([self._gain_at_mean(design, column) for column in pair])
        return pair[gains.astype(np.float32).argmax() if gains.max() >= 0 else curvature.argmax()]

    def _gain_at_mean(self, design: Design, column: int) -> float:
        values = self.sample.x[design.rows, column]
        left = values <= np.nanmean(values)
        smaller = min(np.count_nonzero(left), np.count_nonzero(~left))
        return gain_of(design, left) / design.sse if smaller >= _LEAST_ROWS_AT_THE_MEAN else -1.0

    def _record(self, node: Node, tests: SignTests, results: Results, winner: int) -> None:
        names = [self.sample.schema.features[column]["name"] for column in tests.columns]
        adjusted, count = adjust_bonferroni(results.log_p, len(results.log_p)), tests.candidates
        evidence = node.evidence
        evidence["tests"] = feature_tests(names[:count], results.statistics[:count], adjusted[:count])
        evidence["test"] = "curvature" if winner < count else "interaction"
        evidence["statistic"] = float(results.statistics[winner])
        evidence["p_value"], evidence["log_p_value"] = math.exp(adjusted[winner]), float(adjusted[winner])
        if winner >= count:
            evidence["pair"] = [names[place] for place in tests.members[winner]]
        if node.parent is None:
            evidence["bootstrap_factor"] = self.bootstrap_factor


def fair_factor(wins: Floats, fair_share: float) -> float:
    """Return the factor at which numbers' share of `wins`, given for each factor, first reaches `fair_share` from 1."""
    if wins[_FACTORS == 1] > fair_share:
        return float(_FACTORS[wins <= fair_share].max(initial=_FACTORS[0]))
    return float(_FACTORS[wins >= fair_share].min(initial=_FACTORS[-1]))
