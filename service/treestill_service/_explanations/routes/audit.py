"""One stored explanation: fetched, replayed, or bundled to be checked elsewhere."""

from typing import Annotated

import orjson
from fastapi import Query, Request, Response

from treestill._evidence import Bundle
from treestill._explain import Replay
from treestill_service._explanations.replaying import bundle_stored, replay_stored, stored_record
from treestill_service._explanations.shapes import Explanation
from treestill_service._platform.access.guards import MayRead
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import RecordId
from treestill_service._platform.http.routing import api_router, json_response, service_of

router = api_router("audit")


@router.get("/v1/explanations/{id}", response_model=Explanation, responses=problems(404, 410))
def get_explanation(request: Request, principal: MayRead, explanation_id: RecordId) -> Response:
    """A stored explanation, byte for byte as it was first sent."""
    return Response(stored_record(service_of(request), principal, explanation_id).body, media_type="application/json")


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
    # Earlier releases stored explanations as deep as orjson can write, which leaves no level for the bundle.
    explanation = orjson.Fragment(orjson.dumps(bundle["explanation"]))
    return json_response(
        {**bundle, "explanation": explanation},
        headers={"Content-Disposition": f'attachment; filename="bundle-{explanation_id}.json"'},
    )
