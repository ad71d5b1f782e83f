"""Stored explanations: found, exported, replayed, or bundled to be checked elsewhere. Nothing here makes a new one."""

import asyncio
from typing import Annotated, Any, Literal, NotRequired

import orjson
from fastapi import Depends, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from treestill._evidence import Bundle, VersionStanding
from treestill._explain import Replay
from treestill._render import REPORT_POLICY
from treestill_service._explanations.exporting import as_csv, as_json_lines, signed_export
from treestill_service._explanations.packing import Dossier, audit_pack
from treestill_service._explanations.queries.lookup import Search
from treestill_service._explanations.queries.stored import find_explanation, read_explanation
from treestill_service._explanations.replaying import bundle_stored, replay_stored
from treestill_service._explanations.shapes import Explanation
from treestill_service._governance.shapes import Tombstone
from treestill_service._journal.notary import Notary
from treestill_service._platform.access.guards import MayRead
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import (
    ModelName,
    Page,
    Pager,
    Paging,
    RecordId,
    RequestBody,
    ShortText,
    Time,
    VersionNumber,
)
from treestill_service._platform.http.routing import answers_with, api_router, json_response, saved_as, service_of
from treestill_service._platform.names import NAME_PATTERN
from treestill_service._versions.queries.versions import require_model

router = api_router("audit")

_FORMS = {"jsonl": "application/x-ndjson", "csv": "text/csv"}
_EXPORTED = answers_with(*_FORMS.values()) | problems(404, 409, 410)
_STATEMENT = answers_with("text/html") | problems(404, 409, 410)
_PACK = answers_with("application/zip", binary=True) | problems(400, 404, 409, 413, 415)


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
        return StreamingResponse(signed_export(service, search), 200, saved_as(f"{name}.jsonl"), _FORMS["jsonl"])
    bodies = search.bodies(service.database)
    lines = (as_csv if form == "csv" else as_json_lines)(service, bodies)
    return StreamingResponse(lines, 200, saved_as(name), _FORMS[form])


class PackRequest(RequestBody):
    prediction_ids: list[ShortText] = Field(min_length=1, max_length=1000, examples=[["loan-1042"]])


@router.get("/v1/explanations/{id}", response_model=Explanation, responses=problems(404, 410))
def get_explanation(request: Request, principal: MayRead, explanation_id: RecordId) -> Response:
    """A stored explanation, byte for byte as it was first sent."""
    with service_of(request).database.read() as connection:
        body = find_explanation(connection, explanation_id, principal.may_see).body
    return Response(body, media_type="application/json")


@router.get("/v1/explanations/{id}/standing", responses=problems(404, 409, 410))
def get_standing(request: Request, principal: MayRead, explanation_id: RecordId) -> VersionStanding:
    """Its `version_standing`. For a record of an earlier release, which has none, the journal tells."""
    dossier = Dossier(service := service_of(request))
    return dossier.standing(read_explanation(service.database, explanation_id, principal.may_see))


@router.get("/v1/explanations/{id}/replay", response_model=Replay, responses=problems(404, 410))
async def replay_explanation(
    request: Request,
    principal: MayRead,
    explanation_id: RecordId,
    black_box: Annotated[bool, Query(description="Run the model file again too, if it was run then.")] = True,
) -> Response:
    """Recompute a stored explanation from its version, and say whether the two match. Nothing is stored."""
    replayed = await asyncio.to_thread(replay_stored, service_of(request), principal, explanation_id, black_box)
    return json_response(replayed)


@router.get("/v1/explanations/{id}/bundle", response_model=Bundle, responses=problems(404, 409, 410))
async def get_bundle(request: Request, principal: MayRead, explanation_id: RecordId) -> Response:
    """The explanation, its tree, its version's history and the journal's proof of them, for `treestill verify`."""
    bundle = await asyncio.to_thread(bundle_stored, service_of(request), principal, explanation_id)
    return Response(bundle, 200, saved_as(f"bundle-{explanation_id}.json"), "application/json")


@router.get("/v1/explanations/{id}/statement.html", response_class=Response, responses=_STATEMENT)
def get_statement(request: Request, principal: MayRead, explanation_id: RecordId) -> Response:
    """One printable page, in plain words: the decision, the reasons that may be disclosed, and the version."""
    dossier = Dossier(service := service_of(request))
    explanation = read_explanation(service.database, explanation_id, principal.may_see)
    page = dossier.statement(explanation, dossier.replacement(explanation))
    policy = {"Content-Security-Policy": f"{REPORT_POLICY}; frame-ancestors 'none'"}
    return Response(page, 200, policy | saved_as(f"statement-{explanation_id}.html", "inline"), "text/html")


@router.post("/v1/models/{name}/audit-pack", response_class=Response, responses=_PACK)
def make_audit_pack(request: Request, _: MayRead, name: ModelName, body: PackRequest) -> Response:
    """A zip of `decisions.csv`, with each record's statement and bundle, for `treestill verify`. Nothing is stored."""
    pack = audit_pack(service_of(request), name, body.prediction_ids)
    return StreamingResponse(pack, 200, saved_as(f"{name}-audit-pack.zip"), "application/zip")
