"""Puts each cell in one of its column's bins, which are all that the proxy sees."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treestill._base.arrays import Columns, Floats, Indices
from treestill._tree.document import Feature
from treestill._tree.encoding import Encoded, factorize, level_of

Binned = NDArray[np.uint8]

BINS = 256
MISSING = 0
_QUANTILES, _EVEN_STEPS = 200, 54
_MOST_DECIMALS = 6
_MOST_NOVEL = 1e6
# The proxy meets too few hybrids to learn a gap, or a level, that a smaller share of the rows than this has.
_SCARCE_GAPS, _SCARCE_LEVELS, _SCARCE_NOVELTY = 0.005, 0.001, 0.7
_ROWS_WORTH_ARRAYS = 32


@dataclass(frozen=True)
class ColumnBins:
    """Bin 0 is for missing values. A number is in the first bin whose edge it does not pass.

    Levels have a bin each, and the one after theirs is for any other. An opaque column lists no level.
    """

    name: str
    edges: list[float] | None = None
    levels: list[str] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)  # For each bin after 0, a cell of it as the black box takes it.
    low: float = 0.0
    decimals: int = 0
    has_missing: bool = False
    scarce: Sequence[int] = ()  # Bins.

    @classmethod
    def of(cls, feature: Feature, cells: Any, outputs: Floats, fitted: Indices) -> Self:
        """Levels are put in the order of their mean `outputs`, so that a run of bins is a set of like levels.

        Each bin of a number holds one of the `fitted` rows, since the proxy would know nothing of an empty one.
        """
        name = feature["name"]
        if feature["kind"] == "numeric":
            present = np.sort(cells[~np.isnan(cells)])
            present, has_missing = (present if len(present) else np.zeros(1)), len(present) < len(cells)
            known = np.sort(cells[fitted][~np.isnan(cells[fitted])])
            edges = [*_edges(known)[:-1].tolist(), float(present[-1])]
            scarce = [MISSING] * bool(np.isnan(cells).mean() < _SCARCE_GAPS)
            return cls(name, edges, [], edges, float(present[0]), _decimals(present), has_missing, scarce)
        codes, levels = factorize(cells)
        has_missing = bool((codes < 0).any())
        if feature.get("opaque"):
            return cls(name, has_missing=has_missing)
        found, first, counts = np.unique(codes + 1, return_index=True, return_counts=True)
        means = np.bincount(codes + 1, outputs)[found] / counts
        frequent = [index for index in np.argsort(-counts, kind="stable") if found[index]][: BINS - 2]
        order = sorted(frequent, key=means.__getitem__)
        kept = [str(levels[found[index] - 1]) for index in order]
        scarce = [MISSING] * bool((codes < 0).mean() < _SCARCE_GAPS)
        scarce += (1 + np.flatnonzero(counts[order] < _SCARCE_LEVELS * len(cells))).tolist()
        return cls(name, None, kept, cells[first[order]].tolist(), has_missing=has_missing, scarce=scarce)

    @property
    def count(self) -> int:
        return 2 + len(self.levels) if self.edges is None else 1 + len(self.edges)

    def bin_of(self, value: Any) -> int:
        if value is None or value != value:
            return MISSING
        if self.edges is None:
            return self._bins.get(level_of(value), 1 + len(self.levels))
        return 1 + min(bisect_left(self.edges, value), len(self.edges) - 1)

    def bins_of(self, cells: Any) -> Binned:
        if self.edges is None:
            codes, levels = factorize(cells)
            return np.array([*map(self.bin_of, levels), MISSING], dtype=np.uint8)[codes]
        return np.where(np.isnan(cells), MISSING, 1 + np.searchsorted(self.edges[:-1], cells)).astype(np.uint8)

    def novelty_of(self, value: Any) -> float:
        """Return 0 for a familiar value, 1 for a new kind, and for a number by how many half-ranges it is outside."""
        if value is None or self.edges is None:
            is_new = not self.has_missing if value is None else self.levels and level_of(value) not in self._bins
            return 1.0 if is_new else _SCARCE_NOVELTY * (self.bin_of(value) in self.scarce)
        low, high = self.low, self.edges[-1]
        if low <= value <= high:
            return 0.0
        return float(min(2 * max(low - value, value - high) / (high - low), _MOST_NOVEL)) if high > low else 1.0

    @cached_property
    def _bins(self) -> dict[str | None, int]:
        return {level: index for index, level in enumerate(self.levels, 1)}


def bin_columns(bins: Sequence[ColumnBins], columns: Columns) -> Binned:
    """Return (columns, rows)."""
    return np.array([column.bins_of(columns[column.name]) for column in bins])


def place_rows(bins: Sequence[ColumnBins], rows: Encoded) -> tuple[Binned, Floats]:
    """Return the (columns, rows) bins, and each cell's novelty."""
    count = len(rows.matrix)
    binned, novelty = np.empty((len(bins), count), dtype=np.uint8), np.zeros((len(bins), count))
    if count < _ROWS_WORTH_ARRAYS:
        by_column = [*zip(bins, rows.cells.T.tolist(), strict=True)]
        binned[:] = [[*map(column.bin_of, cells)] for column, cells in by_column]
        novelty[:] = [[*map(column.novelty_of, cells)] for column, cells in by_column]
        return binned, novelty
    for at, (column, numbers, cells) in enumerate(zip(bins, rows.matrix.T, rows.cells.T, strict=True)):
        if column.edges is None:
            found = {cell: (column.bin_of(cell), column.novelty_of(cell)) for cell in set(cells)}
            binned[at], novelty[at] = zip(*map(found.__getitem__, cells), strict=True)
            continue
        binned[at] = column.bins_of(numbers)
        for index in np.flatnonzero(~((numbers >= column.low) & (numbers <= column.edges[-1]))).tolist():
            novelty[at, index] = column.novelty_of(cells[index])
    return binned, novelty


def _edges(ordered: Floats) -> Floats:
    """Quantiles follow the rows, and even steps follow a long tail. Each edge is a value that the column holds."""
    distinct = np.unique(ordered)
    if len(distinct) < BINS:
        return distinct
    quantiles = ordered[np.linspace(0, len(ordered) - 1, _QUANTILES).astype(np.intp)]
    even = ordered[np.searchsorted(ordered, np.linspace(ordered[0], ordered[-1], _EVEN_STEPS)[:-1])]
    return np.union1d(quantiles, even)


def _decimals(values: Floats) -> int:
    """Return how many the column is written with, allowing for the tail that a float32 grows."""
    some = values[:: 1 + len(values) // 5000]
    if (values % 1 == 0).all():
        return 0
    fits = (places for places in range(1, _MOST_DECIMALS) if np.allclose(some.round(places), some, rtol=2e-7, atol=0))
    return next(fits, _MOST_DECIMALS - min(int(np.log10(np.abs(some).max() or 1.0)), 0))
