"""Shapley values of a function of an ensemble's margins, such as a probability, from walks on its trees.

A walk goes from a background row to the row, a feature at a time. It is in any one node for one span of its stops, so a
tree is gone through once for 64 walks together: 32 background rows, each in one order and in its reverse.
"""

import hashlib
from typing import Any

import numpy as np
from numba import njit

from treestill._attribute.ensemble.model import LINKS, Ensemble, Placed
from treestill._attribute.ensemble.trees import MOST_DEPTH, Bins, Table, decide, inner, passes
from treestill._attribute.ensemble.vectors import LANES, cut_spans, lowest_bit, reached
from treestill._base.arrays import Columns, Floats, Indices, Mask, take

PAIRS_AT_ONCE, MOST_PAIRS = LANES // 2, 2048
_BLOCKS = MOST_PAIRS // PAIRS_AT_ONCE
_SCALES = ("output", "log_odds", "log")
_SUREST = 1e-7
# A feature's own walks count for its slope as much as those of all features, once this many have moved it.
_OWN_SLOPE_WALKS = 8


class Sampler:
    """Walks from a sample of the background rows. It is as personal as they are."""

    def __init__(self, ensemble: Ensemble, columns: Columns) -> None:
        self._ensemble, width = ensemble, ensemble.width
        rows = np.arange(MOST_PAIRS) % len(next(iter(columns.values())))
        margins = ensemble.margins(ensemble.place(take(columns, rows)))
        # Each block takes one row from each stretch of the margins, so that any block is much like the whole.
        stretches = np.sort(np.argsort(margins[:, -1], kind="stable").reshape(PAIRS_AT_ONCE, _BLOCKS), axis=1)
        order = stretches.T.ravel()
        placed = ensemble.place(take(columns, rows[order]))
        self._margins, self._linear = margins[order], placed.linear
        self._words = decide(ensemble.tests, ensemble.flags, placed.bins)
        # Chance comes from a hash, so the answer is the same anywhere, under any NumPy.
        lots = np.frombuffer(hashlib.shake_128(b"orders").digest(4 * MOST_PAIRS * width), "<u4")
        forward = np.argsort(lots.reshape(_BLOCKS, PAIRS_AT_ONCE, width), axis=2, kind="stable")
        self._orders = np.concatenate([forward, forward[..., ::-1]], axis=1).astype(np.uint16)
        self._cuts = np.ascontiguousarray(1 + np.argsort(self._orders, axis=2).transpose(0, 2, 1), dtype=np.uint16)

    @property
    def nbytes(self) -> int:
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))

    def effects(self, placed: Placed, exact: Floats, pairs: int) -> tuple[Floats, Floats]:
        """Return (rows, groups, scores) effects and their variances. The margins' `exact` effects are their control."""
        model = self._ensemble
        slopes = model.slopes_of(exact)
        sums = np.zeros((len(exact), model.width, slopes.shape[2], 6))
        tables = model.nodes, model.tests, model.flags, model.values, self._words, self._orders, self._cuts
        view = LINKS.index(model.link), _SCALES.index(model.scale.name)
        _walk(
            *tables,
            self._margins,
            self._linear,
            placed.bins,
            placed.linear,
            slopes,
            *view,
            pairs // PAIRS_AT_ONCE,
            sums,
        )

        step, control, squares, control_squares, products, moved = np.moveaxis(sums / pairs, 3, 0)
        spread, together = control_squares - control * control, products - step * control
        pooled = (together.sum(axis=1, keepdims=True) + 1e-300) / (spread.sum(axis=1, keepdims=True) + 1e-300)
        trust = moved / (moved + _OWN_SLOPE_WALKS / pairs) * (spread > 1e-9 * control_squares)
        slope = pooled + trust * (together / np.maximum(spread, 1e-300) - pooled)
        miss = exact @ slopes - control
        noise = np.maximum(squares - step * step - 2 * slope * together + slope * slope * spread, 0.0) / (pairs - 2)
        # What few walks met is known only through the control, whose slope there is a guess.
        return step + slope * miss, noise + np.square(pooled * miss) / (1 + moved * pairs / _OWN_SLOPE_WALKS) / 4


@inner
def _view(link: int, scale: int, margins: Floats, scores: Floats) -> None:
    """As `Ensemble.scores`."""
    if link == 1:
        scores[0] = 1 / (1 + np.exp(-margins[0]))
        return
    highest, total = margins[0] if link == 2 else 0.0, 0.0
    for at in range(len(margins) if link == 2 else 0):
        highest = max(highest, margins[at])
    for at in range(len(margins)):
        scores[at] = np.exp(margins[at] - highest) if link else margins[at]
        total += scores[at]
    for at in range(len(margins)):
        own = scores[at] / total if link == 2 else scores[at]
        odds = max(own, _SUREST) / max(1 - own, _SUREST)
        scores[at] = own if scale == 0 else np.log(odds if scale == 1 else max(own, 1e-300))


@inner
def _add_steps(
    nodes: Table, values: Floats, words: Any, cuts: Any, own: Any, spans: Any, pending: Indices, steps: Floats
) -> None:
    """Add to (lanes, stops, margins) what the trees gain at each stop. `own` is all ones where the row passes."""
    at, line, waiting, margins = 0, 0, 0, values.shape[1]
    while at < len(nodes):
        node, lanes = nodes[np.uint64(at)], reached(spans, line)
        if lanes and node.test >= 0:
            test, passed = np.uint64(node.test), int(2 * np.int64(node.depth) + 2) * 2 * LANES
            differs = np.uint64(words[test] ^ own[test]) * np.uint64(0x100000001)
            later = passed + 2 * LANES * (own[test] == 0)
            cut_spans(spans, line, later, 2 * passed + 2 * LANES - later, cuts, np.int64(node.group) * LANES, differs)
            pending[waiting] = passed + 2 * LANES
            at, line, waiting = at + 1, passed, waiting + 1
            continue
        for margin in range(margins if lanes else 0):
            value, left = values[np.uint64(at), margin], lanes
            while left and value:
                lane = np.uint64(lowest_bit(left))
                left &= left - np.uint64(1)
                steps[lane, spans[np.uint64(line) + lane], margin] += value
                steps[lane, spans[np.uint64(line + LANES) + lane], margin] -= value
        at, line, waiting = node.end, pending[waiting - 1] if waiting else 0, max(waiting - 1, 0)


@njit(cache=True, nogil=True, error_model="numpy")
def _walk(
    nodes: Table,
    tests: Table,
    flags: Mask,
    values: Floats,
    words: Any,
    orders: Any,
    cuts: Any,
    their_margins: Floats,
    their_linear: Floats,
    bins: Bins,
    linear: Floats,
    slopes: Floats,
    link: int,
    scale: int,
    blocks: int,
    sums: Floats,
) -> None:
    """Sum over pairs each feature's step in the score and in the control, their squares and product, and any move."""
    width, count, scores = sums.shape[1], values.shape[1], sums.shape[2]
    own, pending = np.empty(len(tests), np.uint32), np.empty(MOST_DEPTH + 1, np.int64)
    spans, steps = np.zeros((2 * MOST_DEPTH + 4) * 2 * LANES, np.uint16), np.zeros((LANES, width + 2, count))
    spans[LANES : 2 * LANES] = width + 1
    margins, before, after, pair = np.empty(count), np.empty(scores), np.empty(scores), np.zeros((width, scores, 2))
    for row in range(bins.shape[1]):
        chance = np.uint64(0)
        for column in range(len(bins)):
            chance = (chance + np.uint64(bins[column, row] + 1)) * np.uint64(0x9E3779B97F4A7C15)
        for index in range(len(tests)):
            own[index] = 0xFFFFFFFF * passes(tests[index], flags, bins[tests[index].column, row])
        for turn in range(blocks):
            block, shuffle = (np.int64(chance >> 58) + turn) % _BLOCKS, (np.int64(chance >> 52) + turn) % _BLOCKS
            steps[:] = 0.0
            _add_steps(nodes, values, words[block], cuts[shuffle], own, spans, pending, steps)
            for first in range(PAIRS_AT_ONCE):
                origin = block * PAIRS_AT_ONCE + first
                for lane in (first, first + PAIRS_AT_ONCE):
                    for margin in range(count):
                        margins[margin] = their_margins[origin, margin]
                    _view(link, scale, margins, before)
                    for stop in range(width):
                        group, moves = orders[shuffle, lane, stop], False
                        for margin in range(count):
                            step = steps[lane, stop + 1, margin]
                            if linear.shape[1]:
                                step += linear[row, group, margin] - their_linear[origin, group, margin]
                            if step:
                                moves = True
                                margins[margin] += step
                                for score in range(scores):
                                    pair[group, score, 1] += step * slopes[row, margin, score] / 2
                        if moves:
                            _view(link, scale, margins, after)
                            for score in range(scores):
                                pair[group, score, 0] += (after[score] - before[score]) / 2
                                before[score] = after[score]
                for group in range(width):
                    for score in range(scores):
                        step, control = pair[group, score, 0], pair[group, score, 1]
                        pair[group, score, 0] = pair[group, score, 1] = 0.0
                        for at, part in enumerate((step, control, step * step, control * control, step * control)):
                            sums[row, group, score, at] += part
                        sums[row, group, score, 5] += control != 0
