"""Reads what scikit-learn users pass as X, y and column lists."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array

from treestill._base.errors import ConfigError, DataError
from treestill._tree.encoding import level_of

_LARGEST_JSON_INTEGER = 2**53 - 1
_CATEGORY_KINDS = ("string", "boolean", "bytes")
_TIME_KINDS = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")


def as_table(data: Any, estimator: Any) -> Any:
    """Return a frame as it is, and anything else as a two-dimensional array."""
    if isinstance(data, pd.DataFrame):
        if 0 in data.shape:
            raise DataError(f"X needs at least one row and one column, but has shape {data.shape}.")
        return data
    if isinstance(data, list | tuple) and np.asarray(data).dtype.kind == "U":
        data = np.asarray(data, dtype=object)  # NumPy would turn the numbers beside the text into text
    return check_array(data, dtype=None, ensure_all_finite=False, estimator=estimator, input_name="X")


def column_names(table: Any, given: Any) -> list[str]:
    """Return the names that scikit-learn found, a frame's other labels as text, or x0, x1 and so on."""
    labels = table.columns if isinstance(table, pd.DataFrame) else given
    names = [f"x{index}" for index in range(table.shape[1])] if labels is None else [str(label) for label in labels]
    if len(set(names)) < len(names):
        raise DataError(f"X has several columns named '{max(names, key=names.count)}'. Give each its own name.")
    return names


def typed_columns(table: Any, names: list[str]) -> dict[str, NDArray[Any]]:
    """Return numbers as float64, and text, booleans and pandas categories as objects."""
    columns = (values for _, values in table.items()) if isinstance(table, pd.DataFrame) else table.T
    return {name: _typed(name, values) for name, values in zip(names, columns, strict=True)}


def as_matrix(table: Any) -> NDArray[np.float64] | None:
    """Return an array of plain numbers as float64, without a copy if possible."""
    if isinstance(table, np.ndarray) and table.dtype.kind in "fiu":
        return table.astype(np.float64, copy=False)
    return None


def named(key: str, columns: Any, names: list[str]) -> Any:
    """Replace the positions in a list of columns by their names."""
    if columns is None or isinstance(columns, str) or not np.iterable(columns):
        return columns

    def name_of(column: Any) -> Any:
        if isinstance(column, bool) or not isinstance(column, int | np.integer):
            return column
        if str(column) in names:
            return str(column)
        if not 0 <= column < len(names):
            raise ConfigError(f"'{key}' names column {column}, but X has {len(names)} columns.")
        return names[column]

    return [name_of(column) for column in columns]


def class_names(classes: NDArray[Any]) -> list[str] | list[int]:
    """Return labels as a tree stores them: whole numbers, or else text."""
    if classes.dtype.kind in "fiu" and np.abs(classes).max() <= _LARGEST_JSON_INTEGER:
        return [int(label) for label in classes]
    return [str(level_of(label)) for label in classes]


def _typed(name: str, values: Any) -> NDArray[Any]:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiu":
        return np.asarray(values, dtype=np.float64)
    kind = pd.api.types.infer_dtype(values)
    if kind in _TIME_KINDS or kind == "complex":
        raise DataError(f"Column '{name}' holds {kind} values. Turn them into real numbers or text first.")
    cells = np.array(values, dtype=object)
    cells[pd.isna(cells)] = None
    if kind == "categorical" or kind in _CATEGORY_KINDS or any(isinstance(cell, str) for cell in cells):
        return cells
    return cells.astype(np.float64)
