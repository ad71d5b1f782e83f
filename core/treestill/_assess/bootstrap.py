"""95% percentile bootstrap intervals, at a cost that hardly grows with the number of rows."""

import numpy as np
from scipy.special import betaincinv

from treestill._base.arrays import Floats, Indices

_RESAMPLES = 500
_MOST_BLOCKS = 500
_TAILS = np.array([0.025, 0.975])


def blocks_of(count: int) -> Indices:
    """Deal shuffled rows into blocks. Resampling the blocks' sums then stands in for resampling the rows."""
    return np.arange(count) % _MOST_BLOCKS


def resampled_sums(block_sums: Floats, rng: np.random.Generator) -> Floats:
    """Return (resamples, columns) totals of (blocks, columns) sums."""
    blocks = len(block_sums)
    drawn = rng.integers(blocks, size=(_RESAMPLES, blocks)) + blocks * np.arange(_RESAMPLES)[:, None]
    counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
    # Not BLAS, whose last digits depend on its thread count.
    return np.einsum("rb,bc->rc", counts.astype(np.float64), block_sums)


def percentile_interval(replicates: Floats) -> list[float] | None:
    """Return the interval of the replicates that are defined, unless most are not."""
    defined = replicates[np.isfinite(replicates)]
    return np.quantile(defined, _TAILS).tolist() if 2 * len(defined) > len(replicates) else None


def unanimous_interval(share: float, count: int) -> list[float]:
    """Where all rows or none pass, so does every resample. This is the exact binomial interval instead."""
    bound = float(_TAILS[0] ** (1 / count))
    return [bound, 1.0] if share else [0.0, 1 - bound]


def quantile_interval(ascending: Floats, share: float) -> list[float]:
    """The bootstrap's k-th smallest value has a beta-distributed rank, so a quantile needs no resampling."""
    count = len(ascending)
    rank = round(share * (count - 1)) + 1
    ranks = np.ceil(count * betaincinv(rank, count - rank + 1, _TAILS)).astype(int)
    return ascending[np.clip(ranks, 1, count) - 1].tolist()
