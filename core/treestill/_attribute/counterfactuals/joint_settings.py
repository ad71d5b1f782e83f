"""Values for a group of columns that fit one another, and are no one person's."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from treestill._attribute.attributed import cells_of
from treestill._attribute.proxy.bins import ColumnBins
from treestill._attribute.walks import Background

_MOST_SETTINGS = 256
_LEAST_ROWS = 5  # Behind any setting.
_FEW_VALUES = 12


def is_continuous(column: ColumnBins) -> bool:
    """A column with a few values, such as a loan's term, may have no meaning between them."""
    return len(column.edges or ()) > _FEW_VALUES


def joint_settings(columns: Sequence[ColumnBins], background: Background) -> list[tuple[Any, ...]]:
    """Each is shared by several background rows, or is the mean of several neighbours and is no single row's."""
    rows = [tuple(row) for row in cells_of(background.columns, [column.name for column in columns]) if None not in row]
    counts, smooth = Counter(rows), [at for at, column in enumerate(columns) if is_continuous(column)]
    alike: dict[tuple[Any, ...], list[tuple[Any, ...]]] = {}
    for row in rows:
        alike.setdefault(_without(row, smooth), []).append(row)
    numbers = {key: np.array([[row[at] for at in smooth] for row in own], float) for key, own in alike.items()}
    spreads = np.concatenate([*numbers.values()]).std(axis=0) + 1e-300 if rows else 1.0

    settings = []
    for row in [*counts][:_MOST_SETTINGS]:
        if counts[row] >= _LEAST_ROWS:
            settings.append(row)
        elif len(others := numbers[_without(row, smooth)]) >= _LEAST_ROWS:
            distances = np.square((others - [row[at] for at in smooth]) / spreads).sum(axis=1)
            means = others[np.argsort(distances, kind="stable")[:_LEAST_ROWS]].mean(axis=0).tolist()
            # Rounding more than this would break a sum or a ratio among the columns.
            rounded = {at: round(mean, columns[at].decimals + 1) for at, mean in zip(smooth, means, strict=True)}
            setting = tuple(rounded.get(at, cell) for at, cell in enumerate(row))
            settings += [] if 0 < counts[setting] < _LEAST_ROWS else [setting]
    return settings


def _without(row: tuple[Any, ...], places: list[int]) -> tuple[Any, ...]:
    return tuple(cell for at, cell in enumerate(row) if at not in places)
