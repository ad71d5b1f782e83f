"""Sums over the cells of a node's rows, for many functions of the rows at once."""

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.gram import REORDER
from treestill._fit.leaves.sparse.candidates import NUMBER, Layout


@njit(cache=True, nogil=True, fastmath=REORDER)
def cell_sums(cells: Indices, count: int, matrix: Floats) -> Floats:
    """Return the (count, columns) sums of the matrix's rows, by the cells that they fall in."""
    sums = np.zeros((count, matrix.shape[1]))
    for i in range(len(cells)):
        for group in range(cells.shape[1]):
            cell = cells[i, group]
            for a in range(matrix.shape[1]):
                sums[cell, a] += matrix[i, a]
    return sums


@njit(cache=True, nogil=True, fastmath=REORDER)
def candidate_products(layout: Layout, cells: Indices, values: Floats, matrix: Floats) -> Floats:
    """Return the (candidates, columns) inner products: `inner_products` for each column, in one pass over the rows."""
    width = matrix.shape[1]
    plain, sloped = np.zeros((len(layout.knots), width)), np.zeros((len(layout.knots), width))
    for i in range(len(cells)):
        for group in range(cells.shape[1]):
            cell, value = cells[i, group], values[i, group]
            for a in range(width):
                plain[cell, a] += matrix[i, a]
            if value != 0:
                for a in range(width):
                    sloped[cell, a] += value * matrix[i, a]
    out = np.empty((layout.first_candidate[-1], width))
    for group in range(cells.shape[1]):
        first, start = layout.first_cell[group], layout.first_candidate[group]
        knots = layout.first_cell[group + 1] - first - 1
        for a in range(width):
            if layout.kinds[group] != NUMBER:
                for cell in range(knots):
                    out[start + cell, a] = plain[first + cell, a]
                continue
            low0 = low1 = high0 = high1 = 0.0
            for up in range(knots):
                down = knots - 1 - up
                low0, low1 = low0 + plain[first + up, a], low1 + sloped[first + up, a]
                high0, high1 = high0 + plain[first + down + 1, a], high1 + sloped[first + down + 1, a]
                out[start + 1 + down, a] = high1 - layout.knots[first + down] * high0
                out[start + 1 + knots + up, a] = layout.knots[first + up] * low0 - low1
                out[start + 1 + 2 * knots + down, a] = high0
            out[start, a] = low1 + sloped[first + knots, a]
    return out
