"""Submitting a distillation."""

import asyncio
import re
from typing import Any, cast

from fastapi import Request, Response

from treestill._audit.gate import Gate
from treestill._config import Config
from treestill_service._documents import Job
from treestill_service._http.access import MayDistill, Principal
from treestill_service._http.errors import problems
from treestill_service._http.idempotency import HEADER, idempotency_key
from treestill_service._http.multipart import Form, FormSpec, json_field, missing_file, receive_form
from treestill_service._http.parameters import NAME_PATTERN, NAME_RULE, REF_PATTERN, ModelName
from treestill_service._http.routes.jobs import job_document
from treestill_service._http.routing import api_router, runtime_of
from treestill_service._jobs.submission import Orders, admit, submit
from treestill_service._problems import Problem
from treestill_service._storage.aliases import refuse_reserved
from treestill_service._storage.files import Upload
from treestill_service._storage.jobs import Role

router = api_router("distillations")

_MOST_TAGS = 50
_TAG_NAME = r"[^=\x00-\x1f]{1,100}"
_TAG_VALUE = r"[^\x00]{0,1000}"

FORM = FormSpec(
    files={
        "model": "The black box, as one ONNX file. Needed unless `base` is given.",
        "data": "Reference rows: CSV, TSV, Parquet, xlsx, JSON or JSON Lines. Needed unless `base` is given.",
        "evaluation": "Rows to measure fidelity on, in place of a holdout.",
    },
    fields={
        "config": json_field("How to distil.", Config.model_json_schema(), '{"max_leaves": 8}'),
        "gate": json_field(
            "Checks to judge the version by, in the shape of a `Gate`.",
            {"type": "object"},
            '{"checks": [{"metric": "holdout.r2", "min": 0.9}]}',
        ),
        "tags": json_field("Names and values to keep with the version.", {"type": "object"}, '{"commit": "4f2a9c1"}'),
        "promote": {"type": "string", "pattern": NAME_PATTERN, "description": "The alias to move if the gate passes."},
        "base": {"type": "string", "pattern": REF_PATTERN, "description": "The version to take left-out parts from."},
        "baseline": {
            "type": "string",
            "pattern": REF_PATTERN,
            "description": "The version that relative checks compare with. By default, the one at `promote`.",
        },
    },
)


@router.post(
    "/v1/models/{name}/distillations",
    status_code=202,
    responses=problems(400, 404, 410, 413, 415, 429, 507),
    openapi_extra=FORM.openapi() | {"parameters": [HEADER]},
)
async def create_distillation(request: Request, response: Response, principal: MayDistill, name: ModelName) -> Job:
    """Upload a model and a table, and get a job that will publish a version, judge it and promote it.

    If the same files and config have made a version with this release, the job returns that one.
    """
    last_move_seen = await asyncio.to_thread(admit, runtime_of(request), name)
    async with receive_form(request, FORM) as form:
        job = await submit_form(request, principal, name, form, last_move_seen)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job


async def submit_form(request: Request, principal: Principal, model: str, form: Form, last_move_seen: int) -> Job:
    """Queue the job that a received form asks for. `last_move_seen` is what `admit` returned."""
    gate = form.json_object("gate")
    orders = Orders(
        base=_named(form, "base", REF_PATTERN),
        baseline=_named(form, "baseline", REF_PATTERN),
        promote=_named(form, "promote", NAME_PATTERN),
        gate=None if gate is None else Gate.parse(gate),
        tags=_tags(form.json_object("tags") or {}),
        last_move_seen=last_move_seen,
    )
    if orders.promote is not None:
        refuse_reserved(orders.promote)
    for role in ("model", "data"):
        if role not in form.files and orders.base is None:
            raise missing_file(role)
    row = await asyncio.to_thread(
        submit,
        runtime_of(request),
        model,
        cast(dict[Role, Upload], form.files),
        form.json_object("config"),
        orders,
        created_by=principal.name,
        request_id=request.scope["request_id"],
        key=idempotency_key(request, principal, form.content()),
    )
    return job_document(row)


def _named(form: Form, field: str, pattern: str) -> str | None:
    text = form.text(field)
    if text is not None and not re.fullmatch(pattern, text):
        raise Problem(422, "invalid_request", f"The field '{field}' cannot be {text!r:.80}: {NAME_RULE}.")
    return text


def _tags(given: dict[str, Any]) -> dict[str, str]:
    """A build number is kept as text, as it would be from a command line."""
    tags = {name: str(value) if type(value) is int else value for name, value in given.items()}
    if len(tags) > _MOST_TAGS:
        raise Problem(422, "invalid_request", f"There are {len(tags)} tags, and the limit is {_MOST_TAGS}.")
    for name, value in tags.items():
        if not (re.fullmatch(_TAG_NAME, name) and isinstance(value, str) and re.fullmatch(_TAG_VALUE, value)):
            rule = "its name needs 1 to 100 characters and no '=', and its value must be text of at most 1,000"
            raise Problem(422, "invalid_request", f"The tag {name!r:.60} cannot be kept: {rule}.")
    return tags
