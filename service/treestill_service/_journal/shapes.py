"""The journal's entries and keys, as the API shows them."""

from typing import Annotated, Literal, NotRequired

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from treestill_service._governance.shapes import Decision
from treestill_service._platform.shapes import Author, JsonTime, Timestamp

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
    "description",
    "explanation",
    "hold",
    "hold_release",
    "erasure",
    "deletion",
    "signing_key",
    "drift",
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
    drifted: NotRequired[bool]
    tombstone_id: NotRequired[str]


class SigningKeyRecord(BaseModel, from_attributes=True):
    """A public key that has signed the journal, from `created_at` on."""

    id: str = Field(description="The SHA-256 of its 32 bytes.")
    pem: str
    created_at: Timestamp
