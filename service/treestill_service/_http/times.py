"""Times in requests."""

import re
from datetime import UTC, date, datetime, time
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

# In a query string, an offset's plus sign arrives as a space.
_LOST_PLUS = re.compile(r"(?<=:\d\d)([.,]\d+)? (?=\d\d:?\d\d$)")


def parse_time(text: Any) -> datetime:
    """Read an RFC 3339 time, or a date as its first moment in UTC."""
    try:
        if len(text) <= len("2026-03-01"):
            return datetime.combine(date.fromisoformat(text), time(), UTC)
        moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+", text.upper()))
        if moment.tzinfo is not None:
            return moment.astimezone(UTC)
    except (AttributeError, TypeError, ValueError, OverflowError):
        pass
    raise ValueError("give a time with its zone, such as 2026-03-01T09:30:00Z, or a date, such as 2026-03-01")


Time = Annotated[
    datetime,
    BeforeValidator(parse_time),
    WithJsonSchema({"type": "string", "anyOf": [{"format": "date-time"}, {"format": "date"}]}),
]
