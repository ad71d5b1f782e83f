"""Finding stored explanations, and the permanent page of each."""

import asyncio
from typing import Annotated

from fastapi import Query, Request, Response

from treestill._evidence import standing_words
from treestill_service._explanations.packing import Dossier
from treestill_service._explanations.pages.view import explanation_view
from treestill_service._explanations.queries.lookup import newest_records
from treestill_service._explanations.queries.stored import read_explanation, replacements
from treestill_service._platform.access.guards import MayRead
from treestill_service._platform.http.parameters import Paging, RecordId
from treestill_service._platform.http.routing import page_router, service_of
from treestill_service._platform.names import NAME_PATTERN
from treestill_service._platform.web.layout import page, redirect
from treestill_service._versions.drawing import draw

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
    wanted = prediction_id.strip()
    with service_of(request).database.read() as connection:
        part = newest_records(connection, principal, paging, model, prediction_id)
        if elsewhere := bool(wanted and model and not part.items):
            part = newest_records(connection, principal, paging, None, prediction_id)
        replaced = replacements(connection, [record["id"] for record in part.items])
    found = paging.page(part)
    if wanted and not elsewhere and paging.cursor is None and len(part.items) == 1 and not found["next"]:
        return redirect(f"/explanations/{part.items[0]['id']}")
    shown = {"found": part.items, "older": found["next"], "elsewhere": elsewhere, "replaced": replaced}
    return page(request, "look_up.html", wanted=wanted, model=model, **shown)


@router.get("/explanations/{id}")
async def show_explanation(request: Request, principal: MayRead, explanation_id: RecordId) -> Response:
    service = service_of(request)
    explanation = await asyncio.to_thread(read_explanation, service.database, explanation_id, principal.may_see)
    dossier = Dossier(service)
    served = await asyncio.to_thread(dossier.served, explanation["model"], explanation["version"])
    view = await draw(explanation_view, explanation, served)
    view["replaced_by"] = await asyncio.to_thread(dossier.replacement, explanation)
    view["standing"] = await asyncio.to_thread(dossier.standing_if_known, explanation)
    return page(request, "explanation.html", e=explanation, standing_words=standing_words, **view)
