"""Gate runs, approvals, policies, holds and tombstones, as the API shows them."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from treestill._gate import CheckResult
from treestill_service._platform.shapes import Author, Id, Model, Number, Timestamp

Decision = Literal["approved", "rejected"]


class Approval(BaseModel, from_attributes=True):
    """A decision on a version. The latest one stands."""

    id: Id
    model: Model
    version: Number
    decision: Decision
    comment: str | None
    expires_at: Timestamp | None
    created_at: Timestamp
    created_by: Author


class AliasPolicy(BaseModel, from_attributes=True):
    """What a version needs before an alias may point to it. `created_at` is null if none was ever set."""

    model: Model
    alias: str = Field(examples=["production"])
    require_gate: bool = False
    require_approval: bool = False
    gate: dict[str, Any] | None = Field(default=None, description="If given, only runs of this very gate count.")
    created_at: Timestamp | None = None
    created_by: Author = None


class Retention(BaseModel, from_attributes=True):
    """How long a model's explanations are kept. `created_at` is null if that was never set."""

    model: Model
    explanation_days: float | None = Field(default=None, description="Null keeps them for good.", examples=[730])
    created_at: Timestamp | None = None
    created_by: Author = None


class Hold(BaseModel, from_attributes=True):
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


class GateRun(BaseModel):
    """One judgement of a version. It passes unless a check has the status `failed`."""

    id: Id
    model: Model
    version: Number
    baseline_version: int | None = Field(description="What relative checks compared it with.")
    passed: bool
    summary: str = Field(examples=["The gate passed: 2 passed, 1 skipped."])
    checks: list[CheckResult]
    job_id: str | None
    created_at: Timestamp
    created_by: Author


class Promotion(BaseModel):
    """`unchanged`: it pointed there already. `blocked`: by the gate or a policy. `superseded`: by a later move."""

    alias: str = Field(examples=["production"])
    status: Literal["promoted", "unchanged", "blocked", "superseded"]
    previous_version: int | None = Field(description="Where the alias pointed just before.")
    detail: str = Field(examples=["'production' moved from version 1 to version 2."])


class Tombstone(BaseModel, from_attributes=True):
    """One act of erasure: who, when and why. `criteria` says what was asked for."""

    id: Id
    kind: Literal["explanation", "version", "table"]
    model: str | None = Field(description="Null if the erasure was across models.")
    criteria: dict[str, Any] = Field(examples=[{"prediction_id": "loan-1042"}])
    reason: str = Field(examples=["Erasure request 2291"])
    created_at: Timestamp
    created_by: Author
