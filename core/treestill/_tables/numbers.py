"""Turns cells into numbers, with one decimal mark for the whole table."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treestill._base.arrays import Floats, Mask
from treestill._tables import spellings
from treestill._tables.column import Column
from treestill._tables.levels import NUMBER_TYPES
from treestill._tables.raw import Body, Cells

_MISSING = pa.array(sorted(spellings.MISSING))
_WORDS = pa.array([*spellings.BOOLEANS, *spellings.INFINITIES])
_WORD_VALUES = np.array([*spellings.BOOLEANS.values(), *spellings.INFINITIES.values()])
_MARK_NAMES = {".": "point", ",": "comma"}


def mask_of(flags: Any) -> Mask:
    return np.array(pc.fill_null(flags, False))


def _split(cells: Cells) -> tuple[Floats, Any]:
    """Return the cells that are numbers already, and the text of the others (None if there is none)."""
    if not isinstance(cells, np.ndarray):
        kind = cells.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind):
            return np.array(cells.cast(pa.float64(), safe=False), dtype=np.float64), None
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
    """One column on its way to numbers. `text` keeps the cells that depend on the decimal mark.

    It `is_plain` if they are written as programs write them. Then `numbers` has them already, read with a point.
    """

    def __init__(self, cells: Cells) -> None:
        self.numbers, text = _split(cells)
        self.booleans = np.zeros(len(self.numbers), dtype=bool)
        self.text: Any = None if text is None else pc.if_else(pc.equal(text, ""), None, text)
        self.is_plain = text is None or self._parse_plain()
        if not self.is_plain:
            self.text = self._without_words(pc.utf8_trim_whitespace(text))
            self.is_plain = self._parse_plain()

    def _without_words(self, text: Any) -> Any:
        words = pc.utf8_lower(text)
        positions = pc.index_in(words, _WORDS)
        known = mask_of(pc.is_valid(positions))
        self.numbers[known] = _WORD_VALUES[np.array(pc.drop_null(positions), dtype=np.intp)]
        self.booleans = known & np.isfinite(self.numbers)
        return pc.if_else(pc.or_(pc.is_in(words, _MISSING), pc.is_valid(positions)), None, text)

    def matching(self, pattern: str) -> Mask:
        return mask_of(pc.match_substring_regex(self.text, pattern))

    @cached_property
    def fits(self) -> dict[str, Mask]:
        return {mark: self.matching(pattern) for mark, pattern in spellings.NUMBER.items()}

    @property
    def written(self) -> Mask:
        return mask_of(pc.is_valid(self.text))

    def words(self) -> Mask:
        """Mark the cells that are no number under either decimal mark."""
        return self.written & ~self.fits["."] & ~self.fits[","]

    def parse(self, mark: str, but: Mask) -> None:
        text = pc.if_else(pa.array(but), None, self.text)
        text = pc.replace_substring_regex(text, f"{spellings.GROUPING}|[{spellings.OTHER_MARK[mark]}]", "")
        text = pc.replace_substring(pc.replace_substring(text, mark, "."), spellings.MINUS, "-")
        np.copyto(self.numbers, np.asarray(text.cast(pa.float64())), where=self.written)

    def _parse_plain(self) -> bool:
        try:
            self.text[:100].cast(pa.float64())  # Arrow is slow to fail on many cells.
            numbers = np.asarray(self.text.cast(pa.float64()))
        except pa.ArrowInvalid:
            return False
        if is_plain := np.isfinite(numbers).sum() == len(numbers) - self.text.null_count:
            np.copyto(self.numbers, numbers, where=np.isfinite(numbers))
        return bool(is_plain)


class Notation:
    """A table's decimal mark: the config's, or else the one that most cells leave no doubt about."""

    def __init__(self, declared: str | None, semicolons: bool) -> None:
        self._declared, self._semicolons = declared, semicolons
        self.is_plain = declared == "." or not (declared or semicolons)  # So far, and so nothing had to be counted.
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
    def takes_points(self) -> bool:
        """Whether a plain number has only one reading."""
        return self.mark == "." and bool(self.reason or not self._semicolons)

    @property
    def misfit(self) -> str:
        return f"does not fit a decimal {_MARK_NAMES[self.mark]}, which the table uses"

    def learn(self, body: Body, names: Sequence[str]) -> None:
        self.is_plain = self.is_plain and all(NumberCells(body.cells[name]).is_plain for name in names)
        for name in () if self.is_plain or self._declared else names:
            if (cells := NumberCells(body.cells[name])).text is not None:
                self._count(body, name, cells)

    def _count(self, body: Body, name: str, cells: NumberCells) -> None:
        for mark, other in spellings.OTHER_MARK.items():
            if (decisive := cells.fits[mark] & ~cells.fits[other]).any():
                self._votes[mark] += int(decisive.sum())
                index = int(decisive.argmax())
                self._reasons.setdefault(mark, f"{body.place(name, index)} has {body.shown(name, index, 'one')}")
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


def unfit_numbers(column: Column, numbers: Floats) -> Mask:
    """Mark those that the model's input cannot hold."""
    if column.type == "boolean":
        return beyond_flags(numbers)
    unfit = np.isinf(numbers)
    if column.range:
        unfit |= (numbers < column.range[0]) | (numbers > column.range[1])
    if column.type == "integer":
        unfit |= ~np.isnan(numbers) & (numbers != np.floor(numbers))
    return unfit


def beyond_flags(numbers: Floats) -> Mask:
    return ~np.isnan(numbers) & (numbers != 0) & (numbers != 1)
