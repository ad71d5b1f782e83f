"""What a job was asked to do, as it is stored with the job."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from treestill._assess import Gate
from treestill_service._store.jobs import Role


class JobRequest(BaseModel):
    """`config` is as it was submitted. A field that is added later needs a default, so that old jobs still load."""

    model_config = ConfigDict(frozen=True)

    config: dict[str, Any]
    file_names: dict[Role, str]
    tags: dict[str, str] = {}
    gate: Gate | None = None
    promote: str | None = None
    baseline_version: int | None = None
    base_version: int | None = None
    shape_from: int | None = None  # The base version, if the config keeps its shape.
    last_move_seen: int = 0  # The id of the model's newest alias move, when the upload began.
