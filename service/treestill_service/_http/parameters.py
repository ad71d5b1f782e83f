"""Parameters and field types that several routes share."""

import contextlib
from collections.abc import Callable
from typing import Annotated, Any

import orjson
from fastapi import Path
from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    WrapValidator,
)

from treestill._base import SentDocument
from treestill_service._base.names import NAME_PATTERN, REF_PATTERN

_METADATA_BYTES = 16_384
REF_MEANING = (
    "A version number, `latest`, an alias or `_default`: the live version or, with none, the newest that has neither "
    "failed its gate nor been rejected."
)


def or_else(advice: str) -> WrapValidator:
    """Give a union one error, in place of one for each of its members."""

    def validate(value: Any, handler: Callable[[Any], Any]) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(advice) from None

    return WrapValidator(validate)


ModelName = Annotated[str, Path(pattern=NAME_PATTERN, description="The model's name.", examples=["loans"])]
Ref = Annotated[str, Path(pattern=REF_PATTERN, description=REF_MEANING, examples=["1"])]
RecordId = Annotated[str, Path(alias="id", pattern=r"^[^\x00]*$")]

# Text for a column of its own. Postgres cannot hold a NUL, nor index a long value.
ShortText = Annotated[str, StringConstraints(min_length=1, max_length=256, pattern=r"^[^\x00]*$")]

Reason = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000, pattern=r"^[^\x00]*$")]
VersionNumber = Annotated[int, Field(ge=1, le=999_999_999)]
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

Instances = Annotated[
    list[dict[str, Any]],
    Field(
        min_length=1,
        description="Rows, each with every feature by name. Null is a missing value.",
        examples=[[{"age": 37, "income": 52000, "home": "rent"}]],
    ),
]

VERSION_PATH = "/v1/models/{name}/trees/{ref}"


class RequestBody(SentDocument):
    """Refuses unknown fields, so that a misspelt one is never silently ignored."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)
