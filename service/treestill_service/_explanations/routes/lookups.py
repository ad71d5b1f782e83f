"""Finding and exporting stored explanations. Nothing here makes a new one."""

from typing import Annotated, Any, Literal, NotRequired

import orjson
from fastapi import Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from treestill_service._explanations.exporting import as_csv, as_json_lines, signed_export
from treestill_service._explanations.queries.lookup import Search
from treestill_service._explanations.shapes import Explanation
from treestill_service._governance.shapes import Tombstone
from treestill_service._journal.notary import Notary
from treestill_service._platform.access.guards import MayRead
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import ModelName, Page, Pager, Paging, ShortText, Time, VersionNumber
from treestill_service._platform.http.routing import api_router, json_response, service_of
from treestill_service._platform.names import NAME_PATTERN
from treestill_service._versions.queries.versions import require_model

router = api_router("audit")

_FORMS = {"jsonl": "application/x-ndjson", "csv": "text/csv"}
_EXPORTED: dict[int | str, dict[str, Any]] = {
    200: {"content": {media_type: {"schema": {"type": "string"}} for media_type in _FORMS.values()}},
    **problems(404, 409, 410),
}


class ExplanationPage(Page[Explanation]):
    """`tombstones` is there if some of a prediction id's explanations have been erased."""

    tombstones: NotRequired[list[Tombstone]]


async def _filters(
    prediction_id: Annotated[ShortText | None, Query(description="The id that it was stored under.")] = None,
    version: VersionNumber | None = None,
    label: Annotated[ShortText | None, Query(description="The class that the black box gave.")] = None,
    since: Annotated[Time | None, Query(description="Stored at or after this time.")] = None,
    until: Annotated[Time | None, Query(description="Stored before this time.")] = None,
) -> dict[str, Any]:
    return {"prediction_id": prediction_id, "version": version, "label": label, "since": since, "until": until}


Filters = Annotated[dict[str, Any], Depends(_filters)]
ModelFilter = Annotated[str | None, Query(pattern=NAME_PATTERN)]
Format = Annotated[Literal["jsonl", "csv", "signed"], Query(alias="format")]


@router.get("/v1/explanations", response_model=ExplanationPage, responses=problems(404, 410))
def find_explanations(
    request: Request, principal: MayRead, filters: Filters, paging: Paging, model: ModelFilter = None
) -> Response:
    """Stored explanations across models, oldest first. A prediction id whose every one is erased answers 410."""
    return _page(request, paging, *_search(request, principal, model, filters))


@router.get("/v1/models/{name}/explanations", response_model=ExplanationPage, responses=problems(404, 410))
def find_model_explanations(
    request: Request, principal: MayRead, name: ModelName, filters: Filters, paging: Paging
) -> Response:
    """One model's stored explanations, oldest first."""
    return _page(request, paging, *_search(request, principal, name, filters))


@router.get("/v1/explanations/export", response_class=Response, responses=_EXPORTED)
def export_explanations(
    request: Request, principal: MayRead, filters: Filters, model: ModelFilter = None, form: Format = "jsonl"
) -> Response:
    """Every matching explanation in one file, oldest first: JSON Lines, CSV, or `signed` to be verified."""
    return _export(request, form, _search(request, principal, model, filters)[0])


@router.get("/v1/models/{name}/explanations/export", response_class=Response, responses=_EXPORTED)
def export_model_explanations(
    request: Request, principal: MayRead, name: ModelName, filters: Filters, form: Format = "jsonl"
) -> Response:
    """One model's matching explanations in one file, oldest first."""
    return _export(request, form, _search(request, principal, name, filters)[0])


def _search(
    request: Request, principal: Principal, model: str | None, filters: dict[str, Any]
) -> tuple[Search, list[Tombstone]]:
    search = Search(principal=principal, model=model, **filters)
    with service_of(request).database.read() as connection:
        if model is not None:
            principal.require("read", model)
            require_model(connection, model)
        # A signed export lists what has been erased, so it has something to say when all of it is.
        return search, [] if request.query_params.get("format") == "signed" else search.tombstones(connection)


def _page(request: Request, paging: Pager, search: Search, tombstones: list[Tombstone]) -> Response:
    service = service_of(request)
    page = paging.page(search.part(service.database, paging, service[Notary].try_to_seal))
    erased = {"tombstones": [stone.model_dump(mode="json") for stone in tombstones]} if tombstones else {}
    return json_response({**page, "items": list(map(orjson.Fragment, page["items"])), **erased})


def _export(request: Request, form: str, search: Search) -> Response:
    service, name = service_of(request), f"{search.model or 'all'}-explanations.{form}"
    if form == "signed":
        return StreamingResponse(signed_export(service, search), 200, _saved_as(f"{name}.jsonl"), _FORMS["jsonl"])
    bodies = search.bodies(service.database)
    lines = (as_csv if form == "csv" else as_json_lines)(service, bodies)
    return StreamingResponse(lines, 200, _saved_as(name), _FORMS[form])


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
