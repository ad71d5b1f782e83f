"""Asks a model about rows with some cells changed, and picks the values that are worth trying."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treestill._base.arrays import Columns, Floats, Indices, spread_of, take
from treestill._report.rows import Rows, is_finite
from treestill._tables.schema import FeatureGroup
from treestill._tree.encoding import factorize, level_of
from treestill._tree.frozen import FrozenTree

Predict = Callable[[Columns], Floats]

_QUANTILES = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_MOST_LEVELS = 12
_CELLS_AT_ONCE = 1_000_000
# Float32 arithmetic differs by about this much between batches of the same rows.
_NOISE, _NOISE_BESIDE_SPREAD = 1e-6, 1e-3


def ask_what_if(predict: Predict, rows: Rows, changes: Sequence[Columns]) -> Floats:
    """Return (changes, rows, outputs). Each change replaces some columns. Where there is no answer, it is NaN."""
    step = max(_CELLS_AT_ONCE // (len(rows) * len(rows.columns)), 1)
    answers = [rows.outputs[:0]]
    for start in range(0, len(changes), step):
        batch = changes[start : start + step]
        columns = {
            name: np.concatenate([change.get(name, cells) for change in batch]) for name, cells in rows.columns.items()
        }
        outputs = predict(columns)
        answers.append(np.where(is_finite(outputs)[:, None], outputs, np.nan))
    return np.concatenate(answers).reshape(len(changes), *rows.outputs.shape)


def swapped(rows: Rows, columns: Sequence[str], by: int = 1) -> Columns:
    """Give each row another's cells. As the rows are in random order, that is a shuffle."""
    return {name: np.roll(rows.columns[name], by) for name in columns if name in rows.columns}


def set_to(reference: Rows, columns: Sequence[str], donor: int, count: int) -> Columns:
    """Give `count` rows the cells of one reference row."""
    return take({name: reference.columns[name] for name in columns}, np.full(count, donor))


def noise_of(outputs: Floats) -> Floats:
    """Return, per output, the largest move that rounding explains."""
    noise, spread = _NOISE * np.abs(outputs).max(axis=0), spread_of(outputs)
    return np.where(spread > 0, np.minimum(noise, _NOISE_BESIDE_SPREAD * spread), noise)


def units_of(tree: FrozenTree, outputs: Floats) -> Floats:
    """Several regression outputs have their own units, so each counts in its standard deviations."""
    spread = spread_of(outputs)
    return np.where(spread > 0, spread, np.inf) if tree.task == "multi_output" else np.ones(len(spread))


def cells_of(columns: Columns, group: FeatureGroup) -> Any:
    """Return a feature's values as one column, or None if it is a group that has no one value."""
    if "levels" not in group:
        return columns[group["columns"][0]] if len(group["columns"]) == 1 else None
    on = np.column_stack([columns[name] == 1 for name in group["columns"]])
    return np.array([*group["levels"], "(none)"], dtype=object)[np.where(on.any(axis=1), on.argmax(axis=1), -1)]


def rows_at_quantiles(numbers: Floats, shares: Floats) -> Indices:
    """Return a row for each distinct quantile, in ascending order."""
    ascending = np.argsort(numbers, kind="stable")[: np.count_nonzero(~np.isnan(numbers))]
    chosen = ascending[np.round(shares * (len(ascending) - 1)).astype(np.intp)] if len(ascending) else ascending
    return chosen[np.unique(numbers[chosen], return_index=True)[1]]


def rows_of_levels(cells: Any, most: int) -> Indices:
    """Return a row for each level, the commonest first. Missing is a level."""
    _, first, counts = np.unique(factorize(cells)[0], return_index=True, return_counts=True)
    return first[np.argsort(-counts, kind="stable")[:most]]


def curve_grid(
    tree: FrozenTree, reference: Rows, group: FeatureGroup, unnamed: Collection[str]
) -> tuple[Indices, list[float] | list[str]]:
    """Return the values of a feature's curve, and a reference row that has each."""
    cells, (first, *others) = cells_of(reference.columns, group), group["columns"]
    if cells is None or first in unnamed:
        return np.arange(0), []
    if tree.features[tree.evaluator.column[first]]["kind"] == "numeric" and not others:
        donors = rows_at_quantiles(cells, _QUANTILES)
        return donors, cells[donors].tolist()
    donors = rows_of_levels(cells, _MOST_LEVELS)
    return donors, ["(missing)" if (level := level_of(cell)) is None else level for cell in cells[donors]]


@dataclass(frozen=True)
class Shuffles:
    """A black box's (features, rows, outputs) `answers` when one feature at a time is shuffled."""

    tree: FrozenTree
    rows: Rows
    answers: Floats

    @property
    def moves(self) -> Floats:
        """Per feature, how far the outputs move on average."""
        gaps = np.abs(self.answers - self.rows.outputs)
        gaps = np.where(gaps > noise_of(self.rows.outputs), gaps, 0.0)
        return (gaps / units_of(self.tree, self.rows.outputs)).mean(axis=(1, 2))

    def flipped(self, feature: int) -> float | None:
        if self.tree.classes is None:
            return None
        answers = self.answers[feature]
        differs = self.tree.class_indices(answers) != self.tree.class_indices(self.rows.outputs)
        answered = is_finite(answers)
        return float(differs[answered].sum() / max(answered.sum(), 1))


def as_shares(amounts: Floats) -> Floats:
    return amounts / (amounts.sum() or 1.0)
