"""The bins of one feature or output."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from treestill._base.arrays import Floats, Indices, Mask
from treestill._tree.document import Feature
from treestill._tree.encoding import factorize

MISSING, UNSEEN = "(missing)", "(unseen)"
_MOST_BINS, _LEAST_ROWS_PER_BIN = 10, 10
# Two readings of one number, such as a float32 and its decimal, differ by less.
_SAME_NUMBER = 1e-6


@dataclass(frozen=True)
class NumberAxis:
    """Bins between `edges`, and a last one for missing values. A number beyond `ends` is unseen as well."""

    edges: list[float]
    ends: list[float] | None

    @classmethod
    def of(cls, values: Floats, ends: list[float] | None = None) -> Self:
        """Cut at the deciles, but always between two values: so ties stay together, and no edge is a cell."""
        distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        if len(distinct) < 2:
            return cls([edge for value in distinct.tolist() for edge in _around(value, value)], ends)
        bins = int(np.clip(counts.sum() // _LEAST_ROWS_PER_BIN, 2, _MOST_BINS))
        below = np.cumsum(counts)[:-1] / counts.sum()
        gaps = np.unique([np.abs(below - step / bins).argmin() for step in range(1, bins)])
        # Where a few values, such as 0, take most of the deciles, the others get quartiles of their own.
        others = np.cumsum(np.where(counts * bins < counts.sum(), counts, 0))
        if _LEAST_ROWS_PER_BIN * 4 <= others[-1] < counts.sum() * 4 / bins:
            gaps = np.union1d(gaps, [np.abs(others[:-1] - others[-1] * step / 4).argmin() for step in range(1, 4)])
        return cls((distinct[gaps] / 2 + distinct[gaps + 1] / 2).tolist(), ends)

    @property
    def names(self) -> list[str]:
        if not self.edges:
            return ["any number", MISSING]
        digits = next((d for d in range(4, 17) if len({f"{e:.{d}g}" for e in self.edges}) == len(self.edges)), 17)
        edges = [f"{float(f'{edge:.{digits}g}'):z,.{max(digits, 12)}g}" for edge in self.edges]
        return [
            f"up to {edges[0]}",
            *(f"{low} to {high}" for low, high in pairwise(edges)),
            f"over {edges[-1]}",
            MISSING,
        ]

    def place(self, values: Any, fitted: Mask | None = None) -> tuple[Indices, Mask]:
        """Return each value's bin, and whether it is unseen. See `LevelAxis.place` for `fitted`."""
        numbers = np.asarray(values, np.float64)
        missing = np.isnan(numbers)
        bins = np.where(missing, len(self.edges) + 1, np.searchsorted(self.edges, numbers))
        if self.ends is None:
            return bins, ~missing
        low, high = _around(*self.ends)
        unseen = (numbers < low) | (numbers > high)
        for end in self.ends if fitted is not None else ():
            holders = (numbers == end) & fitted
            unseen |= holders & (holders.sum() == 1)
        return bins, unseen


@dataclass(frozen=True)
class LevelAxis:
    """A bin for each level, one for all other values, and one for missing values.

    Free text and identifiers have no `levels`: all that is counted of them is whether they are there.
    """

    levels: list[str] | None

    @property
    def names(self) -> list[str]:
        return ["any text", MISSING] if self.levels is None else [*self.levels, UNSEEN, MISSING]

    def place(self, values: Any, fitted: Mask | None = None) -> tuple[Indices, Mask]:
        """`fitted` marks the reference rows from which the levels were taken.

        None of those can be unseen, while some new rows always are. So each is judged by the other fitted rows alone.
        """
        position = {level: index for index, level in enumerate(self.levels or ())}
        other = len(position)
        codes, found = factorize(values)
        bins = np.array([*(position.get(str(level), other) for level in found), other + 1])[codes]
        if fitted is not None:
            is_lone = np.bincount(bins[fitted], minlength=other + 2)[bins] == 1
            bins = np.where(fitted & is_lone & (bins < other), other, bins)
        return bins, (bins == other) & (self.levels is not None)


Axis = NumberAxis | LevelAxis


def axis_of(feature: Feature, values: Any, *, may_name_people: bool) -> Axis:
    if feature.get("opaque") or may_name_people:
        return LevelAxis(None)
    if feature["kind"] == "categorical":
        return LevelAxis(feature["levels"])
    return NumberAxis.of(np.asarray(values, np.float64), feature.get("range"))


def _around(low: float, high: float) -> list[float]:
    return [low - _SAME_NUMBER * (abs(low) or 1), high + _SAME_NUMBER * (abs(high) or 1)]
