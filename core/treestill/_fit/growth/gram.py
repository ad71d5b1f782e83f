"""Compiled kernels on Gram sums.

A matrix has `width` design columns followed by the targets. Of a Gram sum only the lower triangle is used.
"""

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.prefetch import fetch_ahead

# Free to reorder sums, which vectorises them, but not to assume that values are finite.
REORDER = {"reassoc", "contract", "nsz"}
# A column is dependent on earlier ones if they leave less than this share of its sum of squares.
RANK_TOLERANCE = 1e-11
_BLOCK_ROWS = 128
_FEWEST_ROWS_TO_BLOCK = 12


@njit(cache=True, nogil=True)
def make_block(columns: int) -> Floats:
    """Return scratch space for `add_rows`. The spare length keeps its rows out of one cache set."""
    return np.zeros((3 * ((columns + 2) // 3), _BLOCK_ROWS + 8))


@njit(cache=True, nogil=True, fastmath=REORDER)
def _add_block(block: Floats, count: int, gram: Floats) -> None:
    """A rank-`count` update in 3×3 tiles, whose nine sums stay in registers."""
    size = len(gram)
    for a in range(0, size, 3):
        a0, a1, a2 = block[a], block[a + 1], block[a + 2]
        for b in range(0, a + 1, 3):
            b0, b1, b2 = block[b], block[b + 1], block[b + 2]
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
            for i in range(count):
                s00 += a0[i] * b0[i]
                s01 += a0[i] * b1[i]
                s02 += a0[i] * b2[i]
                s10 += a1[i] * b0[i]
                s11 += a1[i] * b1[i]
                s12 += a1[i] * b2[i]
                s20 += a2[i] * b0[i]
                s21 += a2[i] * b1[i]
                s22 += a2[i] * b2[i]
            sums = (s00, s01, s02, s10, s11, s12, s20, s21, s22)
            for u in range(min(3, size - a)):
                for v in range(min(3, size - b)):
                    gram[a + u, b + v] += sums[3 * u + v]


@njit(cache=True, nogil=True)
def add_rows(matrix: Floats, order: Indices, start: int, stop: int, gram: Floats, block: Floats) -> None:
    """Add the outer products of rows `order[start:stop]` to `gram`."""
    size = matrix.shape[1]
    if stop - start < _FEWEST_ROWS_TO_BLOCK:
        for i in range(start, stop):
            row = matrix[order[i]]
            for a in range(size):
                for b in range(a + 1):
                    gram[a, b] += row[a] * row[b]
        return
    for first in range(start, stop, _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, stop - first)
        for i in range(count):
            fetch_ahead(matrix, order, first + i)
            index = np.uint64(order[first + i])
            for a in range(size):
                block[a, i] = matrix[index, a]
        _add_block(block, count, gram)


@njit(cache=True, nogil=True)
def group_grams(matrix: Floats, order: Indices, starts: Indices) -> Floats:
    """Return the Gram sum of each group of rows, `order[starts[g]:starts[g + 1]]`."""
    size = matrix.shape[1]
    grams, block = np.zeros((len(starts) - 1, size, size)), make_block(size)
    for group in range(len(grams)):
        add_rows(matrix, order, starts[group], starts[group + 1], grams[group], block)
    return grams


@njit(cache=True, nogil=True)
def order_by_group(groups: Indices, count: int) -> tuple[Indices, Indices]:
    """A stable counting sort. Returns the order, and where each of the `count` groups starts in it."""
    starts = np.zeros(count + 1, dtype=np.int64)
    for group in groups:
        starts[group + 1] += 1
    for group in range(count):
        starts[group + 1] += starts[group]
    cursor, order = starts.copy(), np.empty(len(groups), dtype=np.int64)
    for row in range(len(groups)):
        order[cursor[groups[row]]] = row
        cursor[groups[row]] += 1
    return order, starts


@njit(cache=True, nogil=True, fastmath=REORDER)
def factor(gram: Floats, width: int, floors: Floats) -> float:
    """Overwrite `gram` with its Cholesky factor, and return the least-squares SSE of the targets.

    A design column whose pivot is not above its floor is dropped: its column of the factor is 0.
    """
    sse = 0.0
    for a in range(len(gram)):
        row = gram[a]
        rest = row[a]
        for b in range(min(a, width)):
            other = gram[b]
            value = row[b]
            for c in range(b):
                value -= row[c] * other[c]
            row[b] = value / other[b] if other[b] > 0 else 0.0
            rest -= row[b] * row[b]
        if a < width:
            row[a] = np.sqrt(rest) if rest > floors[a] else 0.0
        else:
            sse += max(rest, 0.0)
    return sse


@njit(cache=True, nogil=True)
def sides_sse(left: Floats, total: Floats, width: int, floors: Floats, work: Floats) -> tuple[float, float]:
    """Return the SSE of separate fits to the rows summed in `left` and to the rest of `total`."""
    for a in range(len(left)):
        for b in range(a + 1):
            work[a, b] = left[a, b]
    left_sse = factor(work, width, floors)
    for a in range(len(left)):
        for b in range(a + 1):
            work[a, b] = total[a, b] - left[a, b]
    return left_sse, factor(work, width, floors)


@njit(cache=True, nogil=True)
def add_gram(into: Floats, gram: Floats, times: float) -> None:
    for a in range(len(into)):
        for b in range(a + 1):
            into[a, b] += times * gram[a, b]
