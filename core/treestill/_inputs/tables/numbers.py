"""Turns cells into numbers, with one decimal mark for the whole table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treestill._base.arrays import Floats, Mask
from treestill._base.wording import pasteable, quoted
from treestill._inputs.tables import spellings
from treestill._inputs.tables.column import Column
from treestill._inputs.tables.levels import NUMBER_TYPES
from treestill._inputs.tables.raw import Body, Cells

_MISSING = pa.array(sorted(spellings.MISSING))
_BOOLEAN_WORDS = pa.array(list(spellings.BOOLEANS))
_BOOLEAN_VALUES = np.array(list(spellings.BOOLEANS.values()))
_MARK_NAMES = {".": "point", ",": "comma"}


def _mask(flags: Any) -> Mask:
    return np.array(pc.fill_null(flags, False))


def _first(mask: Mask) -> int:
    return int(mask.argmax())


def _split(cells: Cells) -> tuple[Floats, Any]:
    """Return the cells that are numbers already, and the text of the others (None if there is none)."""
    if not isinstance(cells, np.ndarray):
        kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind):
            return np.array(cells.cast(kind).cast(pa.float64(), safe=False), dtype=np.float64), None
        if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_boolean(kind):
            return np.full(len(cells), np.nan), cells.cast(pa.large_string())
        cells = cells.to_pylist()
    typed = [isinstance(cell, NUMBER_TYPES) and not isinstance(cell, bool) for cell in cells]
    numbers = [spellings.as_float(cell) if known else np.nan for cell, known in zip(cells, typed, strict=True)]
    texts = [
        None if known or cell is None else str(cell).encode(errors="replace")
        for cell, known in zip(cells, typed, strict=True)
    ]
    return np.array(numbers, dtype=np.float64), pa.array(texts, pa.large_string()) if any(texts) else None


class NumberCells:
    """One column on its way to numbers. `text` keeps the cells that depend on the decimal mark."""

    def __init__(self, cells: Cells) -> None:
        self.numbers, text = _split(cells)
        self.booleans = np.zeros(len(self.numbers), dtype=bool)
        self.text: Any = None if text is None else self._without_words(pc.utf8_trim_whitespace(text))

    def _without_words(self, text: Any) -> Any:
        words = pc.utf8_lower(text)
        positions = pc.index_in(words, _BOOLEAN_WORDS)
        self.booleans = _mask(pc.is_valid(positions))
        self.numbers[self.booleans] = _BOOLEAN_VALUES[np.array(pc.drop_null(positions), dtype=np.intp)]
        return pc.if_else(pc.or_(pc.is_in(words, _MISSING), pc.is_valid(positions)), None, text)

    def matching(self, pattern: str) -> Mask:
        return _mask(pc.match_substring_regex(self.text, pattern))

    @cached_property
    def fits(self) -> dict[str, Mask]:
        return {mark: self.matching(pattern) for mark, pattern in spellings.NUMBER.items()}

    @cached_property
    def written(self) -> Mask:
        return _mask(pc.is_valid(self.text))

    def words(self) -> Mask:
        """Mark the cells that are no number under either decimal mark."""
        return self.written & ~self.fits["."] & ~self.fits[","]

    def parse_plain(self) -> bool:
        """Fill in `numbers` if Arrow can read every cell as it stands."""
        try:
            self._fill(self.text)
        except pa.ArrowInvalid:
            return False
        return not np.isnan(self.numbers[self.written]).any()

    def parse(self, mark: str) -> None:
        text = pc.replace_substring_regex(self.text, f"{spellings.GROUPING}|[{spellings.OTHER_MARK[mark]}]", "")
        self._fill(pc.replace_substring(pc.replace_substring(text, mark, "."), spellings.MINUS, "-"))

    def _fill(self, text: Any) -> None:
        np.copyto(self.numbers, np.asarray(text.cast(pa.float64())), where=self.written)


@dataclass(frozen=True)
class _Mark:
    mark: str
    reason: str = ""  # Empty where nothing in the table or the config shows it.
    declared: bool = False


def read_numbers(body: Body, columns: Sequence[Column], decimal: str | None, semicolons: bool) -> dict[str, Floats]:
    if not semicolons and decimal != "," and (numbers := _read_plain(body, columns)) is not None:
        return numbers
    cells = {column.name: NumberCells(body.cells[column.name]) for column in columns}
    written = {name: each for name, each in cells.items() if each.text is not None}
    for column in columns:
        if column.name in written and (words := written[column.name].words()).any():
            raise body.fault(column.name, _first(words), spellings.not_a_value(column))
    mark = _Mark(decimal, "the config says so", declared=True) if decimal else _find_mark(body, written)
    for name, each in written.items():
        _refuse_other_readings(body, name, each, mark, semicolons)
        each.parse(mark.mark)
    return {column.name: _checked(body, column, cells[column.name]) for column in columns}


def _read_plain(body: Body, columns: Sequence[Column]) -> dict[str, Floats] | None:
    """Read a table whose numbers are all written as programs write them: quickly, and one column at a time."""
    numbers = {}
    for column in columns:
        cells = NumberCells(body.cells[column.name])
        if cells.text is not None and not cells.parse_plain():
            return None
        numbers[column.name] = _checked(body, column, cells)
    return numbers


def _find_mark(body: Body, columns: dict[str, NumberCells]) -> _Mark:
    """Return the mark that most cells leave no doubt about."""
    votes = dict.fromkeys(spellings.NUMBER, 0)
    reasons: dict[str, str] = {}
    for name, cells in columns.items():
        for mark, other in spellings.OTHER_MARK.items():
            if (telling := cells.fits[mark] & ~cells.fits[other]).any():
                votes[mark] += int(telling.sum())
                index = _first(telling)
                reasons.setdefault(mark, f"{body.place(name, index)} has {quoted(body.value(name, index))}")
    mark = max(votes, key=votes.__getitem__)
    return _Mark(mark, reasons.get(mark, ""))


def _refuse_other_readings(body: Body, name: str, cells: NumberCells, found: _Mark, semicolons: bool) -> None:
    mark, other = found.mark, spellings.OTHER_MARK[found.mark]
    if (misfits := cells.written & ~cells.fits[mark]).any():
        complaint = f"does not fit a decimal {_MARK_NAMES[mark]}, which the table uses: {found.reason}"
        raise body.fault(name, _first(misfits), f"{complaint}. Write all numbers the same way")
    if found.declared:
        return
    has_other = cells.matching(f"[{other}]")
    # 1,234 among decimal points is a thousand only where the same column groups its digits beyond doubt.
    doubtful = has_other & (not (has_other & ~cells.fits[other]).any())
    if semicolons and not found.reason:
        doubtful |= cells.matching(f"[{mark}]")
    if doubtful.any():
        index = _first(doubtful)
        complaint = (
            f"{spellings.either_reading(cells.text[index].as_py())}. Remove the thousands separators, or give the "
            f"decimal mark in the config: {pasteable(decimal='.')} or {pasteable(decimal=',')}"
        )
        raise body.fault(name, index, complaint)


def _checked(body: Body, column: Column, cells: NumberCells) -> Floats:
    """Return the numbers, if the model's input can hold them all."""
    numbers, booleans = cells.numbers, cells.booleans
    present = ~np.isnan(numbers)
    beyond_flags = present & (numbers != 0) & (numbers != 1)
    if column.type == "boolean":
        unfit = beyond_flags
    elif booleans.any() and beyond_flags.any():
        raise body.fault(column.name, _first(booleans), spellings.not_a_value(column))
    else:
        unfit = np.isinf(numbers)
        if column.range:
            unfit |= (numbers < column.range[0]) | (numbers > column.range[1])
        if column.type == "integer":
            unfit |= present & (numbers != np.floor(numbers))
    if unfit.any():
        index = _first(unfit)
        raise body.fault(column.name, index, str(spellings.number_fault(column, float(numbers[index]))))
    return numbers
