"""Compiled scans for the two-way partition with the least SSE. No model is refitted to rows."""

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.gram import RANK_TOLERANCE, add_gram, add_rows, make_block, sides_sse

_CHECKPOINT_CELLS = 2_000_000
_MOST_CHECKPOINTS = 128
_VALUES_IN_CACHE = 1024


@njit(cache=True, nogil=True)
def scan_ordered(
    matrix: Floats, width: int, total: Floats, order: Indices, cuts: Indices, to_beat: float, tie: float
) -> tuple[float, int]:
    """Return the least SSE of splitting `order` at one of `cuts`, and that cut; -1 if none is below `to_beat`.

    Adding rows never lowers an SSE, so no cut between two others does better than the first one's left side
    plus the second one's right. Bisecting with that bound is exact, and solves for few of the cuts.
    """
    size, count = len(total), len(cuts)
    floors = RANK_TOLERANCE * np.diag(total)
    block, work, running = make_block(size), np.empty((size, size)), np.zeros((size, size))

    stride = 1 + (count - 1) // max(1, min(_MOST_CHECKPOINTS, _CHECKPOINT_CELLS // size**2))
    checkpoints = np.zeros((1 + (count - 1) // stride, size, size))
    position = 0
    for index in range(len(checkpoints)):
        add_rows(matrix, order, position, cuts[index * stride], running, block)
        add_gram(checkpoints[index], running, 1.0)
        position = cuts[index * stride]

    # Entry c + 1 belongs to cut c; the two ends stand for an empty side.
    left_sse, right_sse = np.zeros(count + 2), np.zeros(count + 2)
    spans = [(0, count + 1)]
    best_sse, best, visited = to_beat, -1, 0
    while visited < len(spans):
        low, high = spans[visited]
        visited += 1
        if high - low < 2 or left_sse[low] + right_sse[high] > best_sse + tie:
            continue
        middle = (low + high) // 2
        cut, checkpoint = cuts[middle - 1], (middle - 1) // stride
        if not cuts[checkpoint * stride] <= position <= cut:
            running.fill(0.0)
            add_gram(running, checkpoints[checkpoint], 1.0)
            position = cuts[checkpoint * stride]
        add_rows(matrix, order, position, cut, running, block)
        position = cut
        left_sse[middle], right_sse[middle] = sides_sse(running, total, width, floors, work)
        sse = left_sse[middle] + right_sse[middle]
        if sse < best_sse - tie or (sse <= best_sse + tie and cut < best):
            best_sse, best = sse, cut
        spans.append((low, middle))
        spans.append((middle, high))
    return best_sse, best


@njit(cache=True, nogil=True)
def scan_subsets(
    grams: Floats, width: int, total: Floats, sizes: Indices, least: int, to_beat: float, tie: float
) -> tuple[float, int]:
    """Return the least SSE over all two-way partitions of the groups, and the left side as a bit mask, or -1."""
    floors = RANK_TOLERANCE * np.diag(total)
    left, work = np.empty_like(total), np.empty_like(total)
    best_sse, best = to_beat, -1
    for mask in range(1, 2 ** len(grams) - 1, 2):
        left.fill(0.0)
        size = 0
        for group in range(len(grams)):
            if mask >> group & 1:
                add_gram(left, grams[group], 1.0)
                size += sizes[group]
        if least <= size <= sizes.sum() - least:
            left_sse, right_sse = sides_sse(left, total, width, floors, work)
            if left_sse + right_sse < best_sse - tie:
                best_sse, best = left_sse + right_sse, mask
    return best_sse, best


@njit(cache=True, nogil=True)
def assign_bins(values: Floats, edges: Floats) -> Indices:
    """Return how many of the ascending `edges` lie below each value. Missing values get a last bin of their own."""
    padded = np.full(len(edges) + 3, np.inf)
    for index in range(len(edges)):
        padded[index] = edges[index]
    bins = np.zeros(len(values), dtype=np.int64)
    for start in range(0, len(values), _VALUES_IN_CACHE):
        some, into = values[start : start + _VALUES_IN_CACHE], bins[start:]
        # Counting is vectorised, and so beats a binary search, whose branches are mispredicted.
        for index in range(0, len(edges), 4):
            a, b, c, d = padded[index], padded[index + 1], padded[index + 2], padded[index + 3]
            for i in range(len(some)):
                into[i] += (a < some[i]) + (b < some[i]) + (c < some[i]) + (d < some[i])
        for i in range(len(some)):
            if np.isnan(some[i]):
                into[i] = len(edges) + 1
    return bins
