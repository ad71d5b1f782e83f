"""Names for the array types that the stages hand to one another."""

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
