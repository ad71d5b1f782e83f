"""The array types that the stages hand to one another, and what all of them do with one.

The light client has no NumPy. So a module that it imports takes `np` from here, which loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Array = NDArray[Any]
    Floats = NDArray[np.float64]
    Indices = NDArray[np.integer[Any]]
    Mask = NDArray[np.bool_]
else:

    class _NumPy:
        def __getattr__(self, name: str) -> Any:
            setattr(self, name, member := getattr(import_module("numpy"), name))
            return member

    np = _NumPy()
    Array = Floats = Indices = Mask = Any

# A typed table: one array per column. Numbers are float64 with NaN for missing;
# text and booleans are object arrays of str or bool, with None for missing.
Columns = dict[str, Array]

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
