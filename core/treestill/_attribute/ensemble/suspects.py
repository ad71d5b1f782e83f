"""Searches an ensemble for every place where changing some columns alone lowers one of its trees or terms."""

from collections.abc import Collection, Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from treestill._attribute.ensemble.columns import OTHER_LEVEL
from treestill._attribute.ensemble.model import Ensemble
from treestill._base.arrays import Columns

_MOST_STEPS = 300_000
# For each column that is restricted, a bit for each bin that it may be in.
Region = dict[int, int]
Cells = dict[str, Any]


class Unfinished(Exception):
    """The search would take too long, so it proves nothing."""


class Suspects:
    """Yields pairs of rows that differ only in `names`, where a tree or a term gives the first more than the second.

    With a `sign`, the second has the greater number, and outputs are multiplied by it. A row holds just the cells that
    matter. Other trees may make up for the fall, but if there is no such pair, the model never falls.
    """

    def __init__(self, model: Ensemble, reference: Columns, names: Collection[str], sign: int) -> None:
        self._model, self._sign, self._steps = model, sign, 0
        self._own = [at for at, name in enumerate(model.grid.names) if name in names]
        self._cuts = np.split(model.grid.cuts, model.grid.ends[:-1])
        self._sizes = [2 + len(levels or cuts) for levels, cuts in zip(model.grid.levels, self._cuts, strict=True)]
        self._test, self._failed = model.nodes["test"].tolist(), model.nodes["failed"].tolist()
        self._reference, self._bins = reference, model.grid.bins(reference)
        self._passing = cache(self._find_passing)
        is_leaf, values = model.nodes["test"][:, None] < 0, model.values * (sign or 1)
        spans = np.column_stack([np.arange(len(values)), model.nodes["end"]]).ravel()
        self._high, self._low = (
            extreme.reduceat(np.pad(np.where(is_leaf, values, other), ((0, 1), (0, 0))), spans)[::2]
            for extreme, other in ((np.maximum, -np.inf), (np.minimum, np.inf))
        )

    def __iter__(self) -> Iterator[tuple[Cells, Cells]]:
        model = self._model
        for column in self._own if len(model.steps) else ():
            name, start, first = model.grid.names[column], model.step_starts[column], abs(self._sign)
            if (model.slopes[column] * self._sign < 0 if self._sign else model.slopes[column] != 0).any():
                yield {name: 0.0}, {name: 1.0}
            rises = np.diff(model.steps[start + first : start + self._sizes[column]], axis=0)
            for at in first + np.flatnonzero((rises * self._sign < 0 if self._sign else rises != 0).any(axis=1)):
                yield self._cells({column: 1 << int(at)}), self._cells({column: 2 << int(at)})
        tested = np.flatnonzero(np.isin(model.nodes["test"], np.flatnonzero(np.isin(model.tests["column"], self._own))))
        roots = np.flatnonzero(model.nodes["depth"] == 0)
        for node, root in zip(
            tested.tolist(), roots[np.searchsorted(roots, tested, "right") - 1].tolist(), strict=True
        ):
            region: Region = dict.fromkeys(self._own, -2 if self._sign else -1)  # A gap has no place in an order.
            while root != node:
                root, region = self._children(root, region)[node >= self._failed[root]]
            passed, failed = self._children(node, region)
            yield from self._between(*passed, *failed)
            yield from self._between(*failed, *passed)

    def _between(self, one: int, ones: Region, other: int, others: Region) -> Iterator[tuple[Cells, Cells]]:
        """Descend two subtrees together, for as long as the first could give more."""
        pending = [(one, ones, other, others)]
        while pending:
            one, ones, other, others = pending.pop()
            self._steps += 1
            if self._steps > _MOST_STEPS:
                raise Unfinished
            if not (self._high[one] > self._low[other]).any():
                continue
            shared = {at: ones.get(at, -1) & others.get(at, -1) for at in ones | others if at not in self._own}
            first, second = ones | shared, others | shared
            if self._sign:  # The second must be above the first's lowest bin.
                second[self._own[0]] &= -2 * (first[self._own[0]] & -first[self._own[0]])
            if not all(first.values()) or not all(second.values()):
                continue
            if self._test[one] < 0 and self._test[other] < 0:
                yield self._cells(first), self._cells(second)
            pairs = product(self._children(one, ones), self._children(other, others))
            pending += [(*left, *right) for left, right in pairs if (left[0], right[0]) != (one, other)]

    def _children(self, node: int, region: Region) -> list[tuple[int, Region]]:
        """A leaf is its own child."""
        if self._test[node] < 0:
            return [(node, region)]
        column, passing = self._passing(self._test[node])
        bins = region.get(column, -1) & ((1 << self._sizes[column]) - 1)
        return [(node + 1, region | {column: bins & passing}), (self._failed[node], region | {column: bins & ~passing})]

    def _find_passing(self, test: int) -> tuple[int, int]:
        column, flags, low, span, missing = self._model.tests[test].tolist()
        if flags < 0:
            return column, ((2 << span) - 1) << low | bool(missing)
        passed = np.packbits(self._model.flags[flags : flags + self._sizes[column]], bitorder="little")
        return column, int.from_bytes(passed.tobytes(), "little")

    def _cells(self, region: Region) -> Cells:
        """Return a value in each column's lowest bin: a real or a whole one if it can, and a gap only if it must."""
        cells: Cells = {}
        for column, bins in region.items():
            at = max((bins & ~1 & -(bins & ~1)).bit_length() - 1, 0)
            name, levels, cuts = self._model.grid.names[column], self._model.grid.levels[column], self._cuts[column]
            if levels is not None:
                known = bins & ~3
                cells[name] = [None, OTHER_LEVEL, *levels][(known & -known).bit_length() - 1 if known else at]
            elif len(rows := np.flatnonzero(self._bins[column] == at)):  # The model may take only certain numbers.
                cells[name] = self._reference[name][rows[0]]
            elif at and len(cuts):
                low, high = np.r_[cuts[0] - 1 - abs(cuts[0]) / 1e6, cuts, cuts[-1] + 1 + abs(cuts[-1]) / 1e6][
                    at - 1 : at + 1
                ]
                cells[name] = np.floor(high) if np.floor(high) > low else high
            else:
                cells[name] = 0.0 if at else np.nan
        return cells
