"""Turns what callers pass (frames, arrays, records) into the matrix that trees are grown on and run on.

In the matrix a number is itself, a level is its index in the feature's `levels`, and missing is NaN.
"""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from treestill._arrays import Floats, Row
from treestill._errors import DataError
from treestill._tables.levels import TIME_TYPES, time_level
from treestill._tree.document import Feature

UNSEEN = -1.0


def level_of(value: Any) -> str | None:
    """Spell a value as a level: 3 and 3.0 give "3", booleans "true" and "false", and missing gives None."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if pd.isna(value) is True:
        return None
    if isinstance(value, float | np.floating | Decimal) and math.isfinite(value) and value == int(value):
        return str(int(value))
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Timestamp(value) if isinstance(value, np.datetime64) else pd.Timedelta(value)
    return time_level(value) if isinstance(value, TIME_TYPES) else str(value)


def encode(features: Sequence[Feature], data: Any) -> Floats:
    """Return the (rows, features) matrix of a frame, a dict of columns, a list of records or an array."""
    if _is_ready(features, data):
        return data
    columns = _columns(features, data)
    matrix = np.empty((len(columns[0]) if columns else len(data), len(features)))
    for index, (feature, values) in enumerate(zip(features, columns, strict=True)):
        matrix[:, index] = _codes(feature, values) if "levels" in feature else _numbers(feature["name"], values)
    return matrix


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
        row[name] = level_of(record[name]) if "levels" in feature else _number(name, record[name])
    return row


def _is_ready(features: Sequence[Feature], data: Any) -> bool:
    return (
        isinstance(data, np.ndarray)
        and data.dtype == np.float64
        and data.shape[1:] == (len(features),)
        and not any("levels" in feature for feature in features)
        and not np.isinf(data).any()
    )


def _columns(features: Sequence[Feature], data: Any) -> list[Any]:
    names = [feature["name"] for feature in features]
    if isinstance(data, pd.DataFrame):
        data = {str(name): values for name, values in data.items()}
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


def _number(name: str, value: Any) -> float | None:
    if value is None or value is pd.NA:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise DataError(f"Feature '{name}' needs a number, but got {value!r:.60}.") from None
    if math.isinf(number):
        raise DataError(f"Feature '{name}' is infinite. Give a finite number, or a missing value.")
    return None if math.isnan(number) else number


def _numbers(name: str, values: Any) -> Floats:
    array = np.asarray(values) if hasattr(values, "dtype") else np.asarray(values, dtype=object)
    if array.dtype.kind in "fiub" and not np.isinf(array).any():
        return array.astype(np.float64, copy=False)
    return np.array([_number(name, value) for value in array], dtype=np.float64)


def factorize(values: Any) -> tuple[Any, list[str | None]]:
    """Return each cell's index (-1 if missing) into the levels of the column's distinct values."""
    series = values if isinstance(values, pd.Series) else pd.Series(values, dtype=getattr(values, "dtype", object))
    if series.dtype == object and pd.api.types.infer_dtype(series) not in ("string", "boolean"):
        series = series.map(level_of)  # Python takes True and 1 for equal, but they are different levels.
    codes, distinct = pd.factorize(series)
    return codes, [level_of(value) for value in distinct.to_numpy()]


def _codes(feature: Feature, values: Any) -> Floats:
    position = {level: float(index) for index, level in enumerate(feature["levels"])}
    codes, levels = factorize(values)
    return np.array([*(position.get(level, UNSEEN) for level in levels if level is not None), np.nan])[codes]
