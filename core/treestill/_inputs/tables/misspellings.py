"""Finds cells that stand for a known level or for a gap, and that a model would take for a new level."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from treestill._base.errors import DataError
from treestill._base.wording import quoted
from treestill._inputs.tables.column import Column, Table
from treestill._inputs.tables.spellings import MISSING
from treestill._tree.document import Feature

SameOutput = Callable[[Sequence[float], Sequence[float]], bool]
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
        return f"{quoted(self.text)} {self.complaint}{f' as {quoted(self.meant)}' if self.meant else ''}."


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

    def check_rows(self, rows: Sequence[Mapping[str, Any]], is_as_production_saw: Voucher | None = None) -> None:
        """Refuse the first misspelling in a request's typed rows, but for those that the caller can vouch for."""
        for index, row in enumerate(rows if self._columns else ()):
            for found in self.of_row(row):
                if not (is_as_production_saw and is_as_production_saw(index, found)):
                    unless = f" {_UNLESS}" if is_as_production_saw else ""
                    raise DataError(f"instances[{index}]: Feature {quoted(found.column)}: {found}{unless}")

    def check_table(self, table: Table) -> None:
        for name in self._columns:
            cells = table.columns[name].tolist()
            for cell in dict.fromkeys(cells):
                if found := self.of_cell(name, cell):
                    raise DataError(f"In row {table.row_numbers[cells.index(cell)]}, column {quoted(name)}: {found}")


def by_scores(outputs: Any, scores: Sequence[Any] | None, same_output: SameOutput) -> Voucher:
    """Vouch for each row of a request whose output is its production score."""
    return lambda at, _: (
        outputs is not None and scores is not None and score_matches(outputs[at], scores[at], same_output)
    )


def score_matches(output: Sequence[float] | None, production: Any, same_output: SameOutput) -> bool:
    """Whether the black box gave a row production's score, which shows that production saw the row as it stands."""
    if output is None or production is None:
        return False
    scores = list(production) if isinstance(production, Sequence) else [production]
    if not all(isinstance(score, int | float) and abs(score) < 1e300 for score in scores):
        return False
    if (len(scores), len(output)) == (1, 2):
        scores = [1 - scores[0], scores[0]]
    return len(scores) == len(output) and same_output(output, scores)


def _essence(level: str) -> str:
    """Punctuation stays, as the grade A+ is not A."""
    text = _SPACES.sub("", unicodedata.normalize("NFKC", level).casefold())
    return number[1].lstrip("0") or "0" if (number := _WHOLE_NUMBER.fullmatch(text)) else text
