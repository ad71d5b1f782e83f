"""One stored explanation: fetched, replayed, or bundled to be checked elsewhere."""

import asyncio
from typing import Annotated, Any

import orjson
import sqlalchemy as sa
from fastapi import Query, Request, Response

from treestill._audit.bundle import make_bundle
from treestill._audit.replay import replay
from treestill._audit.shapes import Bundle, Replay
from treestill._errors import DataError, ModelError
from treestill_service._documents import Explanation
from treestill_service._http.access import MayRead, Principal
from treestill_service._http.errors import problems
from treestill_service._http.parameters import RecordId
from treestill_service._http.routing import api_router, json_response, runtime_of
from treestill_service._ids import timestamp
from treestill_service._serving.catalogue import ServedVersion
from treestill_service._storage.explanations import find_explanation

router = api_router("audit")


@router.get("/v1/explanations/{id}", response_model=Explanation, responses=problems(404, 410))
def get_explanation(request: Request, principal: MayRead, explanation_id: RecordId) -> Response:
    """A stored explanation, byte for byte as it was first sent."""
    return Response(_record(request, principal, explanation_id).body, media_type="application/json")


@router.get("/v1/explanations/{id}/replay", response_model=Replay, responses=problems(404, 410))
async def replay_explanation(
    request: Request,
    principal: MayRead,
    explanation_id: RecordId,
    black_box: Annotated[bool, Query(description="Run the model file again too, if it was run then.")] = True,
) -> Response:
    """Recompute a stored explanation from its version, and say whether the two match. Nothing is stored."""
    record, stored, served = await _with_version(request, principal, explanation_id)
    output, failure = None, None
    if black_box and stored.get("black_box") is not None:
        try:
            rows = served.reader.read([stored.get("instance")])
            (output,) = await runtime_of(request).black_boxes.predict(served, rows)
        except (DataError, ModelError) as error:
            failure = error
    result = await asyncio.to_thread(replay, stored, served.tree, served.report, served.signature.columns, output)
    if failure is not None:
        result["note"] += f" It could not be run: {failure}"
    _check_against_records(result, stored, record, served)
    return json_response(result)


@router.get("/v1/explanations/{id}/bundle", response_model=Bundle, responses=problems(404, 410))
async def get_bundle(request: Request, principal: MayRead, explanation_id: RecordId) -> Response:
    """The explanation, its tree and their hashes, for `treestill verify`. That proves consistency, not origin."""
    record, stored, served = await _with_version(request, principal, explanation_id)
    bundle = await asyncio.to_thread(make_bundle, stored, served.tree, served.report, served.signature.columns)
    return json_response(bundle, headers={"Content-Disposition": f'attachment; filename="bundle-{record.id}.json"'})


def _record(request: Request, principal: Principal, explanation_id: str) -> sa.Row[Any]:
    with runtime_of(request).database.read() as connection:
        return find_explanation(connection, explanation_id, principal.may_see)


async def _with_version(
    request: Request, principal: Principal, explanation_id: str
) -> tuple[sa.Row[Any], dict[str, Any], ServedVersion]:
    record = await asyncio.to_thread(_record, request, principal, explanation_id)
    served = await runtime_of(request).catalogue.find(record.model, str(record.version))
    return record, orjson.loads(record.body), served


def _check_against_records(result: Replay, stored: dict[str, Any], record: sa.Row[Any], served: ServedVersion) -> None:
    """What was asked, by whom and when cannot be recomputed, but it is also in the permanent records."""
    permanent = {name: getattr(record, name) for name in ("id", "prediction_id", "created_by", "model", "version")}
    permanent |= {"created_at": timestamp(record.created_at), "model_sha256": served.stored.model_sha256}
    for field, value in permanent.items():
        result["checked"].append(field)
        if stored.get(field) != value:
            result["mismatches"].append({"field": field, "stored": stored.get(field), "recomputed": value})
    result["match"] = not result["mismatches"]
