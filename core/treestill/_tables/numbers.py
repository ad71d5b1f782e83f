"""Turns cells into numbers, with one decimal mark for the whole table."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treestill._base.arrays import Floats, Mask
from treestill._base.wording import pasteable, quoted, telling
from treestill._tables import spellings
from treestill._tables.column import Column
from treestill._tables.levels import NUMBER_TYPES
from treestill._tables.raw import Body, Cells

_MISSING = pa.array(sorted(spellings.MISSING))
_WORDS = pa.array([*spellings.BOOLEANS, *spellings.INFINITIES])
_WORD_VALUES = np.array([*spellings.BOOLEANS.values(), *spellings.INFINITIES.values()])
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
        positions = pc.index_in(words, _WORDS)
        known = _mask(pc.is_valid(positions))
        self.numbers[known] = _WORD_VALUES[np.array(pc.drop_null(positions), dtype=np.intp)]
        self.booleans = known & np.isfinite(self.numbers)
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

    def leave_out(self, cells: Mask) -> None:
        """Let these be read as missing."""
        self.text = pc.if_else(pa.array(cells), None, self.text)
        self.written = self.written & ~cells

    def parse(self, mark: str) -> None:
        text = pc.replace_substring_regex(self.text, f"{spellings.GROUPING}|[{spellings.OTHER_MARK[mark]}]", "")
        self._fill(pc.replace_substring(pc.replace_substring(text, mark, "."), spellings.MINUS, "-"))

    def _fill(self, text: Any) -> None:
        np.copyto(self.numbers, np.asarray(text.cast(pa.float64())), where=self.written)


class Notation:
    """A table's decimal mark: the config's, or else the one that most cells leave no doubt about."""

    def __init__(self, declared: str | None, semicolons: bool) -> None:
        self._declared, self._semicolons = declared, semicolons
        self._votes = dict.fromkeys(spellings.NUMBER, 0)
        self._reasons = {declared: "the config says so"} if declared else {}
        self._grouping: set[tuple[str, str]] = set()  # Columns, each with a mark that groups its digits beyond doubt.

    @property
    def mark(self) -> str:
        return self._declared or max(self._votes, key=self._votes.__getitem__)

    @property
    def reason(self) -> str:
        """Empty where nothing in the table or the config shows the mark."""
        return self._reasons.get(self.mark, "")

    @property
    def misfit(self) -> str:
        return f"does not fit a decimal {_MARK_NAMES[self.mark]}, which the table uses"

    def learn(self, body: Body, name: str, cells: NumberCells) -> None:
        for mark, other in spellings.OTHER_MARK.items():
            if not self._declared and (decisive := cells.fits[mark] & ~cells.fits[other]).any():
                self._votes[mark] += int(decisive.sum())
                index = _first(decisive)
                cell = telling(quoted(body.value(name, index)), "one")
                self._reasons.setdefault(mark, f"{body.place(name, index)} has {cell}")
                if (decisive & cells.matching(f"[{other}]")).any():
                    self._grouping.add((name, other))

    def doubtful(self, name: str, cells: NumberCells) -> Mask:
        """1,234 among decimal points is a thousand only where the same column groups its digits beyond doubt."""
        other = spellings.OTHER_MARK[self.mark]
        doubtful = np.zeros(len(cells.numbers), dtype=bool)
        if not self._declared and (name, other) not in self._grouping:
            doubtful |= cells.matching(f"[{other}]")
        if self._semicolons and not self.reason:
            doubtful |= cells.matching(f"[{self.mark}]")
        return doubtful


def read_numbers(body: Body, columns: Sequence[Column], decimal: str | None, semicolons: bool) -> dict[str, Floats]:
    if not semicolons and decimal != "," and (numbers := _read_plain(body, columns)) is not None:
        return numbers
    cells = {column.name: NumberCells(body.cells[column.name]) for column in columns}
    written = {name: each for name, each in cells.items() if each.text is not None}
    notation = Notation(decimal, semicolons)
    for column in columns:
        if column.name in written:
            if (words := written[column.name].words()).any():
                raise body.fault(column.name, _first(words), spellings.not_a_value(column))
            notation.learn(body, column.name, written[column.name])
    for name, each in written.items():
        _refuse_other_readings(body, name, each, notation)
        each.parse(notation.mark)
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


def _refuse_other_readings(body: Body, name: str, cells: NumberCells, notation: Notation) -> None:
    if (misfits := cells.written & ~cells.fits[notation.mark]).any():
        complaint = f"{notation.misfit}: {notation.reason}. Write all numbers the same way"
        raise body.fault(name, _first(misfits), complaint)
    if (doubtful := notation.doubtful(name, cells)).any():
        index = _first(doubtful)
        readings = telling(spellings.either_reading(cells.text[index].as_py()), "could be a fraction or thousands")
        complaint = (
            f"{readings}. Remove the thousands separators, or give the "
            f"decimal mark in the config: {pasteable(decimal='.')} or {pasteable(decimal=',')}"
        )
        raise body.fault(name, index, complaint)


def _checked(body: Body, column: Column, cells: NumberCells) -> Floats:
    """Return the numbers, if the model's input can hold all that are finite."""
    numbers, booleans = cells.numbers, cells.booleans
    if column.type != "boolean" and booleans.any() and _beyond_flags(numbers).any():
        raise body.fault(column.name, _first(booleans), spellings.not_a_value(column))
    unfit = unfit_numbers(column, numbers)
    if column.is_number and unfit.any():
        unfit &= ~np.isinf(numbers)
    if unfit.any():
        index = _first(unfit)
        raise body.fault(column.name, index, str(spellings.number_fault(column, float(numbers[index]))))
    return numbers


def unfit_numbers(column: Column, numbers: Floats) -> Mask:
    """Mark those that the model's input cannot hold."""
    if column.type == "boolean":
        return _beyond_flags(numbers)
    unfit = np.isinf(numbers)
    if column.range:
        unfit |= (numbers < column.range[0]) | (numbers > column.range[1])
    if column.type == "integer":
        unfit |= ~np.isnan(numbers) & (numbers != np.floor(numbers))
    return unfit


def _beyond_flags(numbers: Floats) -> Mask:
    return ~np.isnan(numbers) & (numbers != 0) & (numbers != 1)
