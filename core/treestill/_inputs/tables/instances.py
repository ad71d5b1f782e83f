"""Reads the instances of a request, by the rules for a table's names and values."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from treestill._base.arrays import Columns, Row, Value
from treestill._base.errors import DataError, LimitError
from treestill._base.limits import Limits
from treestill._base.wording import counted, listed, quoted
from treestill._inputs.tables import spellings
from treestill._inputs.tables.column import Column
from treestill._inputs.tables.levels import NUMBER_TYPES, Levels, missing_warning, number_level
from treestill._inputs.tables.names import match_names, suggestion


@dataclass
class Instances:
    """Typed rows under the model's column names, and a list of warnings for each."""

    rows: list[Row]
    warnings: list[list[str]]
    _specifications: Sequence[Column]

    @cached_property
    def columns(self) -> Columns:
        return {
            column.name: np.array([row[column.name] for row in self.rows], np.float64 if column.is_number else object)
            for column in self._specifications
        }


class _BadValue(Exception):
    """Carries the end of a sentence about a value."""


class InstanceReader:
    """Build one for a model and use it from any thread."""

    def __init__(self, columns: Sequence[Column], limits: Limits, full_row: Sequence[str] = ()) -> None:
        """A list may also have a value for each of `full_row`, as it would for the model itself."""
        self._columns, self._full_row = columns, full_row
        self._names = [column.name for column in columns]
        self._plans = [(column, Levels(column), column.name, *_plain_numbers(column)) for column in columns]
        self._limits = limits
        self._matched = lru_cache(4)(self._match)

    def read(self, instances: Sequence[Any]) -> Instances:
        """Read objects of feature names and values, or lists of values in the order of the model's columns."""
        self._limits.check_instances(len(instances))
        batch = Instances([], [], self._columns)
        matches: dict[tuple[Any, ...], list[Any]] = {}
        for index, instance in enumerate(instances):
            try:
                row, warnings = self._read_row(self._cells(instance, matches))
            except DataError as error:
                raise DataError(f"instances[{index}]: {error}") from None
            batch.rows.append(row)
            batch.warnings.append(warnings)
        return batch

    def named(self, values: Sequence[Any]) -> dict[str, Any]:
        """Return an instance that `read` took as a list, as an object."""
        return dict(zip(self._names if len(values) == len(self._names) else self._full_row, values, strict=True))

    def unread_keys(self, instance: Any) -> list[Any]:
        """Return the keys that `read` passed over in an instance."""
        if not isinstance(instance, Mapping) or len(instance) == len(self._names):
            return []
        read = set(self._names if all(name in instance for name in self._names) else self._matched(tuple(instance)))
        return [key for key in instance if key not in read]

    def _cells(self, instance: Any, matches: dict[tuple[Any, ...], list[Any]]) -> Sequence[Any]:
        if isinstance(instance, Mapping):
            try:
                return [instance[name] for name in self._names]
            except KeyError:
                keys = tuple(instance)
            if keys not in matches:
                matches[keys] = self._match(keys)
            return [instance[key] for key in matches[keys]]
        if isinstance(instance, list | tuple | np.ndarray) and len(instance) == len(self._names):
            return list(instance)
        if isinstance(instance, list | tuple | np.ndarray) and 0 < len(instance) == len(self._full_row):
            return self._cells(self.named(list(instance)), matches)
        raise DataError(
            f"An instance is an object, or a list of {counted(len(self._names), 'value')}, "
            f"for the features {listed(self._names)}."
        )

    def _match(self, keys: Sequence[Any]) -> list[Any]:
        if len(keys) > self._limits.table_columns:
            raise LimitError(f"An instance has {len(keys):,} keys, and the limit is {self._limits.table_columns:,}.")
        by_name = {str(key): key for key in keys}
        found = match_names(self._names, list(by_name), exported=True)
        absent = [name for name in self._names if name not in found]
        if absent:
            others = f" So {'is' if len(absent) == 2 else 'are'} {listed(absent[1:])}." if absent[1:] else ""
            nearest = suggestion(absent[0], sorted(by_name.keys() - found.values()))
            raise DataError(
                f"Feature {quoted(absent[0])} is absent.{nearest}{others} "
                "Give every feature, as null if its value is missing."
            )
        return [by_name[found[name]] for name in self._names]

    def _read_row(self, cells: Sequence[Any]) -> tuple[Row, list[str]]:
        row: Row = {}
        warnings = []
        for (column, levels, name, low, high, types), cell in zip(self._plans, cells, strict=True):
            if type(cell) in types and low <= cell <= high:
                row[name] = float(cell)
                continue
            try:
                value = row[column.name] = _text(levels, cell) if column.type == "text" else _number(column, cell)
            except _BadValue as fault:
                raise DataError(f"Feature {quoted(column.name)}: {quoted(cell)} {fault}.") from None
            if value is None:
                if not column.accepts_missing:
                    warnings.append(missing_warning(column, 1))
            elif column.known_levels:
                level = value if isinstance(value, str) else number_level(value)
                if levels.is_unknown(level):
                    warnings.append(levels.unknown_warning({level: 1}))
        return row, warnings


def _plain_numbers(column: Column) -> tuple[float, float, tuple[type, ...]]:
    """Return the range and the types of the cells that need no closer look, as nearly all do."""
    types = {"float": (float, int), "integer": (int,)}.get(column.type, ())
    low, high = column.range or (-sys.float_info.max, sys.float_info.max)
    return low, high, () if column.known_levels else types


def _text(levels: Levels, cell: Any) -> Value:
    try:
        return levels.spell(cell)
    except ValueError:
        raise _BadValue("is not text. Give one string") from None


def _number(column: Column, cell: Any) -> Value:
    if isinstance(cell, str | bool | np.bool_):
        number = _parse(column, str(cell).strip())
    elif isinstance(cell, NUMBER_TYPES):
        number = spellings.as_float(cell)
    elif cell is None:
        return None
    else:
        raise _BadValue(spellings.not_a_value(column))
    if math.isnan(number):
        return None
    if fault := spellings.number_fault(column, number):
        raise _BadValue(fault)
    return bool(number) if column.type == "boolean" else number


def _parse(column: Column, text: str) -> float:
    word = text.lower()
    if word in spellings.MISSING:
        return math.nan
    if word in spellings.BOOLEANS and (column.is_flag or column.type == "boolean"):
        return spellings.BOOLEANS[word]
    numbers = spellings.readings(text)
    if not numbers:
        raise _BadValue(spellings.not_a_value(column))
    if len(numbers) == 2 and "," in text:
        raise _BadValue(f"{spellings.either_reading(text)}. Send it as a JSON number")
    return numbers["."] if "." in numbers else numbers[","]
