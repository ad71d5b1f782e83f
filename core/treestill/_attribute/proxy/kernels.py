"""The compiled parts of fitting a proxy. Residuals are (scores, rows), and bins (columns, rows)."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from treestill._attribute.proxy.bins import BINS, Binned
from treestill._base.arrays import Floats
from treestill._fit.growth.gram import REORDER

Singles = NDArray[np.float32]

_RIDGE = np.float32(2.0)


@njit(cache=True, nogil=True, fastmath=REORDER, error_model="numpy")
def best_test(
    bins: Binned, count: int, is_level: bool, leaves: Binned, width: int, residuals: Singles, start: int, cells: Singles
) -> tuple[float, int, int]:
    """Return the gain and the first and last bin of the best question about a column, put to `width` leaves at once.

    It sees the rows from `start` on, one for each of `leaves`. `cells` is room to count in.
    """
    planes = len(residuals) + 1
    sums = cells[: planes * count * width].reshape(planes, count * width)
    sums.fill(0.0)
    own, counts, first_sums, first = bins[start:], sums[0], sums[1], residuals[0, start:]
    for row in range(len(leaves)):
        cell = np.uint64(own[row]) * np.uint64(width) + np.uint64(leaves[row])
        counts[cell] += np.float32(1.0)
        first_sums[cell] += first[row]
    for score in range(1, len(residuals)):
        into, values = sums[score + 1], residuals[score, start:]
        for row in range(len(leaves)):
            into[np.uint64(own[row]) * np.uint64(width) + np.uint64(leaves[row])] += values[row]

    total, running = np.zeros((planes, width), np.float32), np.zeros((planes, width), np.float32)
    for index in range(count):
        _add(total, sums, index * width)
    best, best_first, best_last = -1.0, 0, 0
    for index in range(count - 1):
        _add(running, sums, index * width)
        up_to_here = _gain(running, np.int64(0), total)
        alone = _gain(sums, index * width, total) if is_level else -1.0
        if max(up_to_here, alone) > best:
            best, best_first, best_last = max(up_to_here, alone), index if alone > up_to_here else 0, index
    return best, best_first, best_last


@njit(cache=True, nogil=True, fastmath=REORDER)
def _add(into: Singles, sums: Singles, start: int) -> None:
    for plane in range(len(into)):
        for leaf in range(into.shape[1]):
            into[plane, leaf] += sums[plane, np.uint64(start + leaf)]


@njit(cache=True, nogil=True, fastmath=REORDER, error_model="numpy")
def _gain(inside: Singles, start: int, total: Singles) -> float:
    gain = np.float32(0.0)
    for plane in range(1, len(total)):
        for leaf in range(total.shape[1]):
            rows, pull = inside[0, np.uint64(start + leaf)], inside[plane, np.uint64(start + leaf)]
            rest = total[plane, leaf] - pull
            gain += pull * pull / (rows + _RIDGE) + rest * rest / (total[0, leaf] - rows + _RIDGE)
    return np.float64(gain)


@njit(cache=True, nogil=True)
def set_bit(leaves: Binned, level: int, bins: Binned, first: int, last: int) -> None:
    low, high, bit = np.uint8(first), np.uint8(last), np.uint8(1 << level)
    for row in range(len(leaves)):
        leaves[row] |= bit if (bins[row] >= low) & (bins[row] <= high) else np.uint8(0)


@njit(cache=True, nogil=True, fastmath=REORDER)
def take_step(cells: Binned, values: Floats, residuals: Singles, rate: float, ridge: float) -> None:
    """Move each cell's (cells, scores) value towards its rows' mean residual, and take that out of the residuals."""
    for score in range(len(residuals)):
        own, sums = residuals[score], np.zeros((BINS, 2), np.float32)
        for row in range(len(cells)):
            sums[cells[row], 0] += np.float32(1.0)
            sums[cells[row], 1] += own[row]
        steps = np.zeros(BINS, np.float32)
        for cell in range(len(values)):
            steps[cell] = rate * sums[cell, 1] / (sums[cell, 0] + ridge)
            values[cell, score] += steps[cell]
        for row in range(len(cells)):
            own[row] -= steps[cells[row]]


@njit(cache=True, nogil=True, fastmath=REORDER)
def shapley_table(values: Floats, background: Floats, bits: Binned) -> Floats:
    """Return the (players, leaves) Shapley values of one score of one tree.

    `background` is each leaf's share of the background rows, and `bits` are those that each player decides.
    """
    players, size = len(bits), len(values)
    worth = np.zeros((1 << players, size))
    for coalition in range(1 << players):
        kept = 0
        for player in range(players):
            kept |= bits[player] * (coalition >> player & 1)
        others = np.zeros(size)
        for leaf in range(size):
            others[leaf & ~kept] += background[leaf]
        for leaf in range(size):
            worth[coalition, leaf & kept] += values[leaf] * others[leaf & ~kept]
        for leaf in range(size):
            worth[coalition, leaf] = worth[coalition, leaf & kept]

    weights = np.full(players, 1 / players)  # By the size of the coalition that a player joins.
    for joined in range(1, players):
        weights[joined] = weights[joined - 1] * joined / (players - joined)
    table = np.zeros((players, size))
    for coalition in range((1 << players) - 1):
        joined = 0
        for player in range(players):
            joined += coalition >> player & 1
        for player in range(players):
            if not coalition >> player & 1:
                before, after = worth[coalition], worth[coalition | 1 << player]
                for leaf in range(size):
                    table[player, leaf] += weights[joined] * (after[leaf] - before[leaf])
    return table
