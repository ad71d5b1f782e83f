"""Finds cells that stand for a known level or for a gap, and that a model would take for a new level."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from treestill._base.arrays import Columns
from treestill._base.errors import DataError
from treestill._base.wording import quoted, telling
from treestill._tables.column import Column, Table
from treestill._tables.spellings import MISSING
from treestill._tree.document import Feature

Voucher = Callable[[int, "Misspelling"], bool]

_SPACES = re.compile(r"[\s\u200b\u2060\ufeff]+")
# A spreadsheet drops a code's leading zeros, and a data frame with gaps adds a decimal.
_WHOLE_NUMBER = re.compile(r"([0-9]+)(?:\.0)?")
_UNLESS = "If production was given this very text, send its score with the row, and the model file will confirm it."


class Misspelling(NamedTuple):
    """`meant` is the known level. It is empty where that may name a person, and None for a missing value."""

    column: str
    text: str
    meant: str | None

    @property
    def complaint(self) -> str:
        """It quotes no cell."""
        if self.meant is None:
            return "is a spelling of missing, which the model would take for a level. Leave it empty or null"
        return "differs from a known level only in case, spaces or zeros, so the model would misread it. Respell it"

    def __str__(self) -> str:
        meant = telling(f" as {quoted(self.meant)}", "") if self.meant else ""
        return f"{telling(quoted(self.text))} {self.complaint}{meant}."


class Spellcheck:
    """A level is known if the model's encoder or the reference rows have it, however odd it looks."""

    def __init__(self, columns: Sequence[Column], features: Sequence[Feature]) -> None:
        seen = {feature["name"]: feature.get("levels", ()) for feature in features}
        self._columns: dict[str, tuple[frozenset[str], dict[str, str]]] = {}
        for column in columns:
            # The encoder's spelling comes last, and so is the one that is offered.
            levels = [*seen.get(column.name, ()), *(column.known_levels or ())]
            if column.type == "text" and levels and not column.free_text:
                meanings = {_essence(level): "" if column.identifiers else level for level in levels}
                self._columns[column.name] = frozenset([*levels, column.missing_text]), meanings

    def of_cell(self, name: str, cell: Any) -> Misspelling | None:
        if not isinstance(cell, str) or name not in self._columns:
            return None
        known, meanings = self._columns[name]
        if cell in known:
            return None
        essence = _essence(cell)
        return Misspelling(name, cell, meanings.get(essence)) if essence in meanings or essence in MISSING else None

    def of_row(self, row: Mapping[str, Any]) -> list[Misspelling]:
        return [found for name in self._columns if (found := self.of_cell(name, row[name]))]

    def of_rows(self, columns: Columns) -> dict[int, list[Misspelling]]:
        """Return those of each row that has any, in order."""
        found: dict[int, list[Misspelling]] = {}
        for name in self._columns:
            cells = columns[name].tolist()
            odd = {cell: misspelling for cell in set(cells) if (misspelling := self.of_cell(name, cell))}
            for row, cell in enumerate(cells if odd else ()):
                if cell in odd:
                    found.setdefault(row, []).append(odd[cell])
        return dict(sorted(found.items()))

    def check_rows(self, columns: Columns, is_as_production_saw: Voucher | None = None) -> None:
        """Refuse the first misspelling in a request's typed rows, but for those that the caller can vouch for."""
        for index, misspellings in self.of_rows(columns).items():
            for found in misspellings:
                if not (is_as_production_saw and is_as_production_saw(index, found)):
                    unless = f" {_UNLESS}" if is_as_production_saw else ""
                    raise DataError(f"instances[{index}]: Feature {quoted(found.column)}: {found}{unless}")

    def check_table(self, table: Table) -> None:
        for name in self._columns:
            cells = table.columns[name].tolist()
            for cell in dict.fromkeys(cells):
                if found := self.of_cell(name, cell):
                    raise DataError(f"In row {table.row_numbers[cells.index(cell)]}, column {quoted(name)}: {found}")


def _essence(level: str) -> str:
    """Punctuation stays, as the grade A+ is not A."""
    text = _SPACES.sub("", unicodedata.normalize("NFKC", level).casefold())
    return number[1].lstrip("0") or "0" if (number := _WHOLE_NUMBER.fullmatch(text)) else text
