"""Reads what a person typed. A person can be asked, so nothing is guessed that a table's reader would have to guess."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from treestill._base.arrays import Value
from treestill._base.errors import DataError
from treestill._base.limits import Limits
from treestill._base.wording import counted, listed, quoted
from treestill._tables import spellings
from treestill._tables.column import Column
from treestill._tables.instances import BadValue, read_cell
from treestill._tables.levels import Levels
from treestill._tables.names import match_names, nearest_name, suggestion
from treestill._tree.conditions import exact_number
from treestill._tree.document import Feature
from treestill._tree.encoding import level_of

_LEVELS_COMPARED = 1000


@dataclass(frozen=True)
class Doubt:
    """Why a text was not read. `meanings` are texts that it may stand for, the likeliest first. Empty is missing."""

    words: str
    meanings: Sequence[str] = ()


def read_typed(column: Column, feature: Feature, text: str, *, is_sure: bool = False) -> Value | Doubt:
    """Return the value for the model. `is_sure` says that the text was confirmed, or that a program wrote it."""
    if not text.strip() and text not in feature.get("levels", ()):
        if column.accepts_missing:
            return None
        return Doubt("The model gives no answer without this value. Fill it in.")
    if column.type != "text" and (doubt := _number_doubt(column, feature, text.strip(), is_sure)):
        return doubt
    try:
        value = read_cell(column, Levels(column), text)
    except BadValue as fault:
        return Doubt(f"{quoted(text)} {fault}.")
    return value if is_sure else _level_doubt(column, feature, text, level_of(value)) or value


def far_doubt(feature: Feature, text: str, value: Value) -> Doubt | None:
    """Ask about a number that is further outside the reference's range than that is wide, such as 6300 for 630."""
    low, high = feature.get("range") or (0.0, 0.0)
    if low < high and isinstance(value, int | float) and not 2 * low - high <= value <= 2 * high - low:
        return Doubt(f"{quoted(text)} is far outside the reference rows' range. Correct it, or confirm it.", [text])
    return None


def read_number(text: str) -> float | Doubt:
    """Read a number that belongs to no feature."""
    numbers = sorted(set(spellings.readings(text.strip()).values()))
    if len(numbers) == 2:
        small = _spelled([min(numbers, key=abs)])[0]
        small += "0" * (len(set(spellings.readings(small).values())) == 2)  # 1.2340 has one meaning.
        return Doubt(f"{quoted(text)} can be read in two ways. Type {max(numbers, key=abs):.0f} or {small}.")
    return numbers[0] if numbers else Doubt("Type a plain number, without a unit or symbol.")


def named_cells(names: Sequence[str], row: Any) -> tuple[list[Any], list[str]]:
    """Return a pasted row's cells in the order of `names`, and the keys that are no feature's."""
    if isinstance(row, list) and len(row) == len(names):
        return row, []
    if not isinstance(row, Mapping):
        raise DataError(f"A row is one object, or a list of {counted(len(names), 'value')}, for {listed(names)}.")
    if len(row) > (most := Limits().table_columns + len(names)):
        raise DataError(f"The row has {len(row):,} keys, and the limit is {most:,}.")
    found = match_names(names, list(row), exported=True)
    used = set(found.values())
    others = [key for key in row if key not in used]
    if absent := [name for name in names if name not in found]:
        cure = "Give every feature, as null if its value is missing."
        raise DataError(f"The row lacks {listed(absent)}.{suggestion(absent[0], others)} {cure}")
    return [row[found[name]] for name in names], others


def _number_doubt(column: Column, feature: Feature, text: str, is_sure: bool) -> Doubt | None:
    if text.lower() in spellings.MISSING:
        zero = "false" if column.type == "boolean" else "0"
        return Doubt(f"Does {quoted(text)} mean {zero}, or missing? Only an empty field is missing.", [zero, ""])
    if numbers := spellings.readings(text):
        if len(set(numbers.values())) == 1:
            return None
        # A point is taken as one where the reference rows leave no doubt. A comma never is.
        is_other_absurd = max(map(abs, numbers.values())) > 10 * max(map(abs, feature.get("range") or [0.0]))
        if "." in text and (is_sure or (is_other_absurd and _seen(feature, numbers.values()) == [numbers["."]])):
            return None
        meanings = _spelled(sorted(numbers.values(), key=lambda number: (not _seen(feature, [number]), -abs(number))))
        return Doubt(f"{quoted(text)} can be read in two ways. Did you mean {' or '.join(meanings)}?", meanings)
    bare = "".join(character for character in text if character != "%" and unicodedata.category(character) != "Sc")
    if column.type == "boolean" or not (found := [*spellings.readings(bare.strip()).values()]):
        return None
    if "%" in text:
        found = [float(Decimal(repr(number)) / 100) for number in found] + found
    meanings = _spelled(_seen(feature, found) or found)
    return Doubt(f"{quoted(text)} is not a plain number. Type {' or '.join(meanings)}.", meanings)


def _level_doubt(column: Column, feature: Feature, text: str, level: str | None) -> Doubt | None:
    known = [*feature.get("levels", ()), *(column.known_levels or ())]
    if level is None or not known or level in known or feature.get("opaque"):
        return None
    words = f"The reference rows had no {quoted(text)}."
    if text.strip().lower() in spellings.MISSING and text.strip().lower() not in map(str.lower, known):
        return Doubt(f"{words} Did you mean that the value is missing?", ["", text])
    if column.type == "text" and (nearest := nearest_name(level, known[:_LEVELS_COMPARED])):
        return Doubt(f"{words} Did you mean {quoted(nearest)}?", [nearest, text])
    return Doubt(f"{words} Is it a new level?", [text])


def _seen(feature: Feature, numbers: Iterable[float]) -> list[float]:
    low, high = feature.get("range") or (1.0, 0.0)
    return [number for number in numbers if low <= number <= high]


def _spelled(numbers: Iterable[float]) -> list[str]:
    return [*dict.fromkeys(map(exact_number, numbers))]
