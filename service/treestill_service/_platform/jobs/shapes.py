"""A job, as the API shows it."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from treestill_service._batches.shapes import Batch
from treestill_service._governance.shapes import GateRun, Promotion
from treestill_service._platform.shapes import Author, Id, Model, Person, Timestamp


class JobError(BaseModel):
    code: str = Field(examples=["invalid_data"])
    detail: str = Field(examples=["The table has no column 'income'. Did you mean 'Income_gross'?"])
    cause: str | None = Field(default=None, description="`detail` without the `cure`, if there is one.")
    cure: str | None = Field(default=None, description="What a program can send instead, in words.")
    choices: list[dict[str, Any]] = Field(default=[], description="Configs that would settle it. `COLUMN` is a blank.")
    offered: list[str] = Field(default=[], description="The columns that may fill the blanks.")
    any_width: bool = Field(default=False, description="The model does not say how many columns it takes.")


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
    person: Person = None
    started_at: Timestamp | None
    finished_at: Timestamp | None
    cancelled_by: str | None
