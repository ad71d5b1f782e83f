"""Explaining a file, and fetching what came of it."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse

from treestill_service._batches.results import explanations_file, rejections_file
from treestill_service._batches.shapes import BatchOptions, TableFormat
from treestill_service._batches.submitting import admit_batch, submit_batch_form
from treestill_service._platform.access.guards import MayExplain, MayFetchBatches
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.multipart import FormSpec, json_field, receive_form
from treestill_service._platform.http.parameters import HEADER, VERSION_PATH, ModelName, RecordId, Ref
from treestill_service._platform.http.routing import api_router, service_of
from treestill_service._platform.jobs.shapes import Job
from treestill_service._platform.jobs.submitting import ended_batch

router = api_router("batches")

Format = Annotated[TableFormat, Query(alias="format")]

_FORM = FormSpec(
    files={"data": "The rows: CSV, TSV, Parquet, xlsx, JSON or JSON Lines."},
    fields={"options": json_field("What to read and explain.", BatchOptions.model_json_schema(), '{"calls": 0}')},
    required=("data",),
)
_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson", "parquet": "application/vnd.apache.parquet"}
_FILE_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {kind: {"schema": {"type": "string", "format": "binary"}} for kind in _MEDIA_TYPES.values()}},
    **problems(404, 409),
}


@router.post(
    f"{VERSION_PATH}/batches",
    status_code=202,
    responses=problems(400, 404, 410, 413, 415, 429, 507),
    openapi_extra=_FORM.openapi() | {"parameters": [HEADER]},
)
async def create_batch(request: Request, response: Response, principal: MayExplain, name: ModelName, ref: Ref) -> Job:
    """Upload a table, and get a job that explains and stores each row. A bad row is reported, and the rest go on."""
    await admit_batch(request, name, ref)
    async with receive_form(request, _FORM) as form:
        job = await submit_batch_form(request, principal, name, ref, form, form.json_object("options") or {})
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job


@router.get("/v1/jobs/{id}/explanations", response_class=Response, responses=_FILE_RESPONSES)
def download_batch(request: Request, principal: MayFetchBatches, job_id: RecordId, form: Format = "csv") -> Response:
    """A batch's explanations in its file's order: whole as `jsonl`, and otherwise flat. Erased ones are left out.

    A batch that failed or was cancelled has those that it had stored by then.
    """
    return _download(request, principal, job_id, form, "explanations", explanations_file)


@router.get("/v1/jobs/{id}/rejections", response_class=Response, responses=_FILE_RESPONSES)
def download_rejections(
    request: Request, principal: MayFetchBatches, job_id: RecordId, form: Format = "csv"
) -> Response:
    """The rows of a batch that could not be read: each one's `row`, `prediction_id` and `detail`."""
    return _download(request, principal, job_id, form, "rejections", rejections_file)


def _download(
    request: Request,
    principal: Principal,
    job_id: str,
    form: TableFormat,
    what: str,
    write: Callable[..., Iterator[bytes]],
) -> Response:
    service = service_of(request)
    job = ended_batch(service.database, principal, job_id)
    partial = "" if job.status == "succeeded" else "-incomplete"
    headers = {"Content-Disposition": f'attachment; filename="{job.model}-{job.id}-{what}{partial}.{form}"'}
    return StreamingResponse(write(service, job.id, form), 200, headers, _MEDIA_TYPES[form])
