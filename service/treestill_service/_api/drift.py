"""Drift over a version's stored explanations."""

from fastapi import Request, Response

from treestill_service._actions.measure_drift import measure_drift
from treestill_service._base.drift import VersionDrift
from treestill_service._http.access import MayRead
from treestill_service._http.errors import problems
from treestill_service._http.parameters import VERSION_PATH, ModelName, Ref
from treestill_service._http.routing import api_router, json_response, runtime_of
from treestill_service._http.selecting import Selected

router = api_router("validation")


@router.get(f"{VERSION_PATH}/drift", response_model=VersionDrift, responses=problems(404, 410, 429))
async def get_drift(request: Request, _: MayRead, name: ModelName, ref: Ref, selection: Selected) -> Response:
    """A version's stored explanations against its reference rows. While `pending` is above 0, ask again."""
    runtime = runtime_of(request)
    version = (await runtime.catalogue.find(name, ref)).stored
    return json_response(await measure_drift(runtime, version, selection))
