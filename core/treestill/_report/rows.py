"""Real rows: which are sampled and held out, what the black box answers on them, and what a tree does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from treestill._base.arrays import Columns, Floats, Indices, Mask, take
from treestill._base.config import Config
from treestill._base.errors import DataError, ModelError
from treestill._blackbox.scores import answers_in
from treestill._blackbox.signature import BlackBox
from treestill._tables.column import Table
from treestill._tables.schema import LARGEST_MAGNITUDE
from treestill._tree.frozen import FrozenTree

_ROWS_BETWEEN_REPORTS = 50_000
_LEAST_SHARE_ANSWERED = 0.1
_ROWS_ENOUGH_IF_MOST_ARE_LOST = 100


class Stream(IntEnum):
    """Each use of chance has its own stream, so that switching one off leaves the others as they were."""

    SHUFFLE = 0
    BOOTSTRAP = 1
    STABILITY = 2
    REASONS = 3

    def of(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, self.value])


@dataclass(frozen=True)
class Rows:
    """Shuffled rows with the black box's (rows, outputs) answers, so that any first few are a random sample."""

    columns: Columns
    extra: Columns
    outputs: Floats
    numbers: Indices  # By which a person finds each row in its table.
    infinite: Mask | None = None  # The rows, if any, that were not put to the model for their infinite numbers.

    def __len__(self) -> int:
        return len(self.outputs)

    def take(self, rows: Indices | Mask | slice) -> Self:
        infinite = None if self.infinite is None else self.infinite[rows]
        columns, extra = take(self.columns, rows), take(self.extra, rows)
        return type(self)(columns, extra, self.outputs[rows], self.numbers[rows], infinite)

    def first(self, count: int) -> Self:
        return self.take(slice(count))

    def is_answered(self) -> Mask:
        """Mark the rows whose outputs are all finite."""
        return is_finite(self.outputs)

    def answered(self) -> Self:
        finite = self.is_answered()
        return self if finite.all() else self.take(finite)


@dataclass(frozen=True)
class Scored:
    """Rows with a tree's leaf and (rows, outputs) output for each."""

    rows: Rows
    leaves: Indices
    outputs: Floats

    @classmethod
    def by(cls, tree: FrozenTree, rows: Rows) -> Self:
        return cls(rows, *tree.run(rows.columns))


def is_finite(outputs: Floats) -> Mask:
    """Mark the rows without NaN or infinity. A number too large to square and add up counts as infinite."""
    return np.abs(outputs).max(axis=1) <= LARGEST_MAGNITUDE


def members(labels: Indices) -> dict[int, Indices]:
    """Return the ascending row indices of each label that occurs."""
    order = np.argsort(labels, kind="stable")
    found, starts = np.unique(labels[order], return_index=True)
    return dict(zip(found.tolist(), np.split(order, starts[1:]), strict=False))


def count_rows(table: Table) -> int:
    return len(next(iter(table.columns.values())))


def shuffled(table: Table, config: Config, name: str) -> tuple[Indices, list[str]]:
    """Return the indices of at most `max_rows` rows in seeded order, and a warning if that is not all of them."""
    count = count_rows(table)
    if not count:
        raise DataError(f"The {name} has no rows.")
    order = Stream.SHUFFLE.of(config.seed).permutation(count)[: config.max_rows]
    if len(order) == count:
        return order, []
    return order, [f"The {name} has {count:,} rows; a seeded sample of {len(order):,} was used (max_rows)."]


def holdout_size(count: int, config: Config) -> int:
    """How many of the first shuffled rows are held out. It does not depend on the model, so versions share them."""
    return min(round(count * config.holdout), count - 1)


def ask(black_box: BlackBox, table: Table, order: Indices, progress: Callable[[float], None] | None = None) -> Rows:
    """Return the rows at `order` with the black box's answers, finite or not.

    `table` is from `read_with_answers`, so it holds the answers of a black box that cannot be asked.
    """
    columns, extra, answers = take(table.columns, order), take(table.extra, order), []
    numbers = np.asarray(table.row_numbers)[order]
    if table.infinite is not None:
        infinite = table.infinite[order]
        outputs = np.full((len(order), len(black_box.signature.output_names)), np.nan)
        if not infinite.all():
            outputs[~infinite] = ask(black_box, replace(table, infinite=None), order[~infinite], progress).outputs
        return Rows(columns, extra, outputs, numbers, infinite)
    if black_box.signature.score_columns:
        return Rows(columns, extra, answers_in(extra, black_box.signature), numbers)
    for start in range(0, len(order), _ROWS_BETWEEN_REPORTS):
        if progress:
            progress(start / len(order))
        answers.append(black_box.predict(take(columns, slice(start, start + _ROWS_BETWEEN_REPORTS))))
    return Rows(columns, extra, np.concatenate(answers), numbers)


def check_answers(rows: Rows, name: str) -> list[str]:
    """Warn of the rows without a finite answer, which are left out. Raises `ModelError` if few others remain."""
    lost = ~rows.is_answered()
    if not lost.any():
        return []
    kept = len(rows) - int(lost.sum())
    is_too_few = kept < _LEAST_SHARE_ANSWERED * len(rows) or kept < min(len(rows) / 2, _ROWS_ENOUGH_IF_MOST_ARE_LOST)
    if rows.infinite is not None:  # The table's own warning tells of those.
        lost &= ~rows.infinite
        if is_too_few and rows.infinite.sum() > lost.sum():
            raise DataError(
                f"{rows.infinite.sum():,} of the {len(rows):,} rows of the {name} have a number that is not finite, "
                "which leaves too few. Cap such numbers before the model."
            )
        if not lost.any():
            return []
    fact = f"The model gave no finite output for {lost.sum():,} of the {len(rows):,} rows of the {name}"
    gaps = [f"'{column}'" for column, values in rows.columns.items() if _has_gaps(values[lost])]
    cause = f" They have missing values in {', '.join(gaps[:10])}." if gaps else ""
    if is_too_few:
        cure = "Fill them as production does" if gaps else "Check that the columns hold what the model was trained on"
        raise ModelError(f"{fact}, which leaves too few.{cause} {cure}.", code="non_finite_outputs")
    return [f"{fact}; they were left out.{cause}"]


def _has_gaps(values: np.ndarray) -> bool:
    return bool(np.isnan(values).any()) if values.dtype.kind == "f" else any(value is None for value in values)
