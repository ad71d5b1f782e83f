"""Spells the cells of a text column, and compares levels with those that the model's encoder knows."""

from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np

from treestill._base.wording import TIME_TYPES, counted, listed, quoted, time_level
from treestill._tables.column import Column
from treestill._tables.names import loose_name, nearest_name
from treestill._tables.spellings import MISSING, readings

NUMBER_TYPES = (int, float, Decimal, np.integer, np.floating)
_LEVELS_NAMED = 5
_MANY_LEVELS = 60
_LEVELS_COMPARED = 1000


def number_level(number: Any) -> str:
    return str(int(number)) if abs(number) != float("inf") and number == int(number) else str(number)


class Levels:
    """The levels of one column."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self.known = frozenset(column.known_levels or ())
        # Spreadsheets and typed formats respell these two words, so their case means nothing.
        self._booleans = {level.lower(): level for level in sorted(self.known) if level.lower() in ("true", "false")}

    def spell(self, value: Any, padded: bool = False) -> str | None:
        """Return a cell as the text that the model is fed. Raises `ValueError` where it has no such form."""
        if isinstance(value, str):
            return self._spell_text(str(value), padded)
        if value is None:
            return None
        if isinstance(value, bool | np.bool_):
            return self._spell_text("true" if value else "false", padded)
        if isinstance(value, NUMBER_TYPES):
            return None if value != value else self._spell_number(value)
        if isinstance(value, bytes):
            return self._spell_text(value.decode(), padded)
        if isinstance(value, TIME_TYPES):
            return time_level(value)
        # The last two are of pandas, which serving does not import.
        if isinstance(value, UUID) or type(value).__name__ in ("Interval", "Period"):
            return str(value)
        raise ValueError(value)

    def _spell_text(self, text: str, padded: bool) -> str | None:
        if padded and text not in self.known:
            text = self._unpadded.get(text.strip(), text.strip())
        if text in self.known:
            return text or None
        text.encode()  # Half a surrogate pair, which JSON can carry, is not text.
        return self._booleans.get(text.lower(), text) if text.strip() else None

    def _spell_number(self, number: Any) -> str:
        level = number_level(number)
        return f"{level}.0" if level not in self.known and f"{level}.0" in self.known else level

    def is_unknown(self, level: str) -> bool:
        return bool(self.known) and level not in self.known and level != self._column.missing_text

    def unknown_warning(self, counts: Mapping[str, int]) -> str:
        """Name levels that the encoder does not know, given the rows of each, beside the nearest that it knows."""
        column = self._column
        commonest = sorted(counts, key=lambda level: -counts[level])[:_LEVELS_COMPARED]
        twins = [level for level in commonest if self._twin(level)]
        # Very many levels are identifiers, and a warning is stored for good: it does not copy them.
        are_many = len(counts) > 1 and max(len(counts), len(self.known)) > _MANY_LEVELS
        named = twins if are_many or column.identifiers else list(dict.fromkeys(twins + commonest))
        examples = "; ".join(map(self._beside_nearest, named[:_LEVELS_NAMED]))
        effect = "The model treats unknown levels alike" if column.accepts_unknown else "The model refuses such rows"
        return (
            f"Column {quoted(column.name)} has {counted(len(counts), 'level')} that the model's encoder does not know, "
            f"in {counted(sum(counts.values()), 'row')}{examples and ': '}{examples}. {effect}."
        )

    def _beside_nearest(self, level: str) -> str:
        known = self._column.known_levels or []
        nearest = self._twin(level)
        if nearest is None and level.lower() in MISSING:
            return f"{quoted(level)} (a level here: leave missing text empty)"
        if nearest is None and not self._column.is_number:
            nearest = nearest_name(level, known[:_LEVELS_COMPARED])
        if nearest is not None:
            return f"{quoted(level)} (it knows {quoted(nearest)})"
        return f"{quoted(level)} (it knows {listed(known, 8)})" if len(known) <= _MANY_LEVELS else quoted(level)

    def _twin(self, level: str) -> str | None:
        return self._by_essence.get(_essence(level))

    @cached_property
    def _by_essence(self) -> dict[str | float, str]:
        return {_essence(level): level for level in sorted(self.known)}

    @cached_property
    def _unpadded(self) -> dict[str, str]:
        return {level.strip(): level for level in sorted(self.known)}


def _essence(level: str) -> str | float:
    """What is left of a level when case, punctuation and leading zeros are ignored."""
    return readings(level.strip()).get(".", loose_name(level[:200]))


def missing_warning(column: Column, rows: int) -> str:
    return (
        f"Column {quoted(column.name)} is missing in {counted(rows, 'row')}, and the model's input has no way to take "
        "a missing value, so the model gives no answer there."
    )
