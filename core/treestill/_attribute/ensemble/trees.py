"""An ensemble's trees as tables, and the compiled loops that lay them out and run them. Bins are (columns, rows)."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from treestill._base.arrays import Floats, Indices, Mask

Bins = NDArray[np.uint16]
Table = NDArray[Any]

# For the steps of a loop, which allocate nothing. To count references to their arrays would cost more than they do.
inner = njit(forceinline=True, _nrt=False, error_model="numpy")

MOST_DEPTH, MOST_SLOTS = 250, 32
# Bin 0 is for a missing value. A bin passes if it is from `low` to `low + span`, or else if `flags` says so.
TEST = np.dtype([("column", "<i4"), ("flags", "<i4"), ("low", "<u2"), ("span", "<u2"), ("missing", "<i4")])
# Nodes are in preorder: the next is the child that passes the `test`, which is -1 for a leaf. A subtree stops at `end`.
# The features on a path have a `slot` each, in the order met. `width` counts them, this node's included.
NODE = np.dtype(
    [(name, "<i4") for name in ("test", "failed", "end")]
    + [(name, "<u2") for name in ("group", "depth", "slot", "width")]
)


@inner
def passes(test: Any, flags: Mask, own: int) -> bool:
    if test.flags >= 0:
        return bool(flags[test.flags + own])
    return bool((np.uint16(own - test.low) <= test.span) | ((own == 0) & (test.missing != 0)))


@njit(cache=True, nogil=True)
def lay_out(roots: Indices, tests: Indices, children: Indices, groups: Indices, nodes: Table, sources: Indices) -> int:
    """Fill `nodes`, and the number that each had in the graph. Return how many there are, or -1 if they do not fit."""
    count, path = 0, np.zeros(MOST_SLOTS + 1, np.int64)
    above, pending = np.zeros(MOST_DEPTH + 1, np.int64), np.zeros((MOST_DEPTH + 2, 2), np.int64)
    for root in roots:
        pending[0, 0], pending[0, 1], waiting, last_depth = root, 0, 1, -1
        while waiting:
            waiting -= 1
            source, depth = pending[waiting, 0], pending[waiting, 1]
            if count == len(nodes) or depth == MOST_DEPTH:
                return -1
            if depth <= last_depth:
                nodes[above[depth - 1]].failed = count
            node, width = nodes[count], nodes[above[depth - 1]].width if depth else 0
            node.test, node.depth, node.end = tests[source], depth, count + 1
            sources[count], above[depth], last_depth = source, count, depth
            count += 1
            if node.test < 0:
                continue
            slot, path[width] = 0, groups[node.test]
            while path[slot] != path[width]:
                slot += 1
            if slot == MOST_SLOTS:
                return -1
            node.group, node.slot, node.width = path[slot], slot, max(width, slot + 1)
            for side in (1, 0):
                pending[waiting, 0], pending[waiting, 1] = children[source, side], depth + 1
                waiting += 1
    for at in range(count - 1, -1, -1):
        if nodes[at].test >= 0:
            nodes[at].end = nodes[nodes[at].failed].end
    return count


@njit(cache=True, nogil=True)
def add_leaves(nodes: Table, tests: Table, flags: Mask, values: Floats, bins: Bins, margins: Floats) -> None:
    """Add each row's leaves to its (rows, margins) margins. All rows take a step together, which hides the waits."""
    count = bins.shape[1]
    at, moving, root = np.empty(count, np.int32), np.empty(count, np.int32), 0
    while root < len(nodes):
        left = count if nodes[root].test >= 0 else 0
        for row in range(count):
            at[row], moving[row] = root, row
        while left:
            still = 0
            for index in range(left):
                mover = np.uint32(moving[index])
                here = np.uint32(at[mover])
                test = tests[np.uint32(nodes[here].test)]
                failed = nodes[here].failed
                passed = passes(test, flags, bins[np.uint32(test.column), mover])
                at[mover], moving[still] = failed + passed * (np.int32(here) + 1 - failed), mover
                still += nodes[np.uint32(at[mover])].test >= 0
            left = still
        for row in range(count):
            for margin in range(values.shape[1]):
                margins[row, margin] += values[at[row], margin]
        root = nodes[root].end


@njit(cache=True, nogil=True)
def decide(tests: Table, flags: Mask, bins: Bins) -> NDArray[np.uint32]:
    """Return (blocks, tests) words, with a bit for each of a block's 32 rows that passes."""
    words = np.zeros((bins.shape[1] // 32, len(tests)), np.uint32)
    for index in range(len(tests)):
        test = tests[index]
        for row in range(bins.shape[1]):
            words[row >> 5, index] |= passes(test, flags, bins[test.column, row]) << (row & 31)
    return words
