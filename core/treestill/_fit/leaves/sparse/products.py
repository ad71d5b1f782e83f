"""The inner products of all candidate terms with any function of the rows.

Within a cell every candidate is a straight line, so one pass that sums v and v·x per cell gives them all.
"""

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.gram import REORDER
from treestill._fit.leaves.sparse.candidates import NUMBER, Layout


@njit(cache=True, nogil=True, fastmath=REORDER)
def term_products(
    layout: Layout, cells: Indices, values: Floats, group: int, members: Indices, weight: Floats, target: Floats
) -> tuple[Floats, float]:
    """For the sum of the `members` candidates, return its products with all candidates and targets, and its norm."""
    first, size = layout.first_cell[group], layout.first_cell[group + 1] - layout.first_cell[group]
    level, slope = np.zeros(size), np.zeros(size)
    for member in members:
        offset = member - layout.first_candidate[group]
        if layout.kinds[group] != NUMBER:
            level[offset] = 1.0
        elif offset == 0:
            slope.fill(1.0)
        else:
            basis, knot = divmod(offset - 1, size - 1)
            for cell in range(size):
                if (cell > knot) != (basis == 1):
                    slope[cell] = (1.0, -1.0, 0.0)[basis]
                    level[cell] = 1.0 if basis == 2 else -slope[cell] * layout.knots[first + knot]
    count, norm = layout.first_candidate[-1], 0.0
    weighted, products = np.empty(len(cells)), np.empty(count + target.shape[1])
    for i in range(len(cells)):
        place = np.uint64(cells[i, group] - first)
        value = level[place] + slope[place] * values[i, group]
        weighted[i] = weight[i] * value
        norm += weighted[i] * value
    inner_products(layout, cells, values, weighted, products)
    for column in range(target.shape[1]):
        total = 0.0
        for i in range(len(cells)):
            total += weighted[i] * target[i, column]
        products[count + column] = total
    return products, norm


@njit(cache=True, nogil=True, fastmath=REORDER)
def inner_products(layout: Layout, cells: Indices, values: Floats, vector: Floats, out: Floats) -> None:
    """Write the inner product of `vector` with each candidate."""
    sums = np.zeros((len(layout.knots), 2))
    for i in range(len(cells)):
        entry = vector[i]
        if entry != 0:
            for group in range(cells.shape[1]):
                cell = cells[i, group]
                sums[cell, 0] += entry
                sums[cell, 1] += entry * values[i, group]
    for group in range(cells.shape[1]):
        first, into = layout.first_cell[group], out[layout.first_candidate[group] :]
        knots = layout.first_cell[group + 1] - first - 1
        if layout.kinds[group] != NUMBER:
            for cell in range(knots):
                into[cell] = sums[first + cell, 0]
            continue
        low0 = low1 = high0 = high1 = 0.0
        for up in range(knots):
            down = knots - 1 - up
            low0, low1 = low0 + sums[first + up, 0], low1 + sums[first + up, 1]
            high0, high1 = high0 + sums[first + down + 1, 0], high1 + sums[first + down + 1, 1]
            into[1 + down] = high1 - layout.knots[first + down] * high0
            into[1 + knots + up] = layout.knots[first + up] * low0 - low1
            into[1 + 2 * knots + down] = high0
        into[0] = low1 + sums[first + knots, 1]


@njit(cache=True, nogil=True)
def squared_norms(layout: Layout, cells: Indices, values: Floats, weight: Floats) -> Floats:
    """Return each candidate's weighted sum of squares."""
    sums, norms = np.zeros((len(layout.knots), 3)), np.empty(layout.first_candidate[-1])
    for i in range(len(cells)):
        for group in range(cells.shape[1]):
            cell, value = cells[i, group], values[i, group]
            sums[cell, 0] += weight[i]
            sums[cell, 1] += weight[i] * value
            sums[cell, 2] += weight[i] * value * value
    for group in range(cells.shape[1]):
        first, into = layout.first_cell[group], norms[layout.first_candidate[group] :]
        knots = layout.first_cell[group + 1] - first - 1
        if layout.kinds[group] != NUMBER:
            for cell in range(knots):
                into[cell] = sums[first + cell, 0]
            continue
        low, high = np.zeros(3), np.zeros(3)
        for up in range(knots):
            down = knots - 1 - up
            for power in range(3):
                low[power] += sums[first + up, power]
                high[power] += sums[first + down + 1, power]
            into[1 + down] = _hinge_norm(high, layout.knots[first + down])
            into[1 + knots + up] = _hinge_norm(low, layout.knots[first + up])
            into[1 + 2 * knots + down] = high[0]
        into[0] = low[2] + sums[first + knots, 2]
    return norms


@njit(cache=True, nogil=True)
def _hinge_norm(sums: Floats, knot: float) -> float:
    norm = sums[2] - 2 * knot * sums[1] + knot * knot * sums[0]
    # What is left of a hinge that is 0 on every row is rounding noise.
    return norm if norm > 1e-10 * sums[2] else 0.0
