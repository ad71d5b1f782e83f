"""Measures what the proxy gets wrong about one row, by walking from background rows to it a feature at a time.

Each walk is paired with its reverse, which cancels every interaction of two features.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import orjson

from treestill._base.arrays import Columns, Floats, Indices, Mask, Row
from treestill._fit.proxy.bins import Binned, bin_columns
from treestill._fit.proxy.model import Proxy

_MOST_PAIRS = 4096


@dataclass(frozen=True)
class Background:
    """A shuffled sample of the background rows, with the black box's (rows, scores) scores. It is personal data."""

    columns: Columns
    scores: Floats


@dataclass(frozen=True)
class Walked:
    """`residuals` is (pairs, features, scores): what each step did to the black box, less what it did to the proxy."""

    residuals: Floats
    calls: int
    lost: int  # Pairs that met a row without a finite output.


class Walker:
    def __init__(self, proxy: Proxy, background: Background) -> None:
        self._proxy, self.background = proxy, background
        binned = bin_columns(proxy.bins, background.columns)
        self._leaves, self._curves = proxy.leaves_of(binned), proxy.curve_effects(binned)
        self._trees = proxy.sum_of_trees(self._leaves)

    @property
    def nbytes(self) -> int:
        cells = len(self.background.scores) * len(self.background.columns)
        return self._leaves.nbytes + self._curves.nbytes + 64 * cells  # A cell of text is an object.

    def walk(self, row: Row, binned: Binned, own: Floats, calls: int, score: Callable[[Columns], Floats]) -> Walked:
        """Take as many pairs as `calls` pays for. `binned` is the row's (columns, 1), and `own` its scores."""
        # Chance comes from the row's own hash, so the answer is the same anywhere, under any NumPy.
        chance = hashlib.shake_128(orjson.dumps([row[column.name] for column in self._proxy.bins]))
        first = int.from_bytes(chance.digest(4))
        starts = (first + np.arange(min(calls, _MOST_PAIRS))) % len(self.background.scores)
        differs = self._differs(row, starts)
        steps = differs.sum(axis=1)
        pairs = np.searchsorted(np.cumsum(2 * np.maximum(steps - 1, 0)), calls, side="right")
        starts, differs, steps = starts[:pairs], differs[:pairs], steps[:pairs]
        lots = np.frombuffer(chance.digest(4 + 4 * differs.size), "<u4")[1:].reshape(differs.shape)
        order = np.argsort(np.where(differs, lots, np.int64(2**32)), axis=1, kind="stable")
        rank = np.argsort(order, axis=1)

        # A stop is a walk after its first `done` steps. The reverse walk has then exactly the other features.
        pair, done = np.nonzero(np.arange(1, differs.shape[1]) < steps[:, None])
        taken = rank[pair] <= done[:, None]
        answers = self._ask(row, np.vstack([taken, ~taken]), np.tile(starts[pair], 2), score)
        leaves = self._proxy.leaves_of(binned)
        whole = (
            own
            - self.background.scores[starts]
            - self._in_units(self._proxy.sum_of_trees(leaves) - self._trees[starts])
        )
        between = answers[: len(pair)] - answers[len(pair) :] - self._trees_between(leaves, starts, order, pair, done)

        # Half the gap between a walk and its reverse, at each stop. It rises by the mean of their two steps.
        gaps = np.repeat(whole[:, None] / 2, differs.shape[1] + 1, axis=1)
        gaps[:, 0], gaps[pair, done + 1] = -whole / 2, between / 2
        moves = np.take_along_axis(np.diff(gaps, axis=1), rank[:, :, None], axis=1)
        residuals = (moves - self._in_units(self._proxy.curve_effects(binned) - self._curves[starts])) * differs[
            ..., None
        ]
        is_whole = np.isfinite(residuals).all(axis=(1, 2))
        return Walked(residuals[is_whole], len(answers), int((~is_whole).sum()))

    def _differs(self, row: Row, starts: Indices) -> Mask:
        """Return (walks, features). A feature that the row shares with the start takes no step."""
        differs = np.zeros((len(self._proxy.groups), len(starts)), dtype=bool)
        for (name, cells), group in zip(self.background.columns.items(), self._proxy.group_of, strict=True):
            is_blank = row[name] is None and cells.dtype != object
            differs[group] |= ~np.isnan(cells[starts]) if is_blank else cells[starts] != row[name]
        return differs.T

    def _ask(self, row: Row, taken: Mask, starts: Indices, score: Callable[[Columns], Floats]) -> Floats:
        if not len(starts):
            return np.empty((0, len(self._proxy.unit)))
        cells = zip(self.background.columns.items(), self._proxy.group_of, strict=True)
        return score(
            {
                name: np.where(taken[:, group], np.array(row[name], dtype=values.dtype), values[starts])
                for (name, values), group in cells
            }
        )

    def _trees_between(self, leaves: Binned, starts: Indices, order: Indices, pair: Indices, done: Indices) -> Floats:
        """Return the proxy's trees at each stop, less those at the reverse walk's. No row need be routed again."""
        others = self._leaves[starts]
        unlike = self._proxy.group_bits[order.T] & (others ^ leaves)
        for step in range(1, len(unlike)):
            unlike[step] |= unlike[step - 1]
        flipped = unlike[done, pair]
        return self._in_units(
            self._proxy.sum_of_trees(others[pair] ^ flipped) - self._proxy.sum_of_trees(leaves ^ flipped)
        )

    def _in_units(self, counts: Indices) -> Floats:
        return self._proxy.unit * counts
