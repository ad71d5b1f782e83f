"""Who is asking, as the API shows it."""

from pydantic import BaseModel, Field

from treestill_service._platform.shapes import Author, Person


class HeldGrant(BaseModel):
    scopes: list[str] = Field(examples=[["approve", "read"]])
    models: list[str] | None = Field(description="Patterns. Null means every model.", examples=[["retail-*"]])


class Caller(BaseModel):
    name: Author
    person: Person
    grants: list[HeldGrant]
