"""The fitted proxy. It needs NumPy alone, and sums whole numbers, so a row's answer is the same in any batch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treestill._attribute.proxy.bins import BINS, Binned, ColumnBins
from treestill._base.arrays import Floats, Indices
from treestill._tables.groups import group_of_each
from treestill._tables.schema import FeatureGroup

Counts = NDArray[np.int32]

_CELLS_IN_CACHE = 2**18


@dataclass(frozen=True, kw_only=True)
class Proxy:
    """One curve per column, plus trees that ask the same question at every node of a level.

    So a row's leaf in a tree is one bit per level, and its Shapley values there depend on that leaf alone. They are
    looked up in `shares`, and no background row is needed. Tables count in `unit`s of each score.
    """

    bins: list[ColumnBins]
    groups: list[FeatureGroup]
    unit: Floats  # (scores,)
    mean: Floats  # (scores,): over the background
    curves: Counts  # (columns, BINS, scores), each less its mean over the background
    tests: Indices  # (3, levels, trees): a level's bit is set if the bin of this column is from this one to that one
    leaves: Counts  # (trees, leaves, scores), each tree less its mean over the background
    slots: Indices  # (2, slots): a group, in ascending order, and a tree that asks about it
    shares: Counts  # (slots, leaves, scores): that group's Shapley value in that tree

    @classmethod
    def empty(cls, bins: list[ColumnBins], groups: list[FeatureGroup], mean: Floats) -> Self:
        """Return one that gives every row the mean."""
        curves, trees = np.zeros((len(bins), BINS, len(mean)), np.int32), np.zeros((0, 2, len(mean)), np.int32)
        places = {"tests": np.zeros((3, 1, 0), np.int64), "slots": np.zeros((2, 0), np.int64)}
        return cls(
            bins=bins, groups=groups, unit=mean * 0, mean=mean, curves=curves, leaves=trees, shares=trees, **places
        )

    def predict(self, binned: Binned) -> Floats:
        """Return the (rows, scores) scores of (columns, rows) bins."""
        parts = [
            self._curves_at(part).sum(axis=1, dtype=np.int64) + self.sum_of_trees(self.leaves_of(part))
            for part in self._in_parts(binned)
        ]
        return self.mean + self.unit * np.concatenate(parts)

    def shapley(self, binned: Binned) -> Floats:
        """Return (rows, groups, scores). With `mean`, they add up to the scores."""
        parts, flat = [], self.shares.reshape(-1, len(self.unit))
        for part in self._in_parts(binned):
            effects = self.curve_effects(part)
            if len(flat):
                found = flat.take(self.leaves_of(part).take(self.slots[1], axis=1) + self._slot_starts, axis=0)
                groups, starts = self._slots_by_group
                effects[:, groups] += np.add.reduceat(found, starts, axis=1, dtype=np.int64)
            parts.append(effects)
        return self.unit * np.concatenate(parts)

    def curve_effects(self, binned: Binned) -> Indices:
        """Return (rows, groups, scores), in units."""
        order, starts = self._columns_by_group
        return np.add.reduceat(self._curves_at(binned)[:, order], starts, axis=1, dtype=np.int64)

    def leaves_of(self, binned: Binned) -> Binned:
        """Return (rows, trees)."""
        first, width, bit = self._ranges
        return np.bitwise_or.reduce((binned.T.take(self.tests[0], axis=1) - first <= width) * bit, axis=1)

    def sum_of_trees(self, leaves: Binned) -> Indices:
        """Return (rows, scores), in units."""
        found = self.leaves.reshape(-1, len(self.unit)).take(leaves + self._tree_starts, axis=0)
        return np.einsum("rts->rs", found, dtype=np.int64)

    @cached_property
    def group_of(self) -> Indices:
        return group_of_each(self.groups, [column.name for column in self.bins])

    @cached_property
    def group_bits(self) -> Binned:
        """(groups, trees): the bits of a leaf that each group decides."""
        bits = np.zeros((len(self.groups), len(self.leaves)), dtype=np.uint8)
        for level, columns in enumerate(self.tests[0]):
            bits[self.group_of[columns], np.arange(len(columns))] |= 1 << level
        return bits

    @property
    def nbytes(self) -> int:
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))

    def _in_parts(self, binned: Binned) -> list[Binned]:
        size = 1 + _CELLS_IN_CACHE // ((self.tests[0].size + len(self.bins)) * len(self.unit))
        return [binned[:, start : start + size] for start in range(0, max(binned.shape[1], 1), size)]

    def _curves_at(self, binned: Binned) -> Counts:
        return self.curves.reshape(-1, len(self.unit)).take(binned.T + BINS * np.arange(len(binned)), axis=0)

    @cached_property
    def _ranges(self) -> tuple[Binned, Binned, Binned]:
        first, last = self.tests[1:].astype(np.uint8)
        return first, last - first, (1 << np.arange(len(first))[:, None]).astype(np.uint8)

    @cached_property
    def _tree_starts(self) -> Indices:
        return self.leaves.shape[1] * np.arange(len(self.leaves))

    @cached_property
    def _slot_starts(self) -> Indices:
        return self.shares.shape[1] * np.arange(len(self.shares))

    @cached_property
    def _slots_by_group(self) -> tuple[Indices, Indices]:
        return np.unique(self.slots[0], return_index=True)

    @cached_property
    def _columns_by_group(self) -> tuple[Indices, Indices]:
        order = np.argsort(self.group_of, kind="stable")
        return order, np.unique(self.group_of[order], return_index=True)[1]
