"""P-values as natural logarithms: on a model's own predictions they underflow as a rule."""

import math
from functools import lru_cache

import numpy as np
from numba import njit
from numpy.typing import ArrayLike
from scipy.special import chdtrc, gammaincinv

from treestill._base.arrays import Floats
from treestill._tree.document import FeatureTest

_SMALLEST_DIRECT_P = 1e-290
_SERIES_TERMS = 500
# Moves a continuous barrier to where it acts like one that is watched at 1000 points.
_GRID_SHIFT = 0.5826 * math.sqrt(0.001)
_FAR_TAIL = 1e-10
_CELLS = 200
_CONTOUR_POINTS = 16


def log_chi_square_p(statistic: ArrayLike, df: ArrayLike) -> Floats:
    """Return ln P(χ² > statistic) for vectors of statistics. With no degree of freedom, p is 1."""
    statistic, df = np.broadcast_arrays(np.atleast_1d(statistic), df)
    p = np.where(df > 0, chdtrc(np.maximum(df, 1), statistic), 1.0)
    log_p = np.log(np.maximum(p, _SMALLEST_DIRECT_P))
    for index in np.flatnonzero(p < _SMALLEST_DIRECT_P):
        # The asymptotic series of the incomplete gamma function.
        a, x = df[index] / 2, statistic[index] / 2
        series = np.cumprod((a - np.arange(1, _SERIES_TERMS)) / x).sum()
        log_p[index] = (a - 1) * math.log(x) - x - math.lgamma(a) + math.log1p(series)
    return log_p


def log_sup_lm_p(statistic: float, k: int, trim: float) -> float:
    """Return ln P(sup ‖B(t)‖² / (t(1 − t)) > statistic), `trim` ≤ t ≤ 1 − `trim`, B a Brownian bridge in k-space.

    In the time ln(t / (1 − t)) the scaled bridge is a stationary Ornstein-Uhlenbeck process, so p is the chance
    that its radius starts beyond a barrier or reaches it in time.
    """
    if trim >= 0.5:
        return float(log_chi_square_p(statistic, k)[0])
    time = 2 * math.log((1 - trim) / trim)
    barrier = math.sqrt(statistic) + _GRID_SHIFT * 4 * (1 - 2 * trim) / (time * math.sqrt(trim * (1 - trim)))
    square = barrier**2
    beyond = float(chdtrc(k, square))
    if beyond < _FAR_TAIL:
        density = k / 2 * math.log(square / 2) - square / 2 - math.lgamma(k / 2)
        return density + math.log((1 - k / square) * time + 4 / square)
    if barrier <= (start := _least_radius(k)):
        return 0.0
    return min(math.log(beyond + (1 - beyond) * _chance_to_reach(k, start, barrier, time)), 0.0)


def adjust_sidak(log_p: Floats, tests: int) -> Floats:
    """Return ln(1 − (1 − p)^tests)."""
    with np.errstate(divide="ignore"):
        exact = np.log(-np.expm1(tests * np.log1p(-np.exp(log_p))))
    return np.where(log_p < math.log(_SMALLEST_DIRECT_P), log_p + math.log(tests), exact)


def adjust_bonferroni(log_p: Floats, tests: int) -> Floats:
    """Return ln(tests · p), at most 0."""
    return np.minimum(log_p + math.log(tests), 0.0)


def feature_tests(names: list[str], statistics: Floats, log_p: Floats) -> list[FeatureTest]:
    """Return the tests in their stored form."""
    return [
        {"feature": name, "statistic": statistic, "p_value": math.exp(log), "log_p_value": log}
        for name, statistic, log in zip(names, statistics.tolist(), log_p.tolist(), strict=True)
    ]


@lru_cache(maxsize=1024)
def _least_radius(k: int) -> float:
    """Cells nearer to 0 hold no mass, and would make the scheme unstable for a large k."""
    return math.sqrt(2 * gammaincinv(k / 2, 1e-12))


@njit(cache=True, nogil=True)
def _chance_to_reach(k: int, start: float, barrier: float, time: float) -> float:
    """The chance that a radius which starts below the barrier reaches it, by finite volumes.

    The scheme's matrix A is tridiagonal, and loses mass from its last cell only. So the Laplace transform of the
    loss needs just the last entry of (s + A)⁻¹, a continued fraction; Talbot's contour then inverts it.
    """
    width = (barrier - start) / _CELLS
    log_density = np.empty(2 * _CELLS + 1)  # edges at even places, centres at odd ones
    for place in range(len(log_density)):
        radius = start + place * width / 2
        log_density[place] = (k - 1) * math.log(radius) - radius**2 / 2
    up, down, mass = np.empty(_CELLS), np.empty(_CELLS), 0.0
    for cell in range(_CELLS):
        centre = log_density[2 * cell + 1]
        down[cell] = math.exp(log_density[2 * cell] - centre) / (2 * width**2)
        up[cell] = math.exp(log_density[2 * cell + 2] - centre) / (2 * width**2)
        mass += math.exp(centre - log_density[-2])
    leak = 2 * up[-1]

    scale, total = 2 * _CONTOUR_POINTS / (5 * time), 0.0
    for point in range(_CONTOUR_POINTS):
        s, slope = complex(scale), complex(0.5)
        if point:
            angle = point * math.pi / _CONTOUR_POINTS
            cotangent = 1 / math.tan(angle)
            s = scale * angle * complex(cotangent, 1.0)
            slope = complex(1.0, angle + (angle * cotangent - 1) * cotangent)
        pivot = s  # each cell's pivot less its upward rate: in this form nothing cancels
        for cell in range(1, _CELLS):
            pivot = s + down[cell] * pivot / (pivot + up[cell - 1])
        total += (np.exp(s * time) * slope * pivot / ((pivot + leak) * s * s)).real
    return leak / mass * total * scale / _CONTOUR_POINTS
