"""Turns what callers pass (frames, arrays, records) into the matrix that trees are grown on and run on.

In the matrix a number is itself, a level is its index in the feature's `levels`, and missing is NaN.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from treestill._base.arrays import Array, Floats, Row, np
from treestill._base.errors import DataError
from treestill._base.wording import TIME_TYPES, time_level
from treestill._tree.document import Feature

UNSEEN = -1.0
_ROWS_IN_CACHE = 2048


def level_of(value: Any) -> str | None:
    """Spell a value as a level: 3 and 3.0 give "3", booleans "true" and "false", and missing gives None."""
    if isinstance(value, str):
        return str(value)
    if value is None or type(value) is int:
        return None if value is None else str(value)
    if isinstance(value, bool) or (type(value) is not float and isinstance(value, np.bool_)):
        return "true" if value else "false"
    if type(value) is float:
        return None if math.isnan(value) else str(int(value) if value.is_integer() else value)
    import pandas as pd  # Here and below, so that the client and each command need none.

    if pd.isna(value) is True:
        return None
    if isinstance(value, float | np.floating | Decimal) and math.isfinite(value) and value == int(value):
        return str(int(value))
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Timestamp(value) if isinstance(value, np.datetime64) else pd.Timedelta(value)
    return time_level(value) if isinstance(value, TIME_TYPES) else str(value)


class Encoded(NamedTuple):
    """The same (rows, features) twice: as the matrix, and as objects, which are floats, levels and None."""

    matrix: Floats
    cells: Array

    def take(self, rows: Any) -> "Encoded":
        return Encoded(self.matrix[rows], self.cells[rows])


class Encoder:
    """For columns that are typed already, and so need no checks. It costs little for one row."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._names = [feature["name"] for feature in features]
        self.codes: dict[str, dict[str | None, float]] = {
            feature["name"]: {None: np.nan} | {level: float(code) for code, level in enumerate(feature["levels"])}
            for feature in features
            if "levels" in feature
        }
        self._with_levels = [at for at, name in enumerate(self._names) if name in self.codes]

    def __call__(self, columns: Mapping[str, Any], count: int) -> Encoded:
        levels = {
            name: [cell if type(cell) is str else level_of(cell) for cell in columns[name]] for name in self.codes
        }
        coded = {name: [codes.get(level, UNSEEN) for level in levels[name]] for name, codes in self.codes.items()}
        by_column = [coded[name] if name in coded else columns[name] for name in self._names]
        matrix = np.array(by_column, dtype=np.float64).reshape(len(by_column), count).T
        cells = matrix.astype(object)
        cells[np.isnan(matrix)] = None
        for at, own in zip(self._with_levels, levels.values(), strict=True):
            cells[:, at] = own
        return Encoded(matrix, cells)


def encode(features: Sequence[Feature], data: Any) -> Floats:
    """Return the (rows, features) matrix of a frame, a dict of columns, a list of records or an array."""
    if is_plain_numbers(features, data) and data.dtype == np.float64 and not np.isinf(data).any():
        return data
    count, parts = encode_in_parts(features, data)
    matrix = np.empty((count, len(features)))
    for rows, part in parts:
        matrix[rows] = part
    return matrix


def encode_in_parts(features: Sequence[Feature], data: Any) -> tuple[int, Iterator[tuple[slice, Floats]]]:
    """Return the number of rows, and the matrix in runs of rows that are small enough to stay in the cache."""
    if is_plain_numbers(features, data):
        return len(data), ((rows, _finite(features, data[rows])) for rows in _runs(len(data)))
    columns = [
        _codes(feature, values) if "levels" in feature else _numbers(feature["name"], values)
        for feature, values in zip(features, _columns(features, data), strict=True)
    ]
    count = len(columns[0]) if columns else len(data)
    if any(len(values) != count for values in columns):
        raise DataError("The columns must all have the same length.")
    return count, ((rows, _side_by_side(columns, rows)) for rows in _runs(count))


def to_rows(features: Sequence[Feature], data: Any) -> list[Row]:
    """Return the same inputs as rows of floats, levels and None."""
    if isinstance(data, list) and all(isinstance(record, Mapping) for record in data):
        return [clean_row(features, record) for record in data]
    names = [feature["name"] for feature in features]
    records = zip(*_columns(features, data), strict=True)
    return [clean_row(features, dict(zip(names, record, strict=True))) for record in records]


def clean_row(features: Sequence[Feature], record: Mapping[str, Any]) -> Row:
    """Return one record as floats, levels and None."""
    row: Row = {}
    for feature in features:
        name = feature["name"]
        if name not in record:
            raise _absent(name)
        value = record[name]
        if "levels" in feature:
            row[name] = value if type(value) is str else level_of(value)
        else:
            row[name] = value if type(value) is float and math.isfinite(value) else _number(name, value)
    return row


def is_plain_numbers(features: Sequence[Feature], data: Any) -> bool:
    return (
        isinstance(data, np.ndarray)
        and data.dtype.kind in "fiu"
        and data.shape[1:] == (len(features),)
        and not any("levels" in feature for feature in features)
    )


def _runs(count: int) -> Iterator[slice]:
    return (slice(start, min(start + _ROWS_IN_CACHE, count)) for start in range(0, count, _ROWS_IN_CACHE))


def _finite(features: Sequence[Feature], array: Any) -> Floats:
    if np.isinf(array).any():
        raise _infinite(features[np.isinf(array).any(axis=0).argmax()]["name"])
    return np.ascontiguousarray(array, dtype=np.float64)


def _side_by_side(columns: list[Floats], rows: slice) -> Floats:
    part = np.empty((rows.stop - rows.start, len(columns)))
    for index, values in enumerate(columns):
        part[:, index] = values[rows]
    return part


def _columns(features: Sequence[Feature], data: Any) -> list[Any]:
    import pandas as pd

    names = [feature["name"] for feature in features]
    if isinstance(data, pd.DataFrame):
        index = {str(name): data.index.get_level_values(at) for at, name in enumerate(data.index.names) if name}
        data = index | {str(name): values for name, values in data.items()}
    try:
        if isinstance(data, Mapping):
            return [data[name] if np.ndim(data[name]) else [data[name]] for name in names]
        if isinstance(data, Sequence) and all(isinstance(record, Mapping) for record in data):
            return [[record[name] for record in data] for name in names]
    except KeyError as error:
        raise _absent(error.args[0]) from None
    array = data if isinstance(data, np.ndarray) else np.asarray(data, dtype=object)
    if array.shape[1:] != (len(names),):
        raise DataError(f"Expected rows of {len(names)} features, but got an array of shape {array.shape}.")
    return list(array.T)


def _absent(name: str) -> DataError:
    return DataError(f"Feature '{name}' is absent. Give it, as null if its value is missing.")


def _infinite(name: str) -> DataError:
    return DataError(f"Feature '{name}' is infinite. Give a finite number, or a missing value.")


def _number(name: str, value: Any) -> float | None:
    import pandas as pd

    if value is None or value is pd.NA:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise DataError(f"Feature '{name}' needs a number, but got {value!r:.60}.") from None
    if math.isinf(number):
        raise _infinite(name)
    return None if math.isnan(number) else number


def _numbers(name: str, values: Any) -> Floats:
    array = np.asarray(values) if hasattr(values, "dtype") else np.asarray(values, dtype=object)
    if array.dtype.kind in "fiub" and not np.isinf(array).any():
        return array.astype(np.float64, copy=False)
    return np.array([_number(name, value) for value in array], dtype=np.float64)


def factorize(values: Any) -> tuple[Any, list[str | None]]:
    """Return each cell's index (-1 if missing) into the levels of the column's distinct values."""
    import pandas as pd

    series = values if isinstance(values, pd.Series) else pd.Series(values, dtype=getattr(values, "dtype", object))
    if series.dtype == object and pd.api.types.infer_dtype(series) not in ("string", "boolean"):
        series = series.map(level_of)  # Python takes True and 1 for equal, but they are different levels.
    codes, distinct = pd.factorize(series)
    return codes, [level_of(value) for value in distinct.to_numpy()]


def _codes(feature: Feature, values: Any) -> Floats:
    position = {level: float(index) for index, level in enumerate(feature["levels"])}
    codes, levels = factorize(values)
    return np.array([*(position.get(level, UNSEEN) for level in levels if level is not None), np.nan])[codes]
