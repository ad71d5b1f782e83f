"""Finds out whether a callable reads its data frame's index, which is then a feature like any column."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from treestill._base.errors import DataError

_ROWS_TRIED = 1000


def index_to_feed(function: Callable[[Any], Any], frame: pd.DataFrame, names: Collection[str]) -> list[Any]:
    """Return the labels of the index's levels if the answers depend on them. `names` are the model's columns."""
    own = {str(label).strip(): label for label in frame.columns}
    if not own.keys() >= set(names) or (frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))):
        return []
    rows = frame[[own[name] for name in names]].iloc[:: 1 + len(frame) // _ROWS_TRIED]
    rows = rows[~rows.select_dtypes("floating").abs().eq(np.inf).any(axis=1).to_numpy(bool)]
    answer = _answer(function, rows.copy())
    if answer is None:
        return []
    if rows.index.equals(pd.RangeIndex(len(rows))):  # Resetting it would change nothing, so the rows are moved.
        if _are_close(answer, _answer(function, rows[::-1].reset_index(drop=True)), len(rows)):
            return []
    elif answer.equals(_answer(function, rows.reset_index(drop=True))):
        return []
    if not answer.equals(_answer(function, rows.copy())):  # It differs from itself, whatever the index.
        return []
    labels = list(frame.index.names)
    if any(label is None or str(label).strip() in own for label in labels):
        raise DataError(
            "The callable's answers depend on the frame's index, so that must be a feature. Give the index a name "
            "that no column has, or make it a column."
        )
    return labels


def _are_close(answer: pd.Series, backwards: pd.Series | None, rows: int) -> bool:
    """A row's place in a batch can change the last digits of its answer."""
    if backwards is None or not rows or len(answer) != len(backwards) or len(answer) % rows:
        return False
    turned = pd.Series(backwards.to_numpy().reshape(rows, -1)[::-1].ravel())
    if answer.dtype.kind != "f" or turned.dtype.kind != "f":
        return bool(answer.equals(turned))
    return bool(np.allclose(answer, turned, rtol=1e-4, atol=1e-5 * answer.abs().median(), equal_nan=True))


def _answer(function: Callable[[Any], Any], rows: pd.DataFrame) -> pd.Series | None:
    try:
        answer = function(rows)
        return pd.Series(np.ravel(answer.detach() if hasattr(answer, "detach") else answer))
    except Exception:  # If it matters, it is raised again when the callable is first asked in earnest.
        return None
