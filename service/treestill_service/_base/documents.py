"""What the API answers with. The routes and the client share these shapes."""

from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired

from pydantic import BaseModel, Field, PlainSerializer, WithJsonSchema

from treestill._assess import CheckResult, Diff, Evaluation
from treestill._explain import Code, ExplanationBody, ReasonTable
from treestill._tree import Label, TaskKind, TreeDocument
from treestill_service._base.batches import Batch
from treestill_service._base.ids import timestamp

Id = Annotated[str, Field(examples=["06630c4a1f2b3c9d41e07a55b2000000"])]
Model = Annotated[str, Field(examples=["loans"])]
Number = Annotated[int, Field(examples=[1])]
Author = Annotated[str | None, Field(description="The name of the key that asked; null on a server without keys.")]
Tags = Annotated[dict[str, str], Field(description="As it was published.", examples=[{"commit": "4f2a9c1"}])]
Timestamp = Annotated[datetime, PlainSerializer(timestamp), WithJsonSchema({"type": "string", "format": "date-time"})]
JsonTime = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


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


class JobError(BaseModel):
    code: str = Field(examples=["invalid_data"])
    detail: str = Field(examples=["The table has no column 'income'. Did you mean 'Income_gross'?"])


class Job(BaseModel):
    """A distillation or a batch, from its submission to its end. It has `succeeded` even if its gate failed."""

    id: Id
    kind: str = Field(default="distillation", description="`distillation` or `batch`.")
    model: Model
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float = Field(description="From 0 to 1.", examples=[0.4])
    stage: str | None = Field(description="What a running job is doing, in words.", examples=["growing the tree"])
    version: int | None = Field(description="The version that the job published or reused, or explains with.")
    reused: bool = Field(default=False, description="An earlier job had made this version from the same inputs.")
    gate: GateRun | None = None
    promotion: Promotion | None = None
    batch: Batch | None = None
    error: JobError | None
    attempts: int = Field(description="Above 1 if a worker died while running it.")
    created_at: Timestamp
    created_by: Author
    started_at: Timestamp | None
    finished_at: Timestamp | None
    cancelled_by: str | None


class ModelSummary(BaseModel):
    name: Model
    latest_version: int | None = Field(description="Null if every version has been withdrawn.", examples=[3])
    aliases: dict[str, int] = Field(examples=[{"production": 2}])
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
        default=[], description="What has been found against it since `grade`, in words.", examples=[["Rejected"]]
    )


class VersionDocument(VersionRecord):
    """An immutable version."""

    config: dict[str, Any] = Field(description="Every setting, with defaults and inferred values written out.")
    submitted_config: dict[str, Any] = Field(examples=[{"max_leaves": 8}])
    provenance: dict[str, Any] = Field(description="Hashes of the files, the seed, libraries, and what was inferred.")
    warnings: list[str]
    tree: TreeDocument


class Tag(BaseModel):
    """A tag of the job that published a version, or of a later one that reused it."""

    name: str = Field(examples=["commit"])
    value: str = Field(examples=["4f2a9c1"])
    created_at: Timestamp
    created_by: Author


class AliasMove(BaseModel):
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


class ReasonCodes(BaseModel):
    """A table of reason codes. An explanation's `reason_codes_sha256` names the one that it used."""

    model: Model
    sha256: str = Field(description="The SHA-256 of `{codes, worded_for}`, without nulls, as RFC 8785 canonical JSON.")
    codes: list[Code]
    worded_for: Label | None = Field(None, description=ReasonTable.model_fields["worded_for"].description)
    created_at: Timestamp
    created_by: Author


class Tombstone(BaseModel):
    """One act of erasure: who, when and why. `criteria` says what was asked for."""

    id: Id
    kind: Literal["explanation", "version", "table"]
    model: str | None = Field(description="Null if the erasure was across models.")
    criteria: dict[str, Any] = Field(examples=[{"prediction_id": "loan-1042"}])
    reason: str = Field(examples=["Erasure request 2291"])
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
