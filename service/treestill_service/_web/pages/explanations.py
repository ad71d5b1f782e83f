"""Finding stored explanations, and the permanent page of each."""

import asyncio
from typing import Annotated

from fastapi import Query, Request, Response

from treestill_service._base.names import NAME_PATTERN
from treestill_service._base.problems import Problem
from treestill_service._http.access import MayRead
from treestill_service._http.paging import Paging
from treestill_service._http.parameters import RecordId
from treestill_service._http.routing import page_router, runtime_of
from treestill_service._serving.drawing import draw
from treestill_service._store.explanations import read_explanation
from treestill_service._store.lookup import newest_records
from treestill_service._web.explanation_view import explanation_view
from treestill_service._web.layout import page, redirect

router = page_router()


@router.get("/explanations")
def look_up(
    request: Request,
    principal: MayRead,
    paging: Paging,
    prediction_id: Annotated[str, Query(pattern=r"^[^\x00]*$")] = "",
    model: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None,
) -> Response:
    """List the newest explanations, or those with an id: a prediction's or their own. A lone match opens at once."""
    if model is not None:
        principal.require("read", model)
    with runtime_of(request).database.read() as connection:
        found = paging.page(newest_records(connection, principal, paging, model, prediction_id))
    wanted = prediction_id.strip()
    if wanted and paging.cursor is None and len(found["items"]) == 1 and not found["next"]:
        return redirect(f"/explanations/{found['items'][0]['id']}")
    return page(request, "look_up.html", wanted=wanted, model=model, found=found["items"], older=found["next"])


@router.get("/explanations/{id}")
async def show_explanation(request: Request, principal: MayRead, explanation_id: RecordId) -> Response:
    runtime = runtime_of(request)
    explanation = await asyncio.to_thread(read_explanation, runtime.database, explanation_id, principal.may_see)
    try:
        served = await runtime.catalogue.find(explanation["model"], str(explanation["version"]))
    except Problem as problem:
        if problem.status != 410:
            raise
        served = None
    return page(request, "explanation.html", e=explanation, **await draw(explanation_view, explanation, served))
