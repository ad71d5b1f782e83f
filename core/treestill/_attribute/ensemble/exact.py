"""Exact interventional Shapley values of a sum of trees, against a background of which only counts are kept.

A tree is a constant plus one term for each split: a row that reaches the split's failing child gains the difference
between the first leaves of the two children. A row's pattern there has a bit for each feature on the path that it
fails. A mixture of two rows gets the term only if no feature fails in both. If `a` features fail only in the
background row and `b` only in the row, each of the first gains (a - 1)! b! / (a + b)! of the term, and each of the
others loses a! (b - 1)! / (a + b)!.
"""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from treestill._attribute.ensemble.trees import MOST_DEPTH, MOST_SLOTS, Bins, Table, inner, passes
from treestill._attribute.ensemble.vectors import (
    PATTERNS_AT_ONCE,
    SLOTS_AT_ONCE,
    add_where,
    count_bits,
    disjoint,
    lowest_bit,
)
from treestill._base.arrays import Floats, Indices, Mask

Patterns = NDArray[np.uint32]

_SIZES = range(MOST_SLOTS + 1)
_GAINS = np.array([[1 / (a * math.comb(a + b, a)) if a else 0.0 for a in _SIZES] for b in _SIZES])
_ROWS_WORTH_VECTORS = 4
_DIRECT_SLOTS = 16  # Patterns of up to this many bits index a table themselves. Wider ones are hashed.


@inner
def _split(nodes: Table, at: int, tests: Table, flags: Mask, bins: Bins, patterns: Patterns) -> int:
    """Each depth has two lines of `patterns`, for a child that passes and one that fails. Return the latter's."""
    node = nodes[at]
    test, bit, below = tests[node.test], np.uint32(1 << node.slot), 2 * np.int64(node.depth) + 2
    here, column = below - 2 + (node.depth > 0 and nodes[at - 1].test < 0), np.int64(test.column)
    if test.flags >= 0 or bins.shape[1] < _ROWS_WORTH_VECTORS:
        for row in range(bins.shape[1]):
            failed = bit * np.uint32(not passes(test, flags, bins[column, row]))
            patterns[below, row], patterns[below + 1, row] = (
                patterns[here, row] | failed,
                patterns[here, row] | (failed ^ bit),
            )
    else:
        low, span, missing = test.low, test.span, test.missing != 0
        for row in range(bins.shape[1]):
            own, pattern = bins[column, row], patterns[here, row]
            failed = np.uint32(0) if (np.uint16(own - low) <= span) | ((own == 0) & missing) else bit
            patterns[below, row], patterns[below + 1, row] = pattern | failed, pattern | (failed ^ bit)
    return int(below + 1)


@njit(cache=True, nogil=True)
def count_patterns(
    nodes: Table, tests: Table, flags: Mask, bins: Bins, found: Patterns, counts: Patterns, starts: Indices
) -> bool:
    """Count the background's patterns at each split, from its start on. Give up as soon as they will not fit."""
    rows, deepest, total = bins.shape[1], 0, 0
    for node in nodes:
        deepest = max(deepest, node.depth)
    patterns, size = np.zeros((2 * deepest + 2, rows), np.uint32), 1 << _DIRECT_SLOTS
    while size < 2 * rows:
        size *= 2
    keys, tally, used = np.zeros(size, np.uint32), np.zeros(size, np.uint32), np.zeros(rows + 1, np.uint32)
    for at in range(len(nodes)):
        starts[at] = total
        if nodes[at].test < 0:
            continue
        own, distinct, width = patterns[_split(nodes, at, tests, flags, bins, patterns)], 0, nodes[at].width
        if 1 << width <= min(rows, 1 << _DIRECT_SLOTS):
            for pattern in own:
                tally[pattern] += 1
            for pattern in range(1 << width):
                keys[pattern], used[distinct] = pattern, pattern
                distinct += tally[pattern] > 0
        else:
            for pattern in own:
                cell = (
                    np.uint64(pattern)
                    if width <= _DIRECT_SLOTS
                    else np.uint64((pattern * 2654435761 >> 11) & (size - 1))
                )
                while tally[cell] and keys[cell] != pattern:
                    cell = np.uint64((np.int64(cell) + 1) & (size - 1))
                keys[cell], used[distinct] = pattern, cell
                distinct += tally[cell] == 0
                tally[cell] += 1
        if total + distinct + PATTERNS_AT_ONCE > len(found) * min(1.0, 0.1 + 1.5 * at / len(nodes)):
            return False
        for cell in used[:distinct]:
            found[total], counts[total], tally[cell] = keys[cell], tally[cell], 0
            total += 1
    starts[len(nodes)] = total
    return True


@inner
def _share_out(
    found: Patterns, counts: Patterns, start: int, end: int, width: int, own: Any, shares: Floats, at: int
) -> None:
    """Write from `at` on each slot's share of a term, for a row with this pattern, times the background's size."""
    failures, gained, always = count_bits(own), 0.0, 0.0
    for slot in range(MOST_SLOTS):
        shares[at + slot] = 0.0
    for block in range(start, end, PATTERNS_AT_ONCE):
        fitting = disjoint(found, block, own) & np.uint64((1 << min(end - block, PATTERNS_AT_ONCE)) - 1)
        while fitting:
            index = np.uint64(block + lowest_bit(fitting))
            fitting &= fitting - np.uint64(1)
            pattern, count = np.uint64(found[index]), counts[index]
            helped = count_bits(pattern)
            gain = count * _GAINS[np.uint64(failures), np.uint64(helped)]
            gained += gain * helped
            always += count * (helped == 0)
            add_where(shares, at, pattern, gain)
            if width > SLOTS_AT_ONCE:
                add_where(shares, at + SLOTS_AT_ONCE, pattern >> np.uint64(SLOTS_AT_ONCE), gain)
    if failures:  # The row does not get the term, so its failures take back all that the background has or gains.
        add_where(shares, at, np.uint64(own), -(gained + always) / failures)
        add_where(shares, at + SLOTS_AT_ONCE, np.uint64(own) >> np.uint64(SLOTS_AT_ONCE), -(gained + always) / failures)


@njit(cache=True, nogil=True)
def add_effects(
    nodes: Table,
    tests: Table,
    flags: Mask,
    terms: Floats,
    found: Patterns,
    counts: Patterns,
    starts: Indices,
    bins: Bins,
    effects: Floats,
) -> None:
    """Add to (groups, margins, rows) effects. Rows with the same pattern at a split share the work."""
    rows = bins.shape[1]
    patterns, path = np.zeros((2 * MOST_DEPTH + 2, rows), np.uint32), np.zeros(MOST_SLOTS, np.int64)
    shares, places, seen = np.empty(rows * MOST_SLOTS), np.empty(rows, np.uint32), np.empty(rows, np.uint32)
    size = 1 << _DIRECT_SLOTS if rows > 1 else 1
    known = np.zeros(size, np.uint16)
    for at in range(len(nodes)):
        node = nodes[at]
        if node.test < 0:
            continue
        path[node.slot], width, distinct = node.group, np.int64(node.width), 0
        line = _split(nodes, at, tests, flags, bins, patterns)
        for row in range(rows):
            own = patterns[line, row]
            cell = np.uint32(own & (size - 1))
            place = known[cell]  # It may be left from another split, or from a pattern that ends alike.
            if place >= distinct or seen[place] != own:
                place = np.uint16(distinct)
                known[cell], seen[distinct] = place, own
                distinct += 1
            places[row] = np.uint32(place) * MOST_SLOTS
        for each in range(distinct):
            _share_out(found, counts, starts[at], starts[at + 1], width, seen[each], shares, each * MOST_SLOTS)
        for margin in range(terms.shape[1]):
            term = terms[at, margin]
            if term != 0:
                for slot in range(width):
                    group = np.uint64(path[slot])
                    for row in range(rows):
                        effects[group, margin, row] += term * shares[places[row] + np.uint32(slot)]
