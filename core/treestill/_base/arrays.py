"""The array types that the stages hand to one another, and what all of them do with one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

# A typed table: one array per column. Numbers are float64 with NaN for missing;
# text and booleans are object arrays of str or bool, with None for missing.
Columns = dict[str, NDArray[Any]]

# One typed row; None is missing.
Value = float | int | str | bool | None
Row = dict[str, Value]


def take(columns: Columns, rows: Indices | Mask | slice) -> Columns:
    """Return the chosen rows of a table."""
    return {name: values[rows] for name, values in columns.items()}


# Relative to a value's size, what float64 arithmetic may lose on the way to it.
FLOAT_ROUNDING = 1e-12


def spread_of(outputs: Floats) -> Floats:
    """Return each output's standard deviation, which is exactly 0 if it is constant but for rounding."""
    spread = outputs.std(axis=0)
    return np.where(spread > FLOAT_ROUNDING * np.abs(outputs).max(axis=0), spread, 0.0)
