"""Restates the tests of a model's trees in terms of the table's own columns, by running the encoder that feeds them.

Each threshold is traced back to the very float64 at which the runtime's answer changes, whatever rounding, imputing
and scaling lie between.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from treestill._attribute.ensemble.model import Grid
from treestill._base.arrays import Columns, Floats, Indices, Mask
from treestill._blackbox.heads import Heads, Unreadable
from treestill._tables.column import Column

OTHER_LEVEL = "a level that no encoder knows"

_QUANTILES, _MOST_STEPS, _MOST_BINS = 64, 256, 65_000
_LARGEST = float(np.finfo(np.float32).max)
_MOST_CELLS = 30_000_000  # In any one run of the encoder.
_SIGN = np.int64(2**63 - 1)


class Encoder:
    """Runs the encoder on many values of every column at once, and keeps the encoded columns that the heads read."""

    def __init__(self, heads: Heads, read: Indices, columns: Sequence[Column], reference: Columns) -> None:
        """`read` are (tap, column) pairs. The first `reference` row is one that the model takes."""
        self._heads, self._read, self.columns = heads, read, columns
        self._usual = [reference[column.name][0] for column in columns]
        self.probes = [_probes(column, reference[column.name], heads) for column in columns]
        self.values = self.run(self.probes)
        self.owners = self._find_owners()

    def run(self, cells: Sequence[Any]) -> Floats:
        """Return (rows, encoded columns). A column with fewer cells than another goes on with its usual one."""
        table, count = {}, max(map(len, cells))
        if count * max(len(self._read), len(cells)) > _MOST_CELLS:
            raise Unreadable("Its encoded columns have too many thresholds and levels.")
        for column, own, usual in zip(self.columns, cells, self._usual, strict=True):
            table[column.name] = np.full(count, usual, object if column.type == "text" else np.float64)
            table[column.name][: len(own)] = own
        taps, encoded = self._heads.encode(table), np.empty((count, len(self._read)))
        for tap, values in enumerate(taps):
            own = self._read[:, 0] == tap
            encoded[:, own] = values[:, self._read[own, 1]]
        return encoded

    def grid(self, thresholds: Sequence[Floats]) -> tuple[Grid, Floats]:
        """Cut each column where an encoded one crosses its ascending `thresholds`. Return each bin's encoding too."""
        cuts, levels, cells = self._cuts(thresholds), [], []
        for at, (column, probes) in enumerate(zip(self.columns, self.probes, strict=True)):
            missing = None if column.type == "text" else np.nan
            if column.type == "text":
                own = self.values[: len(probes), self.owners == at]
                is_known = ~np.asarray(_are_same(own, own[0]).all(axis=1)) | (not column.accepts_unknown)
                levels.append(probes[is_known].tolist())
                present = [probes[0], *levels[-1]]
            elif not column.accepts_unknown:
                levels.append(None)
                cuts[at], present = np.nextafter(probes[1:], -np.inf), probes.tolist()
            else:
                levels.append(None)
                present = (
                    [*cuts[at], min(np.nextafter(cuts[at][-1], np.inf), probes[-1])] if len(cuts[at]) else probes[:1]
                )
            cells.append([missing if column.accepts_missing else present[0], *present])
        if max(map(len, cells)) > _MOST_BINS:
            raise Unreadable(f"It cuts one column in over {_MOST_BINS:,} places.")
        self.cells = cells
        ends = np.cumsum([len(own) for own in cuts])
        names = [column.name for column in self.columns]
        return Grid(names=names, levels=levels, cuts=np.concatenate(cuts), ends=ends), self.run(cells)

    def line(self, encoded: int) -> tuple[float, float] | None:
        """Return the slope and the intercept of an encoded column that follows its number, or None if it has steps."""
        owner = self.owners[encoded]
        probes, values = self.probes[owner], self.values[: len(self.probes[owner]), encoded]
        if probes.dtype == object or not self.columns[owner].accepts_unknown or self.columns[owner].type == "boolean":
            return None
        usable = np.isfinite(values) & (np.abs(probes) < _LARGEST / 2)
        x, y = probes[usable], values[usable]
        if len(x) > 1 and y[0] != y[-1]:
            slope, near = (y[-1] - y[0]) / (x[-1] - x[0]), np.abs(y).argmin()
            if np.allclose(y, y[near] + slope * (x - x[near]), rtol=1e-5, atol=1e-5 * abs(slope * x[near]) + 1e-9):
                return slope, y[near] - slope * x[near]
        if len(np.unique(values)) > min(_MOST_STEPS, len(values) // 2 + 1):
            raise Unreadable("Its coefficients weigh a curve of a column, and not the column itself.")
        return None

    def _find_owners(self) -> Indices:
        """Hold half the columns still, for each bit of their positions, and see which encoded columns keep moving."""
        usual, numbers = self.run([[cell] for cell in self._usual])[0], np.arange(len(self._read))
        moves = ~_are_same(self.values, usual)
        rows, row_of = np.unique(moves.argmax(axis=0), return_inverse=True)
        chosen = [
            np.append(own, cell)[np.minimum(rows, len(own))] for own, cell in zip(self.probes, self._usual, strict=True)
        ]
        owners = np.zeros(len(self._read), dtype=np.int64)
        for bit in range(max(len(chosen) - 1, 1).bit_length()):
            halves = ([own[: len(own) * (at >> bit & 1 == side)] for at, own in enumerate(chosen)] for side in (0, 1))
            clear, set_ = (
                ~_are_same(self.run(half)[row_of, numbers], usual) if any(map(len, half)) else False for half in halves
            )
            if ((clear == set_) & moves.any(axis=0)).any():
                raise Unreadable("One of its encoded columns is made from several of the table's.")
            owners |= np.int64(1 << bit) * set_
        return owners

    def _cuts(self, thresholds: Sequence[Floats]) -> list[Floats]:
        """Halve, for all columns together, every gap between probes in which a threshold is crossed."""
        found = [*self._crossings(thresholds)] or [(np.empty(0, np.int64), *np.empty((4, 0)))]
        encoded, threshold, low, high, starts_under = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(self.owners[encoded], kind="stable")
        encoded, threshold, starts_under = encoded[order], threshold[order], starts_under[order] != 0
        low, high = _as_integers(low[order]), _as_integers(high[order])
        ends = np.cumsum(np.bincount(self.owners[encoded], minlength=len(self.columns)))
        rows = np.arange(len(encoded)) - np.append(0, ends)[self.owners[encoded]]
        while (low + 1 < high).any():
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            values = self.run(np.split(_as_floats(middle), ends[:-1]))[rows, encoded]
            is_before = (values <= threshold) == starts_under
            low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
        return [np.unique(own) for own in np.split(_as_floats(low), ends[:-1])]

    def _crossings(self, thresholds: Sequence[Floats]) -> Iterator[tuple[Any, ...]]:
        for encoded, (own, owner) in enumerate(zip(thresholds, self.owners, strict=True)):
            probes = self.probes[owner]
            if probes.dtype != object and self.columns[owner].accepts_unknown:
                under = np.searchsorted(own, self.values[: len(probes), encoded])  # NaN is above them all.
                counts = np.abs(np.diff(under))
                gap = np.repeat(np.arange(len(counts)), counts)
                crossed = (
                    np.minimum(under[gap], under[gap + 1]) + np.arange(len(gap)) - (np.cumsum(counts) - counts)[gap]
                )
                yield np.full(len(gap), encoded), own[crossed], probes[gap], probes[gap + 1], under[gap] <= crossed


def _probes(column: Column, cells: Any, heads: Heads) -> Any:
    """Return values in which every step of the encoder shows. Numbers ascend, and texts start with an unknown one."""
    if column.type == "text":
        known = [level for level in column.known_levels or heads.words if level and level != column.missing_text]
        others = [OTHER_LEVEL, *heads.words, column.missing_text] if column.accepts_unknown else []
        return np.array([*dict.fromkeys([*others, *known])], dtype=object)
    if column.type == "boolean":
        return np.array([0.0, 1.0])
    if not column.accepts_unknown:
        return np.unique(np.array(column.known_levels, dtype=np.float64))
    low, high = column.range or (-_LARGEST, _LARGEST)
    present = np.sort(cells[~np.isnan(cells)])
    quantiles = present[np.linspace(0, len(present) - 1, _QUANTILES).astype(np.intp)] if len(present) else present
    far = np.outer([-1.0, 1.0], [0, 1, 1e3, 1e6, 1e12, 1e18, _LARGEST]).ravel()
    probes = np.concatenate([quantiles, heads.numbers[np.isfinite(heads.numbers)], far])
    if column.type == "integer":
        probes, low, high = np.trunc(probes), max(low, -(2.0**53)), min(high, 2.0**53)
    return np.unique(probes.clip(max(low, -_LARGEST), min(high, _LARGEST)) + 0.0)


def _are_same(one: Floats, other: Floats) -> Mask:
    return np.asarray((one == other) | (np.isnan(one) & np.isnan(other)))


def _as_integers(numbers: Floats) -> Indices:
    """Return integers in the same order, with neighbours for neighbouring floats."""
    bits = np.ascontiguousarray(numbers, np.float64).view(np.int64)
    return np.asarray(bits ^ ((bits >> 63) & _SIGN))


def _as_floats(integers: Indices) -> Floats:
    return np.asarray(integers ^ ((integers >> 63) & _SIGN)).view(np.float64)
