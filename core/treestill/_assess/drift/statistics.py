"""Two samples' counts over the same bins. Both are samples: the reference is not taken for the truth."""

import numpy as np
from scipy.special import chdtrc
from scipy.stats import hypergeom

from treestill._base.arrays import Floats, Indices

# Below this expected count, the chi-squared approximation overstates the evidence.
_LEAST_EXPECTED = 5


def psi(reference: Indices, new: Indices) -> float:
    """The population stability index. A bin that one side lacks counts there as half a row, to keep it finite."""
    used = reference + new > 0
    before, after = (counts[used] / counts.sum() for counts in (reference, new))
    before, after = (
        np.where(own > 0, own, np.minimum(0.5 / counts.sum(), other))
        for own, other, counts in ((before, after, reference), (after, before, new))
    )
    return float(((after - before) * np.log(after / before)).sum())


def homogeneity(reference: Indices, new: Indices) -> float:
    """Return the p-value of both samples' coming from one distribution.

    It is Pearson's test, if every bin is full enough for that. Otherwise the thin bins are pooled for it, each also
    gets an exact test, and the least p-value is multiplied by the number of chances that it had.
    """
    table = np.array([reference, new])[:, reference + new > 0]
    sizes, totals = table.sum(axis=1), table.sum(axis=0)
    least = _LEAST_EXPECTED * sizes.sum() / sizes.min()
    thin = totals < least
    if not thin.any():
        return _pearson(table)
    exact = float(share_p_values(table[0, thin], sizes[0], table[1, thin], sizes[1]).min() * thin.sum())
    full, pool = table[:, ~thin], table[:, thin].sum(axis=1)
    if pool.sum() >= least or not full.size:
        full = np.column_stack([full, pool])
    else:
        full[:, full.sum(axis=0).argmin()] += pool
    return min(1.0, 2 * min(exact, _pearson(full)))


def share_p_values(reference: Indices | int, reference_n: int, new: Indices | int, new_n: int) -> Floats:
    """Fisher's exact test of each count's share, as twice the nearer tail."""
    rows, together = reference_n + new_n, np.add(reference, new)
    # The new rows' upper tail is the reference's lower one.
    rose = np.multiply(new, reference_n) > np.multiply(reference, new_n)
    tail = hypergeom.sf(np.where(rose, new, reference) - 1, rows, together, np.where(rose, new_n, reference_n))
    return np.minimum(1.0, 2 * np.asarray(tail, np.float64))


def _pearson(table: Indices) -> float:
    if table.shape[1] < 2:
        return 1.0
    expected = np.outer(table.sum(axis=1) / table.sum(), table.sum(axis=0))
    return float(chdtrc(table.shape[1] - 1, ((table - expected) ** 2 / expected).sum()))
