"""The models, one model's versions, and a version's report."""

from fastapi import Request, Response
from markupsafe import Markup

from treestill_service._http.access import MayRead
from treestill_service._http.paging import Paging
from treestill_service._http.parameters import ModelName, Ref
from treestill_service._http.routing import page_router, runtime_of
from treestill_service._serving.drawing import drawn_report
from treestill_service._store.job_lists import open_jobs
from treestill_service._store.model_lists import latest_versions, list_models, list_versions
from treestill_service._web.layout import page

router = page_router()


@router.get("/")
def show_models(request: Request, principal: MayRead, paging: Paging) -> Response:
    with runtime_of(request).database.read() as connection:
        listed = paging.page(list_models(connection, principal, paging))
        newest, jobs = latest_versions(connection, listed["items"]), open_jobs(connection, principal)
    return page(request, "models.html", models=listed["items"], older=listed["next"], newest=newest, jobs=jobs)


@router.get("/models/{name}")
def show_model(request: Request, principal: MayRead, name: ModelName, paging: Paging) -> Response:
    with runtime_of(request).database.read() as connection:
        listed = paging.page(list_versions(connection, name, paging, newest_first=True))
        jobs = open_jobs(connection, principal, name)
    return page(request, "model.html", name=name, versions=listed["items"], older=listed["next"], jobs=jobs)


@router.get("/models/{name}/trees/{ref}")
async def show_report(request: Request, _: MayRead, name: ModelName, ref: Ref, reused: bool = False) -> Response:
    served = await runtime_of(request).catalogue.find(name, ref)
    report = Markup(await drawn_report(served, whole_file=False))
    return page(request, "version.html", version=served.stored, report=report, reused=reused)
