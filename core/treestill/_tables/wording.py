"""Quotes users' names and values in messages, at a length that a person will read."""

import json
from collections.abc import Collection
from itertools import islice
from typing import Any

_LONGEST_QUOTE = 80


def quoted(value: Any) -> str:
    text = str(value).encode(errors="backslashreplace").decode().replace("\0", "\\0")
    return f"'{text}'" if len(text) <= _LONGEST_QUOTE else f"'{text[:_LONGEST_QUOTE]}…'"


def listed(values: Collection[Any], most: int = 30) -> str:
    shown = ", ".join(map(quoted, islice(values, most))) or "none"
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def pasteable(**config: Any) -> str:
    """Spell config keys as the JSON to send."""
    return json.dumps(config, ensure_ascii=False)
