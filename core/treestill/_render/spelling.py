"""How names and numbers are printed, in every form that people read."""

import json
import re

from treestill._base.arrays import Value
from treestill._tree.conditions import exact_number

# Control characters, which XML forbids and terminals obey, and marks that would reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_BARE_NAME = re.compile(r"[^\W\d][\w.]*")
_LEVEL = r'(?:"(?:[^"\\]|\\.)*"|[^,{}"]+)'
_MANY_LEVELS = re.compile(rf"\{{((?:{_LEVEL}, ){{5}})(?:{_LEVEL}, ){{14,}}{_LEVEL}\}}")


def few_levels(text: str) -> str:
    """Cut each set of twenty levels or more to its first five."""
    return _MANY_LEVELS.sub(r"{\1…}", text)


def visible(text: object) -> str:
    """Spell out the characters that cannot be shown, as JSON does."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", str(text))


def quoted(name: object) -> str:
    """Print a name for a rule or a formula, in quotes if it could be taken for part of one."""
    text = str(name)
    bare = isinstance(name, int) or _BARE_NAME.fullmatch(text)
    return text if bare else visible(json.dumps(text, ensure_ascii=False))


def rounded(number: float, digits: int = 4) -> str:
    """Print `digits` significant digits, and whole numbers of up to ten digits in full."""
    if 10**digits - 0.5 <= abs(number) < 1e10:
        return f"{number:.0f}"
    return f"{number + 0.0:.{digits}g}"


def signed(number: float, digits: int = 4) -> str:
    return f"{'-' if number < 0 else '+'}{rounded(abs(number), digits)}"


def ratio(number: float, places: int = 3) -> str:
    """Print a figure whose best value is 1, such as R², so that it reads as 1 only when it is."""
    if abs(number) >= 1000:
        return rounded(number, 3)
    step = 10.0**-places
    return f"{min(number, 1 - step) if number < 1 - 1e-9 else number:z.{places}f}"


def value_words(value: Value) -> str:
    """Print a feature's value with no digit lost."""
    if value is None:
        return "missing"
    if isinstance(value, bool):
        return str(value).lower()
    return visible(value) if isinstance(value, str) else exact_number(value)
