"""Tells copies of a row from rows that are alike by chance, as they are in a table of few discrete values."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treestill._base.arrays import Columns, Indices, Mask, take

Keys = NDArray[np.uint64]

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FEW_VALUES, _FEW_DISTINCT_ROWS = 12, 150
_MOSTLY_REPEATS = 0.5
_SPARSE_GRID = 5
_COMMON_SHARE, _COMMON_TIMES_THE_MEAN = 0.01, 20
_STANDARD_ERRORS = 3
_LEAST_KEYS_TO_MATCH = 20


def row_keys(columns: Columns) -> Keys:
    """Hash each row, whatever the order of its columns."""
    keys = np.zeros(len(next(iter(columns.values()))), dtype=np.uint64)
    for name in sorted(columns):
        values = columns[name]
        if values.dtype.kind == "f":
            values = np.where(np.isnan(values), np.nan, values + 0.0)  # One NaN and one zero.
        keys = keys * _MIXER + pd.util.hash_array(values)
    return keys


@dataclass(frozen=True)
class Repeats:
    """The distinct rows of a table. `chance` is how often a new row from the same source would be one of them."""

    keys: Keys
    counts: Indices
    originals: Indices  # Per row, the row that it is a copy of: itself if it is the first, or alike only by chance.
    chance: float

    @classmethod
    def of(cls, columns: Columns) -> Self:
        keys, first, kind, counts = np.unique(
            row_keys(columns), return_index=True, return_inverse=True, return_counts=True
        )
        own = np.arange(len(kind))
        if len(keys) == len(kind):
            return cls(keys, counts, own, 0.0)
        # A row such as the all-zero one of idle accounts is a part of the population, and belongs on both sides.
        common: Mask = counts > max(_COMMON_SHARE * len(kind), _COMMON_TIMES_THE_MEAN * counts.mean())
        originals, distinct = np.where(common[kind], own, first[kind]), take(columns, first)
        values = {name: pd.unique(cells) for name, cells in distinct.items()}
        numbers = [found for found in values.values() if found.dtype.kind == "f"]
        if any(_is_a_fingerprint(found, len(keys)) for found in numbers):
            return cls(keys, counts, originals, float(common[kind].mean()))
        coverage = _coverage(columns, first)
        # Good and Turing's estimate, once any doubling of the whole table is undone.
        once = float((counts <= _times_copied(counts))[kind].mean())
        is_small = len(keys) < _FEW_DISTINCT_ROWS and all(
            len(found) <= max(_FEW_VALUES, len(keys) / 3) for found in numbers
        )
        return cls(keys, counts, own if is_small or coverage >= _MOSTLY_REPEATS else originals, max(coverage, 1 - once))

    @property
    def is_copy(self) -> Mask:
        return self.originals != np.arange(len(self.originals))

    def holds(self, columns: Columns) -> Mask:
        return np.isin(row_keys(columns), self.keys)

    def seen_in(self, columns: Columns) -> tuple[int, float]:
        """Return how many of these rows are the table's, and their share beyond chance; or 0 if chance explains it."""
        tested = row_keys(columns)
        keys, counts = np.unique(tested, return_counts=True)
        # Chance may bring the same rows again, but not each of them just as often.
        if len(keys) >= _LEAST_KEYS_TO_MATCH and np.array_equal(keys, self.keys) and (counts == self.counts).all():
            return len(tested), 1.0
        seen = np.isin(tested, self.keys)
        variance = self.chance * (1 - self.chance) * (1 / len(seen) + 2 / len(self.originals))
        excess = float(seen.mean()) - self.chance
        slack = _STANDARD_ERRORS * np.sqrt(max(variance, 0.0)) + 1e-9
        return (int(seen.sum()), excess) if excess > slack else (0, 0.0)


def _times_copied(counts: Indices) -> int:
    """Chance does not repeat most distinct rows equally often. Copying does, even if a few were added or lost since."""
    tally = np.bincount(counts)
    is_even = len(counts) >= _LEAST_KEYS_TO_MATCH and 2 * tally.max() > len(counts)
    return int(tally.argmax() if is_even else np.gcd.reduce(counts))


def _is_a_fingerprint(values: np.ndarray, distinct_rows: int) -> bool:
    """Whether a column has nearly a value per distinct row, out of many more that it could hold."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) <= max(_FEW_VALUES, distinct_rows / 2):
        return False
    return bool(ordered[-1] - ordered[0] > _SPARSE_GRID * len(ordered) * np.diff(ordered).min())


def _coverage(columns: Columns, distinct: Indices) -> float:
    """Return the chance that cells drawn from each column on its own make one of the `distinct` rows."""
    chances = np.ones(len(distinct))
    for values in _with_one_hot_sets_joined(columns):
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        chances *= np.bincount(codes)[codes[distinct]] / len(codes)
    return min(float(chances.sum()), 1.0)


def _with_one_hot_sets_joined(columns: Columns) -> Iterator[np.ndarray]:
    """Neighbouring flags of which no row has two are one variable, and are not drawn each on its own."""
    joined: Indices | None = None
    for place, values in enumerate(columns.values(), 1):
        on = values == 1
        if not (on | (values == 0)).all():
            yield values
        elif joined is not None and not joined[on].any():
            joined[on] = place
        else:
            if joined is not None:
                yield joined
            joined = on * place
    if joined is not None:
        yield joined
