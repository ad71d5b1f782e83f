"""Simpler kinds of model, fitted to the same black box and measured on the same rows as the tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, Self

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._report.importance import importances
from treestill._report.metrics import Yardstick
from treestill._report.refits import Refitter
from treestill._report.rows import Rows, Stream
from treestill._report.shapes import Challenger
from treestill._tree.encoding import encode
from treestill._tree.frozen import FrozenTree
from treestill._tree.links import apply_link

_PAIRS = 4
_KNOTS = 6
_LEVELS = 7
_ROWS_PER_CELL = 25
_RIDGE = 0.5
_ROWS_AT_A_TIME = 10_000
_ADDITIVE_TERMS = 40
_MOST_LINEAR_TERMS = 1_000
_FEATURES_TO_PAIR = 20
Name = Literal["cart", "linear", "additive", "interactions"]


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


class Challengers:
    """Each may use the features that the tree could use, in its splits or in its leaves."""

    def __init__(self, refitter: Refitter, yardstick: Yardstick, rows: Rows) -> None:
        self._refitter, self._yardstick, self._rows = refitter, yardstick, rows
        config = refitter.config
        self._features = None
        if config.split_features is not None and config.leaf_features is not None:
            self._features = list(dict.fromkeys([*config.split_features, *config.leaf_features]))

    def cart(self) -> list[Challenger]:
        leaves = self._yardstick.tree.n_leaves
        tree = self._refitter.other_kind(
            algorithm="cart",
            max_leaves=leaves,
            max_depth=leaves,
            gamma=0.0,
            min_samples_leaf=self._refitter.scaled_leaf_size(len(self._refitter.rows)),
            split_features=self._features,
        )
        return [self._of_tree("cart", "CART with as many leaves as the tree, each a constant", tree)]

    def linear(self) -> list[Challenger]:
        description, features = "One linear model", self._refitter.schema.features
        usable = [feature for feature in features if self._features is None or feature["name"] in self._features]
        terms = sum(len(feature["levels"]) if "levels" in feature else 1 for feature in usable)
        if terms > _MOST_LINEAR_TERMS:
            reason = f"It would have about {terms:,} terms, and one with over {_MOST_LINEAR_TERMS:,} is not fitted."
            unfitted: Challenger = {
                "name": "linear",
                "description": f"{description}.",
                "rows": 0,
                "leaves": None,
                "terms": None,
                "metrics": None,
                "unavailable": dict.fromkeys(("leaves", "terms", "metrics"), reason),
            }
            return [unfitted]
        tree = self._refitter.other_kind(algorithm="slim", max_leaves=1, leaf_features=self._features)
        return [self._of_tree("linear", description, tree)]

    def additive(self) -> list[Challenger]:
        """Return the additive model, and the same with a few pairwise interactions."""
        size = {"max_leaves": 1, "max_terms": _ADDITIVE_TERMS}
        tree = self._refitter.other_kind(link=self._refitter.config.link, leaf_features=self._features, **size)
        model = Interactions(tree, self._refitter.rows, self._features_to_pair(tree))
        pairs = ", ".join(f"{one} × {other}" for one, other in model.names) or "none, as there is no pair of features"
        terms = tree.measures()["terms"] + model.terms
        description = f"The additive model with pairwise interactions: {pairs}"
        return [
            self._of_tree("additive", "One additive model, with a curve per feature and no interactions", tree),
            self._entry("interactions", description, None, terms, model.predict(self._rows)),
        ]

    def _features_to_pair(self, additive: FrozenTree) -> list[str]:
        """A feature with no effect of its own can still interact, and the tree's splits show such ones."""
        own = self._yardstick.tree
        ranked = importances(additive, self._refitter.rows, self._yardstick.spread)
        names = dict.fromkeys([*own.measures()["split_features"], *(entry["feature"] for entry in ranked)])
        return [name for name in names if self._features is None or name in self._features][:_FEATURES_TO_PAIR]

    def _of_tree(self, name: Name, description: str, tree: FrozenTree) -> Challenger:
        return self._entry(name, description, tree.n_leaves, tree.measures()["terms"], tree.predict(self._rows.columns))

    def _entry(self, name: Name, description: str, leaves: int | None, terms: int, outputs: Floats) -> Challenger:
        rng = Stream.BOOTSTRAP.of(self._refitter.config.seed)
        return {
            "name": name,
            "description": f"{description}.",
            "rows": len(self._refitter.rows),
            "leaves": leaves,
            "terms": terms,
            "metrics": self._yardstick.measure(self._rows.outputs, outputs, rng),
            "unavailable": {} if leaves else {"leaves": "It is not a tree."},
        }
