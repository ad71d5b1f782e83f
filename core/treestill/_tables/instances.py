"""Reads the instances of a request, by the rules for a table's names and values."""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from treestill._base.arrays import Columns, Mask, Row, Value, take
from treestill._base.errors import DataError, LimitError
from treestill._base.limits import Limits
from treestill._base.wording import counted, listed, quoted
from treestill._tables import spellings
from treestill._tables.column import Column
from treestill._tables.levels import NUMBER_TYPES, Levels, missing_warning, number_level
from treestill._tables.names import match_names, suggestion


class Instances:
    """Typed rows: `cells` has each one's values, in the order of the model's columns."""

    def __init__(
        self, cells: Sequence[Sequence[Value]], reader: "InstanceReader", columns: Columns | None = None
    ) -> None:
        self.cells, self._reader = cells, reader
        if columns is not None:
            typed = zip(reader.columns, columns.values(), strict=True)
            self.columns = {one.name: np.asarray(own, np.float64 if one.is_number else object) for one, own in typed}

    def take(self, rows: slice) -> "Instances":
        return Instances(self.cells[rows], self._reader, take(self.columns, rows))

    def __len__(self) -> int:
        return len(self.cells)

    def row(self, at: int) -> Row:
        """A file's whole numbers become floats, as a request's do."""
        cells = (float(cell) if type(cell) is int else cell for cell in self.cells[at])
        return dict(zip(self._reader.names, cells, strict=True))

    @cached_property
    def rows(self) -> list[Row]:
        return [*map(self.row, range(len(self)))]

    @cached_property
    def columns(self) -> Columns:
        table = np.array(self.cells, dtype=object).reshape(len(self), len(self._reader.names)).T
        numbers = iter(table[self._reader.numbers].astype(np.float64))
        return {one.name: next(numbers) if one.is_number else table[at] for at, one in enumerate(self._reader.columns)}

    @property
    def warnings(self) -> dict[int, dict[str, str]]:
        """By row and column, the gaps that the model cannot take and the levels that its encoder does not know."""
        return self._oddities[0]

    @property
    def refused(self) -> Mask:
        """The rows that the model is known to give no answer for."""
        return self._oddities[1]

    @cached_property
    def _oddities(self) -> tuple[dict[int, dict[str, str]], Mask]:
        warnings: dict[int, dict[str, str]] = {}
        refused = np.zeros(len(self), dtype=bool)
        for at, column, levels in self._reader.choosy:
            cells = [row[at] for row in self.cells]
            odd: dict[Value, str] = {}
            for cell in set(cells):
                if cell is None:
                    odd |= {} if column.accepts_missing else {cell: missing_warning(column, 1)}
                elif column.known_levels and levels.is_unknown(
                    level := cell if type(cell) is str else number_level(cell)
                ):
                    odd[cell] = levels.unknown_warning({level: 1})
            for row, cell in enumerate(cells if odd else ()):
                if cell in odd:
                    warnings.setdefault(row, {})[column.name] = odd[cell]
                    refused[row] |= cell is None or not column.accepts_unknown
        return warnings, refused


class BadValue(Exception):
    """Carries the end of a sentence about a value."""


class InstanceReader:
    """Build one for a model and use it from any thread."""

    def __init__(self, columns: Sequence[Column], limits: Limits, full_row: Sequence[str] = ()) -> None:
        """A list may also have a value for each of `full_row`, as it would for the model itself."""
        self.columns, self._full_row = columns, full_row
        self.names = [column.name for column in columns]
        self._plans = [(column, Levels(column), *_plain_numbers(column)) for column in columns]
        self.numbers = [at for at, column in enumerate(columns) if column.is_number]
        self.choosy = [
            (at, column, levels)
            for at, (column, levels, *_) in enumerate(self._plans)
            if column.known_levels or not column.accepts_missing
        ]
        self._limits = limits
        self._matched = lru_cache(4)(self._match)

    def read(self, instances: Sequence[Any]) -> Instances:
        """Read objects of feature names and values, or lists of values in the order of the model's columns."""
        self._limits.check_instances(len(instances))
        rows: list[list[Value]] = []
        for index, instance in enumerate(instances):
            try:
                rows.append(self._read_row(self._cells(instance)))
            except DataError as error:
                raise DataError(f"instances[{index}]: {error}") from None
        return Instances(rows, self)

    def named(self, values: Sequence[Any]) -> dict[str, Any]:
        """Return an instance that `read` took as a list, as an object."""
        return dict(zip(self.names if len(values) == len(self.names) else self._full_row, values, strict=True))

    def unread_keys(self, instance: Any) -> list[Any]:
        """Return the keys that `read` passed over in an instance."""
        if not isinstance(instance, Mapping) or len(instance) == len(self.names):
            return []
        read = set(self.names if all(name in instance for name in self.names) else self._matched(tuple(instance)))
        return [key for key in instance if key not in read]

    def _cells(self, instance: Any) -> Sequence[Any]:
        if isinstance(instance, Mapping):
            try:
                return [instance[name] for name in self.names]
            except KeyError:
                return [instance[key] for key in self._matched(tuple(instance))]
        if isinstance(instance, list | tuple | np.ndarray) and len(instance) == len(self.names):
            return list(instance)
        if isinstance(instance, list | tuple | np.ndarray) and 0 < len(instance) == len(self._full_row):
            return self._cells(self.named(list(instance)))
        raise DataError(
            f"An instance is an object, or a list of {counted(len(self.names), 'value')}, "
            f"for the features {listed(self.names)}."
        )

    def _match(self, keys: Sequence[Any]) -> list[Any]:
        if len(keys) > self._limits.table_columns:
            raise LimitError(f"An instance has {len(keys):,} keys, and the limit is {self._limits.table_columns:,}.")
        by_name = {str(key): key for key in keys}
        found = match_names(self.names, list(by_name), exported=True)
        absent = [name for name in self.names if name not in found]
        if absent:
            others = f" So {'is' if len(absent) == 2 else 'are'} {listed(absent[1:])}." if absent[1:] else ""
            nearest = suggestion(absent[0], sorted(by_name.keys() - found.values()))
            raise DataError(
                f"Feature {quoted(absent[0])} is absent.{nearest}{others} "
                "Give every feature, as null if its value is missing."
            )
        return [by_name[found[name]] for name in self.names]

    def _read_row(self, cells: Sequence[Any]) -> list[Value]:
        row: list[Value] = []
        for (column, levels, low, high, types), cell in zip(self._plans, cells, strict=True):
            if type(cell) in types and low <= cell <= high:
                row.append(float(cell))
                continue
            try:
                row.append(read_cell(column, levels, cell))
            except BadValue as fault:
                raise DataError(f"Feature {quoted(column.name)}: {quoted(cell)} {fault}.") from None
        return row


def _plain_numbers(column: Column) -> tuple[float, float, tuple[type, ...]]:
    """Return the range and the types of the cells that need no closer look, as nearly all do."""
    types = {"float": (float, int), "integer": (int,)}.get(column.type, ())
    low, high = column.range or (-sys.float_info.max, sys.float_info.max)
    return low, high, types


def read_cell(column: Column, levels: Levels, cell: Any) -> Value:
    """Type a cell that stands alone, with no column around it to show its decimal mark."""
    if column.type != "text":
        return _number(column, cell)
    try:
        return levels.spell(cell)
    except ValueError:
        raise BadValue(spellings.NOT_TEXT) from None


def _number(column: Column, cell: Any) -> Value:
    if isinstance(cell, str | bool | np.bool_):
        number = _parse(column, str(cell).strip())
    elif isinstance(cell, NUMBER_TYPES):
        number = spellings.as_float(cell)
    elif cell is None:
        return None
    else:
        raise BadValue(spellings.not_a_value(column))
    if math.isnan(number):
        return None
    if fault := spellings.number_fault(column, number):
        raise BadValue(fault)
    return bool(number) if column.type == "boolean" else number


def _parse(column: Column, text: str) -> float:
    word = text.lower()
    if word in spellings.MISSING:
        return math.nan
    if word in spellings.BOOLEANS and (column.is_flag or column.type == "boolean"):
        return spellings.BOOLEANS[word]
    numbers = spellings.readings(text)
    if not numbers:
        raise BadValue(spellings.not_a_value(column))
    if len(numbers) == 2 and "," in text:
        raise BadValue(f"{spellings.either_reading(text)}. Send it as a JSON number")
    return numbers["."] if "." in numbers else numbers[","]
