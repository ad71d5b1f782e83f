"""Submitting a distillation."""

import asyncio
from typing import Any, cast

from fastapi import Request, Response

from treestill._config import Config
from treestill_service._http.access import MayDistill
from treestill_service._http.errors import problems
from treestill_service._http.multipart import FormSpec, receive_form
from treestill_service._http.parameters import ModelName
from treestill_service._http.routes.jobs import Job, job_document
from treestill_service._http.routing import api_router, runtime_of
from treestill_service._jobs.submission import admit, submit
from treestill_service._storage.files import Upload
from treestill_service._storage.jobs import Role

router = api_router("distillations")


def json_field(description: str, schema: dict[str, Any], example: str) -> dict[str, Any]:
    """Describe a form field that holds JSON."""
    content = {"contentMediaType": "application/json", "contentSchema": schema}
    return {"type": "string", "description": description, **content, "examples": [example]}


FORM = FormSpec(
    files={
        "model": "The black box, as one ONNX file.",
        "data": "Reference rows: CSV, TSV, Parquet, xlsx, JSON or JSON Lines.",
        "evaluation": "Rows to measure fidelity on, in place of a holdout.",
    },
    fields={"config": json_field("How to distil.", Config.model_json_schema(), '{"max_leaves": 8}')},
    required=("model", "data"),
)


@router.post(
    "/v1/models/{name}/distillations",
    status_code=202,
    responses=problems(400, 413, 415, 429, 507),
    openapi_extra=FORM.openapi(),
)
async def create_distillation(request: Request, response: Response, principal: MayDistill, name: ModelName) -> Job:
    """Upload a model and a table, and get a job that will publish the model's next version."""
    runtime = runtime_of(request)
    await asyncio.to_thread(admit, runtime, name)
    async with receive_form(request, FORM) as form:
        row = await asyncio.to_thread(
            submit,
            runtime,
            name,
            cast(dict[Role, Upload], form.files),
            form.json_object("config") or {},
            created_by=principal.name,
            request_id=request.scope["request_id"],
        )
    response.headers["Location"] = f"/v1/jobs/{row.id}"
    return job_document(row)
