"""Names, values, counts and shares in messages, at a length that a person will read."""

import datetime
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any

_LONGEST_QUOTE = 80
TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta)
_ARE_CELLS_WITHHELD = ContextVar("are_cells_withheld", default=False)


@contextmanager
def cells_withheld() -> Iterator[None]:
    """Quote no cell in the block's errors, since they will be stored where no erasure of a person finds them."""
    token = _ARE_CELLS_WITHHELD.set(True)
    try:
        yield
    finally:
        _ARE_CELLS_WITHHELD.reset(token)


def telling(words: str, otherwise: str = "the value") -> str:
    """Every part of an error that tells a table's cell goes through here."""
    return otherwise if _ARE_CELLS_WITHHELD.get() else words


def quoted(value: Any) -> str:
    text = str(value).encode(errors="backslashreplace").decode().replace("\0", "\\0")
    return f"'{text}'" if len(text) <= _LONGEST_QUOTE else f"'{text[:_LONGEST_QUOTE]}…'"


def listed(values: Collection[Any], most: int = 30, *, joiner: str | None = None) -> str:
    """Quote the first `most` values and count the rest. With a `joiner`, list them bare, as a sentence does."""
    words = [*map(str if joiner else quoted, islice(values, most + 1))]
    if len(values) > most + bool(joiner):
        words[most], joiner = f"{len(values) - most:,} more", joiner or "and"
    return f"{', '.join(words[:-1])} {joiner} {words[-1]}" if joiner and words[1:] else ", ".join(words) or "none"


def percent(share: float, *, in_prose: bool = False) -> str:
    """Print a share so that it reads as none or all only when it is. A column of figures keeps its decimal."""
    if in_prose and (0 < share < 0.001 or 0.999 < share < 1):
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    if 0 < share < 0.0005:
        return "<0.1%"
    figure = f"{min(share, 0.999) if share < 1 else share:z.1%}"
    return figure.replace(".0%", "%") if in_prose else figure


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def pasteable(**config: Any) -> str:
    """Spell config keys as the JSON to send."""
    return json.dumps(config, ensure_ascii=False)


def time_level(moment: Any) -> str:
    return str(moment).removesuffix(" 00:00:00")
