"""How numbers, booleans and missing values may be written, in tables and in requests alike."""

import math
import re
from typing import SupportsFloat

from treestill._tables.column import Column

LARGEST_EXACT_INTEGER = 2**53 - 1  # Columns are held as float64.
MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "(null)", "none", "nil", "missing"]
) | {"\\n", "?", ".", "-", "--", "–", "—"}
_TRUE = ["true", "t", "yes", "y", "on", "wahr", "vrai", "verdadero"]  # The last are Excel's, in other languages.
_FALSE = ["false", "f", "no", "n", "off", "falsch", "faux", "falso"]
BOOLEANS = dict.fromkeys(_TRUE, 1.0) | dict.fromkeys(_FALSE, 0.0)
NOT_TEXT = "is not text. Give one string"
MINUS = "−"
INFINITIES = {
    sign + word: math.inf if sign in "+" else -math.inf
    for sign in ("", "+", "-", MINUS)
    for word in ("inf", "infinity", "∞")
}
# Digit grouping that is never a decimal mark: spaces of three widths, and apostrophes.
GROUPING = "[ \u00a0\u202f\u2009'’]"
OTHER_MARK = {".": ",", ",": "."}


def _number_pattern(mark: str) -> str:
    other = f"[{OTHER_MARK[mark]}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:(?:{other}[0-9]{{3}})+|(?:{GROUPING}[0-9]{{3}})+)"
    plain = f"(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return f"^[-+{MINUS}]?(?:{plain}|{grouped}(?:[{mark}][0-9]*)?)$"


# By decimal mark. Both Python and Arrow read these patterns.
NUMBER = {mark: _number_pattern(mark) for mark in OTHER_MARK}
_COMPILED = {mark: re.compile(pattern) for mark, pattern in NUMBER.items()}


def readings(text: str) -> dict[str, float]:
    """Return the number that `text` spells under each decimal mark that fits it."""
    return {
        mark: float(re.sub(f"{GROUPING}|[{OTHER_MARK[mark]}]", "", text).replace(mark, ".").replace(MINUS, "-"))
        for mark, pattern in _COMPILED.items()
        if pattern.match(text)
    }


def as_float(number: SupportsFloat) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf


def either_reading(text: str) -> str:
    numbers = sorted(readings(text).values(), key=abs)
    return f"could be {numbers[0]:g} or {numbers[-1]:.0f}"


def not_a_value(column: Column) -> str:
    """Say what a cell should have been."""
    if column.type == "boolean":
        return "is not a boolean. Write true, false, 1 or 0"
    return "is not a number. Write a plain number, without a unit or symbol, or leave it missing"


def number_fault(column: Column, number: float) -> str | None:
    """Say why the model's input cannot hold this number, if it cannot."""
    if column.type == "boolean":
        return None if number in (0, 1) else not_a_value(column)
    if math.isinf(number):
        return "is not finite. Give a finite number, or leave it missing"
    if column.range and abs(number) > column.range[1] == LARGEST_EXACT_INTEGER:
        return (
            f"is beyond {LARGEST_EXACT_INTEGER:,}, the largest whole number that Treestill holds exactly, though the "
            "model's input may take it. Export the model with this column as text"
        )
    if column.range and not column.range[0] <= number <= column.range[1]:
        return f"is outside what the model's input can hold, {column.range[0]:.6g} to {column.range[1]:.6g}. Correct it"
    if column.type == "integer" and number % 1:
        return "is not a whole number, and the model's input takes only those. Round it as was done for training"
    return None
