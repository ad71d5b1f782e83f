"""Types the cells of a table or a batch file, a column at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treestill._base.arrays import Floats, Mask
from treestill._base.errors import DataError, proposing
from treestill._base.wording import quoted, telling
from treestill._tables import spellings
from treestill._tables.column import Column
from treestill._tables.levels import Levels
from treestill._tables.numbers import Notation, NumberCells, beyond_flags, mask_of, unfit_numbers
from treestill._tables.raw import Body, Cells

_TWO_READINGS = "has a mark that could group digits or be the decimal mark"


class CellReader:
    """A table's first fault is raised. A batch keeps each row's first in `faults`, by index and without its cell."""

    def __init__(self, body: Body, notation: Notation, *, padded: bool, is_batch: bool = False) -> None:
        self._body, self._notation, self._padded, self._is_batch = body, notation, padded, is_batch
        self.faults: dict[int, str] = {}

    def read(self, column: Column, longest_text: float = math.inf) -> Any:
        if column.type == "text":
            return self._texts(column, longest_text)
        numbers = self._numbers(column)
        return np.where(np.isnan(numbers), np.array(None), numbers == 1) if column.type == "boolean" else numbers

    def refuse(self, name: str, rows: Mask, complaint: str | Callable[[int], str | None]) -> None:
        for index in np.flatnonzero(rows).tolist():
            words = complaint(index) if callable(complaint) else complaint
            if not self._is_batch:
                raise DataError(f"{self._body.naming(name, index)} {words}.")
            self.faults.setdefault(index, f"The value of {quoted(name)} {words}.")

    def _texts(self, column: Column, longest: float) -> Any:
        levels = Levels(column)
        codes, values = distinct_cells(self._body.cells[column.name])
        spelled, unsure = _as_they_stand(values, self._padded, longest, levels)
        is_bad, is_long, has_nul = np.zeros((3, len(spelled)), dtype=bool)
        for code in np.flatnonzero(unsure).tolist():
            try:
                spelled[code] = levels.spell(spelled[code], self._padded)
                is_long[code] = len(spelled[code] or "") > longest
                has_nul[code] = "\0" in (spelled[code] or "") and not (
                    column.free_text or spelled[code] in levels.known
                )
            except ValueError:
                is_bad[code] = True
        spelled[is_bad | is_long | has_nul] = None
        self.refuse(column.name, is_bad[codes], spellings.NOT_TEXT)
        self.refuse(column.name, is_long[codes], f"is past the limit of {longest:,} characters")
        self.refuse(column.name, has_nul[codes], "holds a NUL character. Remove it")
        return spelled[codes]

    def _numbers(self, column: Column) -> Floats:
        name, cells = column.name, NumberCells(self._body.cells[column.name])
        if cells.text is not None and not (cells.is_plain and self._notation.takes_points):
            self._parse(column, cells)
        numbers = cells.numbers
        # A whole table shows for itself whether a column is a flag, and leaves out its infinite rows.
        is_flag = column.is_flag if self._is_batch else not beyond_flags(numbers).any()
        if not (is_flag or column.type == "boolean"):
            self.refuse(name, cells.booleans, spellings.not_a_value(column))
        unfit = unfit_numbers(column, numbers)
        if column.is_number and not self._is_batch:
            unfit &= ~np.isinf(numbers)
        self.refuse(name, unfit, lambda index: spellings.number_fault(column, float(numbers[index])))
        return numbers

    def _parse(self, column: Column, cells: NumberCells) -> None:
        name, notation = column.name, self._notation
        misfits, doubtful = cells.written & ~cells.fits[notation.mark], notation.doubtful(name, cells)
        reason = "" if self._is_batch else f": {notation.reason}"
        self.refuse(name, cells.words(), spellings.not_a_value(column))
        self.refuse(name, misfits, f"{notation.misfit}{reason}. Write all numbers the same way")
        if doubtful.any() and not self._is_batch:
            index = int(doubtful.argmax())
            readings = telling(spellings.either_reading(cells.text[index].as_py()), _TWO_READINGS)
            raise DataError(
                f"{self._body.naming(name, index)} {readings}. Remove the thousands separators, or give the "
                "decimal mark.",
                **proposing({"decimal": "."}, {"decimal": ","}),
            )
        self.refuse(name, doubtful, f"{_TWO_READINGS}. Remove the thousands separators, or give 'decimal'")
        cells.parse(notation.mark, but=misfits)


def distinct_cells(cells: Cells) -> tuple[Any, Any]:
    """Return an index for each cell, and the cells that they point to."""
    if not isinstance(cells, np.ndarray):
        try:
            values = pc.unique(cells)
            return np.array(pc.index_in(cells, values)), values
        except pa.ArrowNotImplementedError:
            pass
    return np.arange(len(cells)), cells


def _as_they_stand(values: Cells, padded: bool, longest: float, levels: Levels) -> tuple[Any, Mask]:
    """Return the cells as objects, and mark those that may have to be respelled or refused."""
    if not isinstance(values, np.ndarray):
        if pa.types.is_integer(values.type) and not levels.known:
            values = values.cast(pa.string())
        if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
            odd = pa.array(["", "true", "false"], values.type)
            unsure = mask_of(pc.is_in(pc.ascii_lower(pc.utf8_trim_whitespace(values)), odd))
            unsure |= mask_of(pc.greater(pc.binary_length(values), longest)) | mask_of(pc.match_substring(values, "\0"))
            return np.array(values, dtype=object), unsure | padded
    return np.fromiter(values.tolist(), object, len(values)), np.ones(len(values), dtype=bool)
