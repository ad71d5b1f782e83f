"""95% intervals: exact ones for shares and quantiles, and otherwise by a bootstrap of fixed cost."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, betaincinv

from treestill._base.arrays import Floats, Indices

_RESAMPLES = 500
_MOST_BLOCKS = 500
_TAILS = np.array([0.025, 0.975])
_MOST_STANDARD_ERRORS = 10


def blocks_of(count: int) -> Indices:
    """Deal shuffled rows into blocks. Resampling the blocks' sums then stands in for resampling the rows."""
    return np.arange(count) % _MOST_BLOCKS


class Resamples:
    """How often each resample draws each block."""

    def __init__(self, blocks: int, rng: np.random.Generator) -> None:
        drawn = rng.integers(blocks, size=(_RESAMPLES, blocks)) + blocks * np.arange(_RESAMPLES)[:, None]
        self._counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.float64)

    def totals(self, block_sums: Floats) -> Floats:
        """Return (resamples, columns) totals of (blocks, columns) sums."""
        # Not BLAS, whose last digits depend on its thread count.
        return np.einsum("rb,cb->rc", self._counts, np.ascontiguousarray(block_sums.T))

    def ratio_interval(self, above: Floats, below: Floats) -> Floats | None:
        """Return the studentised interval of one sum over another, on the log scale.

        A few large errors make most of a mean square, and percentiles allow too little for those not yet seen.
        """
        if not (above.sum() > 0 and below.sum() > 0):
            return None
        a, b = above / above.sum(), below / below.sum()
        top, bottom, aa, ab, bb = self.totals(np.column_stack([a, b, a * a, a * b, b * b])).T
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = np.log(top / bottom) / np.sqrt(aa / top**2 - 2 * ab / (top * bottom) + bb / bottom**2)
        tails = percentile_interval(scores.clip(-_MOST_STANDARD_ERRORS, _MOST_STANDARD_ERRORS))
        if tails is None:
            return None
        return above.sum() / below.sum() * np.exp(-np.array(tails[::-1]) * np.sqrt(((a - b) ** 2).sum()))


def percentile_interval(replicates: Floats) -> list[float] | None:
    """Return the interval of the replicates that are defined, unless most are not."""
    defined = replicates[np.isfinite(replicates)]
    return np.quantile(defined, _TAILS).tolist() if 2 * len(defined) > len(replicates) else None


def share_bounds(hits: ArrayLike, count: ArrayLike, tail: float = _TAILS[0]) -> tuple[Floats, Floats]:
    """Return Clopper and Pearson's exact bounds, which hold for shares near 0 and 1 too."""
    hits, misses = np.asarray(hits), np.subtract(count, hits)
    low, high = betaincinv(hits, misses + 1, tail), betaincinv(hits + 1, misses, 1 - tail)
    return np.where(hits > 0, low, 0.0), np.where(misses > 0, high, 1.0)


def share_interval(hits: int, count: int) -> list[float]:
    return [float(bound) for bound in share_bounds(hits, count)]


def macro_f1_interval(confusion: Indices, rng: np.random.Generator) -> list[float]:
    """Reweigh the confusion matrix at random, with one more row: for each end, the row that would move it most.

    That is how the exact interval of a share arises, and it leaves room for errors where none was seen.
    """
    true, chosen = np.nonzero(confusion)
    weights, extra = rng.gamma(confusion[true, chosen], size=(_RESAMPLES, len(true))), rng.exponential(size=_RESAMPLES)
    hits, mentions = np.zeros((2, len(confusion), _RESAMPLES))
    hits[true[true == chosen]] = weights.T[true == chosen]
    np.add.at(mentions, np.r_[true, chosen], np.vstack([weights.T, weights.T]))
    counts = confusion.sum(axis=0) + confusion.sum(axis=1)
    rarest = np.argsort(np.where(counts > 0, counts, np.inf), kind="stable")[:2]

    def with_a_row(one: int, other: int) -> Floats:
        first, second = np.eye(len(confusion))[[one, other], :, None] * extra
        seen = mentions + first + second
        scores = 2 * (hits + first * (one == other)) / np.where(seen > 0, seen, 1.0)
        return scores.sum(axis=0) / (seen > 0).sum(axis=0)

    low, high = with_a_row(rarest[0], rarest[-1]), with_a_row(rarest[0], rarest[0])
    return [float(np.quantile(low, _TAILS[0])), min(float(np.quantile(high, _TAILS[1])), 1.0)]


def quantile_interval(ascending: Floats, share: float) -> list[float]:
    """Return the exact interval, since the number of values below a quantile is binomial."""
    below, above = np.searchsorted(bdtr(np.arange(len(ascending) + 1), len(ascending), share), _TAILS)
    return ascending[np.clip([below - 1, above], 0, len(ascending) - 1)].tolist()


def maximum_interval(ascending: Floats) -> list[float]:
    """The rank of a resample's largest value has a known distribution, so this needs no resampling."""
    ranks = np.ceil(len(ascending) * _TAILS ** (1 / len(ascending))).astype(int)
    return ascending[ranks - 1].tolist()
