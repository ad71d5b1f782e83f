"""A frozen version's fidelity on new rows."""

import asyncio
from typing import Any, cast

import sqlalchemy as sa
from fastapi import Request, Response

from treestill._config import Config
from treestill._fidelity.shapes import Evaluation
from treestill_service._documents import StoredEvaluation
from treestill_service._governance.comparison import evaluate_version
from treestill_service._http.access import MayExplain, MayRead
from treestill_service._http.errors import problems
from treestill_service._http.idempotency import HEADER, idempotency_key
from treestill_service._http.multipart import FormSpec, json_field, receive_form
from treestill_service._http.paging import Page, Paging
from treestill_service._http.parameters import VERSION_PATH, ModelName, RecordId, Ref
from treestill_service._http.routing import api_router, json_response, runtime_of
from treestill_service._ids import new_id, now, timestamp
from treestill_service._problems import Problem
from treestill_service._storage.database import Database
from treestill_service._storage.idempotency import IdempotencyKey
from treestill_service._storage.tables import evaluations, versions
from treestill_service._storage.versions import Version, load_version, lock_model, resolve

router = api_router("validation")

_PATH = f"{VERSION_PATH}/evaluations"
_READING_KEYS = ("encoding", "decimal", "sheet", "group_by", "target")
_STORED = sa.select(evaluations, versions.c.model, versions.c.version).join(versions)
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
    runtime = runtime_of(request)
    version = (await runtime.catalogue.find(name, ref)).stored
    async with receive_form(request, _FORM) as form:
        reading, data = _reading(form.json_object("config") or {}), form.files["data"]
        result = await runtime.analyses.run(evaluate_version, version, data.path, data.sha256, reading)
    key = idempotency_key(request, principal, form.content())
    return json_response(
        await asyncio.to_thread(_keep, runtime.database, version, data.sha256, result, principal.name, key)
    )


@router.get(_PATH, response_model=Page[StoredEvaluation], responses=problems(404, 410))
def list_evaluations(request: Request, _: MayRead, name: ModelName, ref: Ref, paging: Paging) -> Response:
    """A version's evaluations, oldest first."""
    with runtime_of(request).database.read() as connection:
        query = _STORED.where(evaluations.c.version_id == resolve(connection, name, ref))
        return json_response(paging.fetch(connection, query, evaluations.c.id, _document))


@router.get(f"{_PATH}/{{id}}", response_model=StoredEvaluation, responses=problems(404, 410))
def get_evaluation(request: Request, _: MayRead, name: ModelName, ref: Ref, evaluation_id: RecordId) -> Response:
    """A stored evaluation."""
    with runtime_of(request).database.read() as connection:
        return json_response(_find(connection, evaluation_id, versions.c.id == resolve(connection, name, ref)))


def _reading(config: dict[str, Any]) -> dict[str, Any]:
    if frozen := [key for key in config if key not in _READING_KEYS]:
        detail = f"An evaluation cannot set {frozen[0]!r:.60}. Its config's keys are: {', '.join(_READING_KEYS)}."
        raise Problem(422, "invalid_config", detail)
    Config.parse(config)
    return config


def _keep(
    database: Database,
    version: Version,
    data_sha256: str,
    result: Evaluation,
    created_by: str | None,
    key: IdempotencyKey | None,
) -> StoredEvaluation:
    moment = now()
    record = {"id": new_id(moment), "version_id": version.id, "created_at": moment, "created_by": created_by}
    evaluation_id = str(record["id"])
    with database.write() as connection:
        lock_model(connection, version.model)
        load_version(connection, version.id)  # This raises if it has been withdrawn meanwhile.
        if key is None or key.claim(connection, [evaluation_id]):
            connection.execute(evaluations.insert().values(**record, data_sha256=data_sha256, result=result))
        else:
            (evaluation_id,) = key.recall(connection)
        return _find(connection, evaluation_id, versions.c.model == version.model)


def _find(connection: sa.Connection, evaluation_id: str, owner: sa.ColumnElement[bool]) -> StoredEvaluation:
    row = connection.execute(_STORED.where(evaluations.c.id == evaluation_id, owner)).first()
    if row is None:
        cure = "Leave the id out of the path to list them."
        raise Problem(404, "evaluation_not_found", f"This version has no evaluation '{evaluation_id:.60}'. {cure}")
    return _document(row)


def _document(row: sa.Row[Any]) -> StoredEvaluation:
    record = {name: getattr(row, name) for name in ("id", "model", "version", "data_sha256", "created_by")}
    return cast(StoredEvaluation, record | {"created_at": timestamp(row.created_at)} | row.result)
