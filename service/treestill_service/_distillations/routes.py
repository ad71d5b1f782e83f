"""Submitting a distillation."""

import asyncio

from fastapi import Request, Response

from treestill._base import Config
from treestill_service._distillations.submitting import admit, submit_form
from treestill_service._platform.access.guards import MayDistill
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.multipart import FormSpec, json_field, receive_form
from treestill_service._platform.http.parameters import HEADER, ModelName
from treestill_service._platform.http.routing import api_router, service_of
from treestill_service._platform.jobs.shapes import Job
from treestill_service._platform.names import NAME_PATTERN, REF_PATTERN

router = api_router("distillations")


FORM = FormSpec(
    files={
        "model": "The black box, as one ONNX file. Needed unless there is a `base`, or `score_columns` in `config`.",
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
        "keep_shape": {"type": "boolean", "description": "Set this key in the config, even if that is the base's."},
        "inputs": json_field(
            "The config key `inputs`, unless `config` has it. It replaces the base's.",
            {"type": "object"},
            '{"X": ["age", "income"]}',
        ),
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
    last_move_seen = await asyncio.to_thread(admit, service_of(request), name)
    async with receive_form(request, FORM) as form:
        job = await submit_form(request, principal, name, form, last_move_seen)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job
