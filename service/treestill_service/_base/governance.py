"""What the API answers with about the journal, approvals, policies and holds. The client shares these shapes."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from treestill_service._base.documents import Author, Id, JsonTime, Model, Number, Timestamp

Decision = Literal["approved", "rejected"]
EntryKind = Literal[
    "version",
    "tag",
    "artefact",
    "gate_run",
    "approval",
    "alias_policy",
    "alias_move",
    "retention_policy",
    "reason_table",
    "explanation",
    "hold",
    "hold_release",
    "erasure",
    "deletion",
    "signing_key",
]


class JournalEntry(TypedDict):
    """One record's place in the journal. Its leaf in the Merkle tree is this object, as RFC 8785 canonical JSON."""

    seq: Annotated[int, Field(description="From 1, without gaps.", examples=[42])]
    kind: EntryKind
    subject: Annotated[str, Field(description="The record's id.", examples=["loans/2"])]
    model: str | None
    version: int | None
    created_at: JsonTime
    created_by: Author
    entered_later: Annotated[bool, Field(description="The record is older than the journal.")]
    record_sha256: Annotated[str, Field(description="A salted hash of what is kept for good.")]
    body_sha256: Annotated[str | None, Field(description="A salted hash of what can be erased.")]
    alias: NotRequired[str]
    passed: NotRequired[bool]
    decision: NotRequired[Decision]
    waived: NotRequired[bool]
    tombstone_id: NotRequired[str]


class SigningKeyRecord(BaseModel):
    """A public key that has signed the journal, from `created_at` on."""

    id: str = Field(description="The SHA-256 of its 32 bytes.")
    pem: str
    created_at: Timestamp


class Approval(BaseModel):
    """A decision on a version. The latest one stands."""

    id: Id
    model: Model
    version: Number
    decision: Decision
    comment: str | None
    expires_at: Timestamp | None
    created_at: Timestamp
    created_by: Author


class AliasPolicy(BaseModel):
    """What a version needs before an alias may point to it. `created_at` is null if none was ever set."""

    model: Model
    alias: str = Field(examples=["production"])
    require_gate: bool = False
    require_approval: bool = False
    gate: dict[str, Any] | None = Field(default=None, description="If given, only runs of this very gate count.")
    created_at: Timestamp | None = None
    created_by: Author = None


class Retention(BaseModel):
    """How long a model's explanations are kept. `created_at` is null if that was never set."""

    model: Model
    explanation_days: float | None = Field(default=None, description="Null keeps them for good.", examples=[730])
    created_at: Timestamp | None = None
    created_by: Author = None


class Hold(BaseModel):
    """Until it is released, nothing that it covers can be deleted."""

    id: Id
    model: str | None = Field(description="Null covers the prediction id in every model.")
    prediction_id: str | None = Field(description="Null covers all that the model has.")
    reason: str = Field(examples=["Dispute 2026-114"])
    created_at: Timestamp
    created_by: Author
    released_at: Timestamp | None
    released_by: str | None
    release_reason: str | None
