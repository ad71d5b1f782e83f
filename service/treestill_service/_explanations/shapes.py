"""Explanations and reason codes, as the API shows them."""

from typing import Annotated, Any, NotRequired

from pydantic import BaseModel, Field

from treestill._evidence import VersionStanding
from treestill._explain import Code, ExplanationBody, ReasonTable
from treestill._tree import Label
from treestill_service._platform.shapes import Author, Id, JsonTime, Model, Number, Timestamp


class ReasonCodes(BaseModel):
    """A table of reason codes. An explanation's `reason_codes_sha256` names the one that it used."""

    model: Model
    sha256: str = Field(description="The SHA-256 of `{codes, worded_for}`, without nulls, as RFC 8785 canonical JSON.")
    codes: list[Code]
    worded_for: Label | None = Field(None, description=ReasonTable.model_fields["worded_for"].description)
    created_at: Timestamp
    created_by: Author


class Explanation(ExplanationBody):
    """One row's explanation, exactly as it was stored."""

    id: Id
    prediction_id: Annotated[str | None, Field(examples=["loan-1042"])]
    created_at: JsonTime
    created_by: Author
    model: Model
    version: Number
    tree_sha256: str
    model_sha256: Annotated[str, Field(description="Empty if the version was distilled from `score_columns`.")]
    instance: Annotated[dict[str, Any], Field(description="As it was sent, less any keys that the server drops.")]
    metadata: NotRequired[Annotated[dict[str, Any] | None, Field(description="The caller's own labels.")]]
    supersedes: NotRequired[Annotated[str | None, Field(description="The id of the explanation that it replaces.")]]
    retrospective: NotRequired[Annotated[bool, Field(description="True if it was made afterwards, with `as_of`.")]]
    as_of: NotRequired[JsonTime]
    alias: NotRequired[Annotated[str, Field(description="The alias that it came through, or the ref at `as_of`.")]]
    version_standing: NotRequired[Annotated[VersionStanding, Field(description="When it was stored.")]]
