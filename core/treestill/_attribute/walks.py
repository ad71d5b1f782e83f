"""Measures what the proxy gets wrong about one row, by walking from background rows to it a feature at a time.

Each walk is paired with its reverse, which cancels every interaction of two features.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import orjson

from treestill._attribute.proxy.bins import Binned, bin_columns
from treestill._attribute.proxy.model import Proxy
from treestill._base.arrays import Columns, Floats, Indices, Mask, Row

_MOST_PAIRS = 4096
_CELLS_PER_QUERY = 50_000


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


class Start(NamedTuple):
    """A row to walk to. `binned` is its (columns, 1) bins, and `scores` the black box's."""

    row: Row
    binned: Binned
    scores: Floats
    calls: int


class _Route(NamedTuple):
    """Pairs of walks from `origins` in the background. A stop is one `pair` after its first `done` + 1 steps."""

    start: Start
    origins: Indices
    differs: Mask
    order: Indices
    rank: Indices
    pair: Indices
    done: Indices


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

    def walk(self, starts: Iterable[Start], score: Callable[[Columns], Floats]) -> Iterator[Walked]:
        """Take as many pairs for each row as its calls pay for. Several rows' stops go to the black box together."""
        waiting: list[_Route] = []
        for start in starts:
            waiting.append(self._route(start))
            if sum(len(route.pair) for route in waiting) * len(self._proxy.bins) >= _CELLS_PER_QUERY:
                yield from self._ask(waiting, score)
                waiting = []
        yield from self._ask(waiting, score)

    def _route(self, start: Start) -> _Route:
        # Chance comes from the row's own hash, so the answer is the same anywhere, under any NumPy.
        chance = hashlib.shake_128(orjson.dumps([start.row[column.name] for column in self._proxy.bins]))
        first = int.from_bytes(chance.digest(4))
        origins = (first + np.arange(min(start.calls, _MOST_PAIRS))) % len(self.background.scores)
        differs = self._differs(start.row, origins)
        steps = differs.sum(axis=1)
        pairs = np.searchsorted(np.cumsum(2 * np.maximum(steps - 1, 0)), start.calls, side="right")
        origins, differs, steps = origins[:pairs], differs[:pairs], steps[:pairs]
        lots = np.frombuffer(chance.digest(4 + 4 * differs.size), "<u4")[1:].reshape(differs.shape)
        order = np.argsort(np.where(differs, lots, np.int64(2**32)), axis=1, kind="stable")
        pair, done = np.nonzero(np.arange(1, differs.shape[1]) < steps[:, None])
        return _Route(start, origins, differs, order, np.argsort(order, axis=1), pair, done)

    def _ask(self, routes: Sequence[_Route], score: Callable[[Columns], Floats]) -> Iterator[Walked]:
        sizes, answers = [2 * len(route.pair) for route in routes], np.empty((0, len(self._proxy.unit)))
        if sum(sizes):
            # The reverse of a walk has, at each stop, exactly the other features.
            forward = [route.rank[route.pair] <= route.done[:, None] for route in routes]
            taken = np.concatenate([half for own in forward for half in (own, ~own)]).T
            origins = np.concatenate([np.tile(route.origins[route.pair], 2) for route in routes])
            own = len(self.background.scores) + np.repeat(np.arange(len(routes)), sizes)
            sources, stops = np.where(taken, own, origins), {}
            for (name, cells), group in zip(self.background.columns.items(), self._proxy.group_of, strict=True):
                given = np.array([route.start.row[name] for route in routes], dtype=cells.dtype)
                stops[name] = np.concatenate([cells, given])[sources[group]]
            answers = score(stops)
        return map(self._walked, routes, np.split(answers, np.cumsum(sizes)[:-1]))

    def _walked(self, route: _Route, answers: Floats) -> Walked:
        (_, binned, own, _), origins, differs, order, rank, pair, done = route
        leaves = self._proxy.leaves_of(binned)
        trees = self._in_units(self._proxy.sum_of_trees(leaves) - self._trees[origins])
        whole = own - self.background.scores[origins] - trees
        between = answers[: len(pair)] - answers[len(pair) :] - self._trees_between(leaves, origins, order, pair, done)

        # Half the gap between a walk and its reverse, at each stop. It rises by the mean of their two steps.
        gaps = np.repeat(whole[:, None] / 2, differs.shape[1] + 1, axis=1)
        gaps[:, 0], gaps[pair, done + 1] = -whole / 2, between / 2
        moves = np.take_along_axis(np.diff(gaps, axis=1), rank[:, :, None], axis=1)
        curves = self._in_units(self._proxy.curve_effects(binned) - self._curves[origins])
        residuals = (moves - curves) * differs[..., None]
        is_whole = np.isfinite(residuals).all(axis=(1, 2))
        return Walked(residuals[is_whole], len(answers), int((~is_whole).sum()))

    def _differs(self, row: Row, starts: Indices) -> Mask:
        """Return (walks, features). A feature that the row shares with the start takes no step."""
        differs = np.zeros((len(self._proxy.groups), len(starts)), dtype=bool)
        for (name, cells), group in zip(self.background.columns.items(), self._proxy.group_of, strict=True):
            is_blank = row[name] is None and cells.dtype != object
            differs[group] |= ~np.isnan(cells[starts]) if is_blank else cells[starts] != row[name]
        return differs.T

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
