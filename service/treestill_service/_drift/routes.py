"""Drift over a version's stored explanations."""

from typing import Annotated

from fastapi import Depends, Query, Request, Response

from treestill_service._drift.measuring import measure_drift
from treestill_service._drift.shapes import Selection, VersionDrift
from treestill_service._platform.access.guards import MayRead
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import VERSION_PATH, ModelName, Ref, ShortText, Time
from treestill_service._platform.http.routing import api_router, json_response, service_of
from treestill_service._versions.catalogue import Catalogue

LABEL = "Keep to the rows that the black box gave this class, in the reference too."
router = api_router("validation")


async def _selection(
    since: Annotated[Time | None, Query(description="Stored at or after this time.")] = None,
    until: Annotated[Time | None, Query(description="Stored before this time.")] = None,
    label: Annotated[ShortText | None, Query(description=LABEL)] = None,
) -> Selection:
    return Selection(since=since, until=until, label=label)


Selected = Annotated[Selection, Depends(_selection)]


@router.get(f"{VERSION_PATH}/drift", response_model=VersionDrift, responses=problems(404, 410, 429))
async def get_drift(request: Request, _: MayRead, name: ModelName, ref: Ref, selection: Selected) -> Response:
    """A version's stored explanations against its reference rows. While `pending` is above 0, ask again."""
    service = service_of(request)
    version = (await service[Catalogue].find(name, ref)).stored
    return json_response(await measure_drift(service, version, selection))
