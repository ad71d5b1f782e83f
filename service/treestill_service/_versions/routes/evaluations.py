"""A frozen version's fidelity on new rows."""

import asyncio
from functools import partial
from typing import Any

from fastapi import Request, Response

from treestill._base import Config
from treestill_service._platform.access.guards import MayExplain, MayRead
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.multipart import FormSpec, json_field, receive_form
from treestill_service._platform.http.parameters import (
    HEADER,
    VERSION_PATH,
    ModelName,
    Page,
    Paging,
    RecordId,
    Ref,
    idempotency_key,
)
from treestill_service._platform.http.routing import api_router, json_response, service_of
from treestill_service._platform.problems import Problem
from treestill_service._versions.catalogue import Catalogue
from treestill_service._versions.comparing import measure
from treestill_service._versions.queries import evaluations
from treestill_service._versions.shapes import StoredEvaluation

router = api_router("validation")

_PATH = f"{VERSION_PATH}/evaluations"
_READING_KEYS = ("encoding", "decimal", "sheet", "group_by", "target", "weight", "exposure")
_FORM = FormSpec(
    files={"data": "New rows: CSV, TSV, Parquet, xlsx, JSON or JSON Lines."},
    fields={
        "config": json_field(
            f"Any of {', '.join(_READING_KEYS)}, in place of the version's.", {"type": "object"}, '{"decimal": ","}'
        )
    },
    required=("data",),
)


@router.post(
    _PATH,
    response_model=StoredEvaluation,
    responses=problems(400, 404, 410, 413, 415, 429, 507),
    openapi_extra=_FORM.openapi() | {"parameters": [HEADER]},
)
async def create_evaluation(request: Request, principal: MayExplain, name: ModelName, ref: Ref) -> Response:
    """Measure a version against its black box on new rows. The result is kept, and the rows are not."""
    service = service_of(request)
    version = (await service[Catalogue].find(name, ref)).stored
    async with receive_form(request, _FORM) as form:
        reading, key = _reading(form.json_object("config") or {}), idempotency_key(request, principal, form.content())
        data = form.files["data"]
        result = await service.analyses.run(measure, version, data.path, data.sha256, reading)
    record = partial(evaluations.record_evaluation, service.database, version, data.sha256, result, principal.name, key)
    return json_response(await asyncio.to_thread(record))


@router.get(_PATH, response_model=Page[StoredEvaluation], responses=problems(404, 410))
def list_evaluations(request: Request, _: MayRead, name: ModelName, ref: Ref, paging: Paging) -> Response:
    """A version's evaluations, oldest first."""
    with service_of(request).database.read() as connection:
        return json_response(paging.page(evaluations.list_evaluations(connection, name, ref, paging)))


@router.get(f"{_PATH}/{{id}}", response_model=StoredEvaluation, responses=problems(404, 410))
def get_evaluation(request: Request, _: MayRead, name: ModelName, ref: Ref, evaluation_id: RecordId) -> Response:
    """A stored evaluation."""
    with service_of(request).database.read() as connection:
        return json_response(evaluations.find_evaluation(connection, name, ref, evaluation_id))


def _reading(config: dict[str, Any]) -> dict[str, Any]:
    if frozen := [key for key in config if key not in _READING_KEYS]:
        detail = f"An evaluation cannot set {frozen[0]!r:.60}. Its config's keys are: {', '.join(_READING_KEYS)}."
        raise Problem(422, "invalid_config", detail)
    Config.parse(config)
    return config
