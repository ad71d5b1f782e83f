"""Models, versions and aliases, as the API shows them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from treestill._diff import Diff
from treestill._drift import Evaluation
from treestill._tree import TaskKind, TreeDocument
from treestill_service._platform.shapes import Author, Id, JsonTime, Model, Number, Tags, Timestamp

VersionStanding = Literal["approved", "unapproved", "rejected", "failed_gate", "concerns"]
ModelStanding = Literal["live", "not_live", VersionStanding]


class ModelSummary(BaseModel):
    name: Model
    owner: str | None = Field(default=None, examples=["retail-risk"])
    description: str | None = None
    latest_version: int | None = Field(description="Null if every version has been withdrawn.", examples=[3])
    aliases: dict[str, int] = Field(examples=[{"production": 2}])
    created_at: Timestamp
    created_by: Author


class Description(BaseModel, from_attributes=True):
    """A model's owner and description, from `created_at` on."""

    id: int
    owner: str | None
    description: str | None
    created_at: Timestamp
    created_by: Author


class VersionRecord(BaseModel):
    model: Model
    version: Number
    sha256: str = Field(description="The SHA-256 of `tree` as RFC 8785 canonical JSON.")
    tags: Tags
    created_at: Timestamp
    created_by: Author
    job_id: Id


class VersionSummary(VersionRecord):
    algorithm: str = Field(examples=["auto"])
    task: TaskKind
    leaves: int = Field(examples=[8])
    holdout_r2: float | None = Field(examples=[0.97])
    grade: str = Field(description="The fidelity report's verdict.", examples=["good"])
    aliases: list[str] = Field(examples=[["production"]])
    withdrawn: bool
    concerns: list[str] = Field(
        default=[], description="What stands against it besides `grade`, in words.", examples=[["Rejected"]]
    )


class VersionDocument(VersionRecord):
    """An immutable version."""

    config: dict[str, Any] = Field(description="Every setting, with defaults and inferred values written out.")
    submitted_config: dict[str, Any] = Field(examples=[{"max_leaves": 8}])
    provenance: dict[str, Any] = Field(description="Hashes of the files, the seed, libraries, and what was inferred.")
    warnings: list[str]
    tree: TreeDocument


class Tag(BaseModel, from_attributes=True):
    """A tag of the job that published a version, or of a later one that reused it."""

    name: str = Field(examples=["commit"])
    value: str = Field(examples=["4f2a9c1"])
    created_at: Timestamp
    created_by: Author


class AliasMove(BaseModel, from_attributes=True):
    """Where an alias points from `created_at` on, and who put it there."""

    model: Model
    alias: str = Field(examples=["production"])
    version: int | None = Field(description="Null if this move removed the alias.", examples=[2])
    previous_version: int | None = Field(examples=[1])
    reason: str | None
    waiver: str | None = Field(default=None, description="Why an admin made a move that fell short of the policy.")
    gate_passed: bool | None = Field(default=None, description="The version's last gate run then, where it is known.")
    job_id: str | None = Field(description="The job that promoted the version, if one did.")
    created_at: Timestamp
    created_by: Author


class StoredEvaluation(Evaluation):
    """A version's fidelity on new rows. The rows themselves are not kept."""

    id: Id
    model: Model
    version: Number
    data_sha256: str
    created_at: JsonTime
    created_by: Author


class VersionDiff(Diff):
    """What changed from version `before` to version `after`, on the held-out rows of version `rows_from`."""

    model: Model
    before: Number
    after: Annotated[int, Field(examples=[2])]
    rows_from: Annotated[int, Field(examples=[2])]
