"""The models, one model round its live version, its records, and a version's report."""

import asyncio
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from markupsafe import Markup

from treestill_service._base.problems import Problem
from treestill_service._http.access import MayRead
from treestill_service._http.paging import Paging
from treestill_service._http.parameters import ModelName, Ref, VersionNumber
from treestill_service._http.routing import page_router, runtime_of
from treestill_service._serving.drawing import drawn_report
from treestill_service._store.histories import model_moves, version_records
from treestill_service._store.job_lists import open_jobs
from treestill_service._store.model_lists import list_models, version_rows
from treestill_service._store.paging import Window
from treestill_service._store.versions import require_model
from treestill_service._web.layout import page
from treestill_service._web.live_view import live_views, place_of
from treestill_service._web.model_view import VERSIONS_PER_PAGE, model_page

router = page_router()

Chosen = Annotated[VersionNumber | None, Query()]


@router.get("/")
def show_models(request: Request, principal: MayRead, paging: Paging) -> Response:
    with runtime_of(request).database.snapshot() as connection:
        listed = paging.page(list_models(connection, principal, paging))
        views, jobs = live_views(connection, listed["items"]), open_jobs(connection, principal)
    return page(request, "models.html", views=views, older=listed["next"], jobs=jobs)


@router.get("/models/{name}")
def show_model(
    request: Request, principal: MayRead, name: ModelName, paging: Paging, version: Chosen = None
) -> Response:
    limit = paging.limit if "limit" in request.query_params else VERSIONS_PER_PAGE
    return model_page(request, principal, name, version, Window(limit, paging.cursor))


@router.get("/models/{name}/controls")
def show_controls(request: Request, principal: MayRead, name: ModelName) -> Response:
    """An address from when the controls had a page of their own. It answers as it did, without a redirect."""
    return model_page(request, principal, name)


@router.get("/models/{name}/history")
def show_history(
    request: Request,
    _: MayRead,
    name: ModelName,
    paging: Paging,
    of: Literal["moves", "gates", "decisions", "evaluations"] = "moves",
    version: Chosen = None,
) -> Response:
    with runtime_of(request).database.read() as connection:
        require_model(connection, name)
        if of == "moves":
            part, version = model_moves(connection, name, paging), None
        elif version and version_rows(connection, [(name, version)]):
            part = version_records(connection, of, name, version, paging)
        else:
            raise Problem(404, "version_not_found", f"Choose one of the versions of '{name}' on its page.")
    return page(request, "history.html", name=name, kind=of, number=version, listed=paging.page(part))


@router.get("/models/{name}/trees/{ref}")
async def show_report(request: Request, _: MayRead, name: ModelName, ref: Ref, reused: bool = False) -> Response:
    runtime = runtime_of(request)
    served = await runtime.catalogue.find(name, ref)
    place = await asyncio.to_thread(place_of, runtime.database, served.stored)
    report = Markup(await drawn_report(served, place["standing"], whole_file=False))
    return page(request, "version.html", version=served.stored, report=report, reused=reused, **place)
