"""The p-value routines against known values and against slower, plainer ways to get them."""

import math

import numpy as np
import pytest
from scipy import linalg, special, stats

from treestill._fit.published.p_values import adjust_sidak, log_chi_square_p, log_sup_lm_p


@pytest.mark.parametrize(
    ("statistic", "k", "trim", "p"),
    [
        (15, 4, 0.1, 0.09208),
        (20, 4, 0.1, 0.01411),
        (30, 4, 0.1, 2.177e-4),
        (25, 7, 0.25, 0.01174),
        (12, 2, 0.4, 0.01382),
        (100, 50, 0.1, 0.001621),
        (100, 4, 0.1, 1.336e-18),
    ],
)
def test_sup_lm_gives_the_tabulated_values(statistic, k, trim, p):
    assert math.exp(log_sup_lm_p(statistic, k, trim)) == pytest.approx(p, rel=5e-4)


def by_eigenvalues(statistic, k, trim, cells=200):
    time = 2 * math.log((1 - trim) / trim)
    barrier = math.sqrt(statistic) + 0.5826 * math.sqrt(0.001) * 4 * (1 - 2 * trim) / time / math.sqrt(trim - trim**2)
    radii = np.linspace(math.sqrt(stats.chi2.ppf(1e-12, k)), barrier, 2 * cells + 1)
    density = stats.chi.pdf(radii, k)
    centres, edges, step = density[1::2], density[::2], 2 * (radii[2] - radii[0]) ** 2
    edges[0], edges[-1] = 0, 2 * edges[-1]
    rates, vectors = linalg.eigh_tridiagonal(
        (edges[:-1] + edges[1:]) / (step * centres), -edges[1:-1] / (step * np.sqrt(centres[:-1] * centres[1:]))
    )
    masses = centres / centres.sum() * stats.chi2.cdf(barrier**2, k)
    return stats.chi2.sf(barrier**2, k) - np.expm1(-rates * time) @ (np.sqrt(masses) @ vectors) ** 2


@pytest.mark.parametrize("k", [1, 3, 20, 101, 1000])
@pytest.mark.parametrize("trim", [0.1, 0.3, 0.499])
def test_sup_lm_agrees_with_the_eigenvalue_solution(k, trim):
    for tail in (0.9, 0.05, 1e-5):
        statistic = stats.chi2.isf(tail, k)
        assert math.exp(log_sup_lm_p(statistic, k, trim)) == pytest.approx(by_eigenvalues(statistic, k, trim), rel=1e-5)


@pytest.mark.parametrize("k", [1, 4, 101, 1500])
def test_sup_lm_is_finite_and_falls_all_the_way(k):
    log_p = np.array([log_sup_lm_p(statistic, k, 0.1) for statistic in [0, *np.geomspace(1e-3, 1e7, 300)]])
    assert np.isfinite(log_p).all()
    assert log_p[0] == pytest.approx(0, abs=1e-8)
    assert np.diff(log_p).max() < 1e-8


def test_sup_lm_with_one_cut_is_chi_square():
    assert log_sup_lm_p(9.0, 3, 0.5) == pytest.approx(stats.chi2.logsf(9.0, 3))


@pytest.mark.parametrize(("statistic", "df"), [(5, 4), (1400, 4), (1e6, 10), (9000, 4000), (2.3e5, 2e5)])
def test_chi_square_holds_where_p_underflows(statistic, df):
    # For an even df the tail is a finite Poisson sum.
    exact = special.logsumexp(stats.poisson.logpmf(np.arange(df // 2), statistic / 2))
    assert log_chi_square_p(statistic, df)[0] == pytest.approx(exact, rel=1e-9)


def test_the_adjustment_holds_at_both_ends():
    adjusted = adjust_sidak(np.array([0.0, math.log(0.1), -40.0, -5000.0]), 3)
    assert adjusted == pytest.approx([0, math.log(1 - 0.9**3), math.log(3) - 40, math.log(3) - 5000])
