"""Explaining a file, with the version and the reason codes of this moment, and fetching what came of it."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import ValidationError

from treestill._base import Config, DataError, listed
from treestill._tree import Label
from treestill_service._batches.job import BATCH_KIND, BatchRequest
from treestill_service._batches.queries import members_of
from treestill_service._batches.results import explanations_file, rejections_file
from treestill_service._batches.shapes import Batch, BatchOptions, TableFormat
from treestill_service._platform.access.guards import MayExplain, MayFetchBatches
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.multipart import Form, FormSpec, json_field, receive_form
from treestill_service._platform.http.parameters import HEADER, VERSION_PATH, ModelName, RecordId, Ref
from treestill_service._platform.http.routing import answers_with, api_router, saved_as, service_of
from treestill_service._platform.jobs.shapes import Job
from treestill_service._platform.jobs.submitting import Planned, ended_batch, queue_job, require_room
from treestill_service._platform.problems import Problem
from treestill_service._versions.catalogue import Catalogue, ServedVersion

router = api_router("batches")

Format = Annotated[TableFormat, Query(alias="format")]

_FORM = FormSpec(
    files={"data": "The rows: CSV, TSV, Parquet, xlsx, JSON or JSON Lines."},
    fields={"options": json_field("What to read and explain.", BatchOptions.model_json_schema(), '{"calls": 0}')},
    required=("data",),
)
_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson", "parquet": "application/vnd.apache.parquet"}
_FILE_RESPONSES = answers_with(*_MEDIA_TYPES.values(), binary=True) | problems(404, 409)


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
    return _download(request, principal, job_id, form, "explanations")


@router.get("/v1/jobs/{id}/rejections", response_class=Response, responses=_FILE_RESPONSES)
def download_rejections(
    request: Request, principal: MayFetchBatches, job_id: RecordId, form: Format = "csv"
) -> Response:
    """The rows of a batch that could not be read: each one's `row`, `prediction_id` and `detail`."""
    return _download(request, principal, job_id, form, "rejections")


def _download(request: Request, principal: Principal, job_id: str, form: TableFormat, what: str) -> Response:
    service, write = service_of(request), explanations_file if what == "explanations" else rejections_file
    job = ended_batch(service.database, principal, job_id)
    partial = "" if job.status == "succeeded" else "-incomplete"
    headers = saved_as(f"{job.model}-{job.id}-{what}{partial}.{form}")
    return StreamingResponse(write(service, job.id, form), 200, headers, _MEDIA_TYPES[form])


def _checked(version: ServedVersion, options: BatchOptions) -> BatchOptions:
    """Refuse what the version cannot do, and spell classes as it does."""
    Config.parse(options.model_dump(include={"encoding", "decimal", "sheet"}))
    scores, names = _score_column(version, options), version.tree.feature_names
    if unknown := [name for name in options.accept_columns or () if name not in names]:
        detail = f"'accept_columns' cannot have {unknown[0]!r:.60}. The model's columns are {listed(names, 50)}."
        raise Problem(422, "invalid_request", detail)
    only = None if options.only is None else _class_named(version, options.only)
    # A row that only production declined must not get the reasons for its approval.
    subject = only if options.reasons_for is None else version.resolve(options.reasons_for)
    return options.model_copy(update={"score_column": scores, "only": only, "reasons_for": subject})


def _score_column(version: ServedVersion, options: BatchOptions) -> str | list[str] | None:
    """A version with no model file reads its own score columns by their names, as it did in its table."""
    signature, given = version.signature, options.score_columns
    own, outputs = signature.score_columns, signature.output_names
    if not given:
        return own if own and options.only is not None else None
    if sorted(map(str.casefold, given)) == sorted(map(str.casefold, own)):
        return own
    if own and not signature.has_plain_scores:
        detail = f"This version reads its scores from {listed(own)}, and others could mean something else."
        raise Problem(422, "invalid_request", f"{detail} Name the file's columns so, and leave 'score_column' out.")
    if len(given) != len(outputs) and not (len(given) == 1 and version.tree.task == "binary"):
        detail = f"'score_column' needs a column for each of {listed(outputs)}, in that order."
        raise Problem(422, "invalid_request", detail)
    return options.score_column


def _class_named(version: ServedVersion, name: Label) -> Label:
    if not (classes := version.tree.classes):
        raise Problem(422, "invalid_request", "'only' names a class, and this model has none. Leave it out.")
    try:
        return version.resolve(name)
    except DataError:
        detail = f"'only' cannot be {name!r:.60}. The classes are {listed(classes, 50)}."
        raise Problem(422, "invalid_request", detail) from None


async def admit_batch(request: Request, model: str, ref: str) -> None:
    """Refuse what can be refused before the file is received."""
    await service_of(request)[Catalogue].find(model, ref)
    await asyncio.to_thread(require_room, service_of(request))


async def submit_batch_form(
    request: Request, principal: Principal, model: str, ref: str, form: Form, options: dict[str, Any]
) -> Job:
    data, parsed = form.files["data"], _parsed(options)
    version, _, _, table, _, stamp = await service_of(request)[Catalogue].find_explaining(model, ref)
    checked = _checked(version, parsed)
    outputs = version.signature.output_names
    asked = BatchRequest(
        version_id=version.stored.id,
        reason_codes_sha256=table and table.sha256,
        stamp=stamp,
        options=checked,
        score_output=next((index for index, name in enumerate(outputs) if name == checked.reasons_for), 0),
    )
    plan: Planned = asked, {"data": data.sha256}
    columns = {"version": version.stored.version, "outcome": members_of(Batch(file_name=data.name, options=checked))}
    return await asyncio.to_thread(queue_job, request, principal, BATCH_KIND, model, form, lambda _: plan, **columns)


def _parsed(options: dict[str, Any]) -> BatchOptions:
    if unknown := [name for name in options if name not in BatchOptions.model_fields]:
        detail = f"A batch has no option {unknown[0]!r:.60}. Its options are: {', '.join(BatchOptions.model_fields)}."
        raise Problem(422, "invalid_request", detail)
    try:
        return BatchOptions.model_validate(options)
    except ValidationError as error:
        fault = error.errors()[0]
        raise Problem(422, "invalid_request", f"The option '{fault['loc'][0]}': {fault['msg']}.") from None
