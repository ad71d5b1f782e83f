"""One stored explanation: fetched, replayed, or bundled to be checked elsewhere."""

from typing import Annotated, Any

import orjson
from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from treestill._evidence import Bundle, VersionStanding
from treestill._explain import Replay
from treestill._render import REPORT_POLICY
from treestill_service._explanations.packing import Dossier, audit_pack
from treestill_service._explanations.replaying import bundle_stored, replay_stored, stored_record
from treestill_service._explanations.shapes import Explanation
from treestill_service._platform.access.guards import MayRead
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import ModelName, RecordId, RequestBody, ShortText
from treestill_service._platform.http.routing import api_router, json_response, service_of

router = api_router("audit")

_STATEMENT: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/html": {"schema": {"type": "string"}}}},
    **problems(404, 409, 410),
}
_PACK: dict[int | str, dict[str, Any]] = {
    200: {"content": {"application/zip": {"schema": {"type": "string", "format": "binary"}}}},
    **problems(400, 404, 409, 413, 415),
}


class PackRequest(RequestBody):
    prediction_ids: list[ShortText] = Field(min_length=1, max_length=1000, examples=[["loan-1042"]])


@router.get("/v1/explanations/{id}", response_model=Explanation, responses=problems(404, 410))
def get_explanation(request: Request, principal: MayRead, explanation_id: RecordId) -> Response:
    """A stored explanation, byte for byte as it was first sent."""
    return Response(stored_record(service_of(request), principal, explanation_id).body, media_type="application/json")


@router.get("/v1/explanations/{id}/standing", responses=problems(404, 409, 410))
def get_standing(request: Request, principal: MayRead, explanation_id: RecordId) -> VersionStanding:
    """Its `version_standing`. For a record of an earlier release, which has none, the journal tells."""
    dossier = Dossier(service := service_of(request))
    return dossier.standing(orjson.loads(stored_record(service, principal, explanation_id).body))


@router.get("/v1/explanations/{id}/replay", response_model=Replay, responses=problems(404, 410))
async def replay_explanation(
    request: Request,
    principal: MayRead,
    explanation_id: RecordId,
    black_box: Annotated[bool, Query(description="Run the model file again too, if it was run then.")] = True,
) -> Response:
    """Recompute a stored explanation from its version, and say whether the two match. Nothing is stored."""
    return json_response(await replay_stored(service_of(request), principal, explanation_id, black_box))


@router.get("/v1/explanations/{id}/bundle", response_model=Bundle, responses=problems(404, 409, 410))
async def get_bundle(request: Request, principal: MayRead, explanation_id: RecordId) -> Response:
    """The explanation, its tree, its version's history and the journal's proof of them, for `treestill verify`."""
    bundle = await bundle_stored(service_of(request), principal, explanation_id)
    saved_as = {"Content-Disposition": f'attachment; filename="bundle-{explanation_id}.json"'}
    return Response(bundle, headers=saved_as, media_type="application/json")


@router.get("/v1/explanations/{id}/statement.html", response_class=Response, responses=_STATEMENT)
def get_statement(request: Request, principal: MayRead, explanation_id: RecordId) -> Response:
    """One printable page, in plain words: the decision, the reasons that may be disclosed, and the version."""
    dossier = Dossier(service := service_of(request))
    explanation = orjson.loads(stored_record(service, principal, explanation_id).body)
    page = dossier.statement(explanation, dossier.replacement(explanation))
    headers = {
        "Content-Security-Policy": f"{REPORT_POLICY}; frame-ancestors 'none'",
        "Content-Disposition": f'inline; filename="statement-{explanation_id}.html"',
    }
    return Response(page, headers=headers, media_type="text/html")


@router.post("/v1/models/{name}/audit-pack", response_class=Response, responses=_PACK)
def make_audit_pack(request: Request, _: MayRead, name: ModelName, body: PackRequest) -> Response:
    """A zip of `decisions.csv`, with each record's statement and bundle, for `treestill verify`. Nothing is stored."""
    saved_as = {"Content-Disposition": f'attachment; filename="{name}-audit-pack.zip"'}
    return StreamingResponse(
        audit_pack(service_of(request), name, body.prediction_ids), 200, saved_as, "application/zip"
    )
