"""The field types that the API's documents share."""

from datetime import datetime
from typing import Annotated

from pydantic import Field, PlainSerializer, WithJsonSchema

from treestill_service._platform.ids import timestamp

Id = Annotated[str, Field(examples=["06630c4a1f2b3c9d41e07a55b2000000"])]
Model = Annotated[str, Field(examples=["loans"])]
Number = Annotated[int, Field(examples=[1])]
Author = Annotated[str | None, Field(description="The key's name, or the token's email or subject; null with neither.")]
Person = Annotated[
    str | None, Field(description="The token's issuer and subject, with a space between; null for a key.")
]
Tags = Annotated[dict[str, str], Field(description="As it was published.", examples=[{"commit": "4f2a9c1"}])]
Timestamp = Annotated[datetime, PlainSerializer(timestamp), WithJsonSchema({"type": "string", "format": "date-time"})]
JsonTime = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
