"""A few pairwise interactions, fitted to what an additive model leaves unexplained."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from treestill._assess.rows import Rows
from treestill._base.arrays import Floats, Indices
from treestill._tree.encoding import encode
from treestill._tree.frozen import FrozenTree
from treestill._tree.links import apply_link

_PAIRS = 4
_KNOTS = 6
_LEVELS = 7
_ROWS_PER_CELL = 25
_RIDGE = 0.5
_ROWS_AT_A_TIME = 10_000


@dataclass(frozen=True)
class _Axis:
    """One feature's side of a grid: knots to interpolate between, or its commonest levels and a cell for the rest."""

    column: int
    points: Floats
    is_numeric: bool

    @classmethod
    def of(cls, matrix: Floats, column: int, is_numeric: bool, size: int) -> Self:
        values = matrix[:, column][~np.isnan(matrix[:, column])]
        if is_numeric and len(values):
            return cls(column, np.unique(np.quantile(values, np.linspace(0, 1, min(size, _KNOTS)))), True)
        levels, counts = np.unique(values, return_counts=True)
        return cls(column, levels[np.argsort(-counts, kind="stable")[: min(size, _LEVELS)]], False)

    def weights(self, matrix: Floats) -> Floats:
        """Return each row's (points + 1) weights. The last is for missing values and other levels."""
        values = matrix[:, self.column]
        if self.is_numeric:
            hats = np.column_stack([np.interp(values, self.points, unit) for unit in np.eye(len(self.points))])
            hats[np.isnan(values)] = 0.0
            return np.column_stack([hats, np.isnan(values)])
        matches = values[:, None] == self.points
        return np.column_stack([matches, ~matches.any(axis=1)]).astype(np.float64)


class Interactions:
    """An additive model plus one interpolated grid for each of the pairs of features that help most."""

    def __init__(self, additive: FrozenTree, rows: Rows, candidates: Sequence[str]) -> None:
        self._additive = additive
        features = additive.features
        matrix = encode(features, rows.columns)
        size = max(int(np.sqrt(len(rows) / _ROWS_PER_CELL)), 2)
        columns = sorted(additive.feature_names.index(name) for name in candidates)
        axes = [_Axis.of(matrix, column, "levels" not in features[column], size) for column in columns]
        start = additive.predict(rows.columns)
        residuals = rows.outputs - start
        self._pairs = _best_pairs(axes, matrix, residuals / self._units(rows.outputs))
        self.names = [(features[one.column]["name"], features[other.column]["name"]) for one, other in self._pairs]
        basis = self._basis(matrix, start)
        self.terms = int(basis.any(axis=0).sum())
        self._coef = np.linalg.solve(basis.T @ basis + _RIDGE * np.eye(basis.shape[1]), basis.T @ residuals)

    def predict(self, rows: Rows) -> Floats:
        matrix, outputs = encode(self._additive.features, rows.columns), self._additive.predict(rows.columns)
        for start in range(0, len(rows), _ROWS_AT_A_TIME):
            part = slice(start, start + _ROWS_AT_A_TIME)
            outputs[part] += self._basis(matrix[part], outputs[part]) @ self._coef
        return outputs if self._additive.classes is None else apply_link("probability", outputs)

    def _units(self, outputs: Floats) -> Floats | float:
        spread = outputs.std(axis=0)
        return np.where(spread > 0, spread, 1.0) if self._additive.classes is None else 1.0

    def _basis(self, matrix: Floats, start: Floats) -> Floats:
        grids = [one.weights(matrix)[:, :, None] * other.weights(matrix)[:, None, :] for one, other in self._pairs]
        basis = np.hstack([np.empty((len(matrix), 0)), *(grid.reshape(len(matrix), -1) for grid in grids)])
        if self._additive.classes is not None:
            # As on the log-odds scale, a probability near 0 or 1 has less room to move.
            basis *= 0.1 + 2 * (start * (1 - start)).sum(axis=1, keepdims=True)
        return basis


def _best_pairs(axes: list[_Axis], matrix: Floats, residuals: Floats) -> list[tuple[_Axis, _Axis]]:
    """Pick pairs greedily, by what the means of their cells explain beyond chance."""
    cells = [axis.weights(matrix).argmax(axis=1) for axis in axes]
    remaining = list(combinations(range(len(axes)), 2))

    def cells_of(pair: tuple[int, int]) -> Indices:
        return cells[pair[0]] * (_LEVELS + 1) + cells[pair[1]]

    def cell_means(pair: tuple[int, int]) -> tuple[Floats, Indices]:
        cell = cells_of(pair)
        counts = np.bincount(cell)
        return np.column_stack([np.bincount(cell, column) for column in residuals.T]) / counts.clip(1)[:, None], counts

    def gain(pair: tuple[int, int]) -> float:
        means, counts = cell_means(pair)
        return float(counts @ (means**2).sum(axis=1) - np.count_nonzero(counts) * noise)

    chosen: list[tuple[int, int]] = []
    while remaining and len(chosen) < _PAIRS:
        noise = (residuals**2).mean(axis=0).sum()
        remaining = sorted(remaining, key=gain, reverse=True)[: 5 * _PAIRS]
        chosen.append(remaining.pop(0))
        residuals = residuals - cell_means(chosen[-1])[0][cells_of(chosen[-1])]
    return [(axes[one], axes[other]) for one, other in chosen]
