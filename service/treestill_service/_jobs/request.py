"""What a job was asked to do, as it is stored with the job."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from treestill_service._storage.jobs import Role


class JobRequest(BaseModel):
    """`config` is as it was submitted. A field that is added later needs a default, so that old jobs still load."""

    model_config = ConfigDict(frozen=True)

    config: dict[str, Any]
    file_names: dict[Role, str]
