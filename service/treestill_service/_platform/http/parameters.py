"""Parameters, headers and field types that several routes share."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import urlencode

import orjson
from fastapi import Depends, Path, Query, Request
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    WithJsonSchema,
    WrapValidator,
)
from typing_extensions import TypedDict

from treestill._base import SentDocument
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.database.paging import Part, Window
from treestill_service._platform.names import NAME_PATTERN, REF_PATTERN
from treestill_service._platform.problems import Problem

# In a query string, an offset's plus sign arrives as a space.
_LOST_PLUS = re.compile(r"(?<=:\d\d)([.,]\d+)? (?=\d\d:?\d\d$)")
_METADATA_BYTES = 16_384
REF_MEANING = (
    "A version number, `latest`, an alias or `_default`: the live version or, with none, the newest that has neither "
    "failed its gate nor been rejected."
)
ModelName = Annotated[str, Path(pattern=NAME_PATTERN, description="The model's name.", examples=["loans"])]
RecordId = Annotated[str, Path(alias="id", pattern=r"^[^\x00]*$")]
# Text for a column of its own. Postgres cannot hold a NUL, nor index a long value.
ShortText = Annotated[str, StringConstraints(min_length=1, max_length=256, pattern=r"^[^\x00]*$")]
Reason = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000, pattern=r"^[^\x00]*$")]
VersionNumber = Annotated[int, Field(ge=1, le=999_999_999)]
Instances = Annotated[
    list[dict[str, Any]],
    Field(
        min_length=1,
        description="Rows, each with every feature by name. Null is a missing value.",
        examples=[[{"age": 37, "income": 52000, "home": "rent"}]],
    ),
]
VERSION_PATH = "/v1/models/{name}/trees/{ref}"
Item = TypeVar("Item")
_PATTERN = "^[ -~]{1,255}$"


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


def or_else(advice: str) -> WrapValidator:
    """Give a union one error, in place of one for each of its members."""

    def validate(value: Any, handler: Callable[[Any], Any]) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(advice) from None

    return WrapValidator(validate)


Ref = Annotated[str, Path(pattern=REF_PATTERN, description=REF_MEANING, examples=["1"])]
VersionOrRef = Annotated[
    VersionNumber | Annotated[str, StringConstraints(pattern=REF_PATTERN)],
    or_else("use a version number, 'latest' or an alias"),
]


def _require_small(labels: dict[str, Any]) -> dict[str, Any]:
    with contextlib.suppress(orjson.JSONEncodeError):
        if len(orjson.dumps(labels)) <= _METADATA_BYTES:
            return labels
    raise ValueError(f"it is too deeply nested, or more than {_METADATA_BYTES:,} bytes of JSON")


Metadata = Annotated[dict[str, Any], AfterValidator(_require_small)]


class RequestBody(SentDocument):
    """Refuses unknown fields, so that a misspelt one is never silently ignored."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Page(TypedDict, Generic[Item]):
    """One page of a list."""

    items: list[Item]
    next: Annotated[str | None, Field(description="The path and query of the next page; null on the last.")]


@dataclass(frozen=True)
class Pager(Window):
    request: Request

    def page(self, part: Part[Item]) -> Page[Item]:
        return {"items": part.items, "next": part.cursor and next_page(self.request, cursor=part.cursor)}


def next_page(request: Request, **place: int | str) -> str:
    """A web page's links get their prefix when it is drawn."""
    path = request.url.path
    prefix = request.scope["prefix"] if path.startswith("/v1/") else ""
    return f"{prefix}{path}?{urlencode({**request.query_params, **place})}"


async def _pager(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1000, description="Most items on the page.")] = 100,
    cursor: Annotated[str | None, Query(pattern=r"^[A-Za-z0-9_.-]{1,64}$", description="Set by `next`.")] = None,
) -> Pager:
    return Pager(limit, cursor, request)


Paging = Annotated[Pager, Depends(_pager)]

HEADER = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Send the same request with the same key again, and it gets the first answer and stores nothing.",
    "schema": {"type": "string", "pattern": _PATTERN},
}


def idempotency_key(request: Request, principal: Principal, content: Any) -> IdempotencyKey | None:
    """`content` is whatever of the body makes this request what it is."""
    key = request.headers.get("idempotency-key")
    if key is None:
        return None
    if not re.fullmatch(_PATTERN, key):
        raise Problem(422, "invalid_request", "An Idempotency-Key is 1 to 255 ASCII characters, such as a UUID.")
    return IdempotencyKey.of(principal.identity, key, [request.url.path, sorted(request.query_params.items()), content])
