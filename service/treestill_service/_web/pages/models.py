"""The models, one model's versions, and a version's report."""

from typing import Any

import sqlalchemy as sa
from fastapi import Request, Response
from markupsafe import Markup

from treestill_service._http.access import MayRead, Principal
from treestill_service._http.paging import Paging
from treestill_service._http.parameters import ModelName, Ref
from treestill_service._http.routes.exports import drawn_report
from treestill_service._http.routes.versions import list_models, list_versions
from treestill_service._http.routing import page_router, runtime_of
from treestill_service._storage.tables import jobs, versions
from treestill_service._web.layout import page

router = page_router()

_RECENT_JOBS = 10


@router.get("/")
def show_models(request: Request, principal: MayRead, paging: Paging) -> Response:
    listed = list_models(request, principal, paging)
    latest = [(model.name, model.latest_version) for model in listed["items"] if model.latest_version]
    with runtime_of(request).database.read() as connection:
        query = sa.select(versions).where(sa.tuple_(versions.c.model, versions.c.version).in_(latest))
        newest = {row.model: row for row in connection.execute(query)}
        open_jobs = _open_jobs(connection, principal)
    return page(request, "models.html", models=listed["items"], older=listed["next"], newest=newest, jobs=open_jobs)


@router.get("/models/{name}")
def show_model(request: Request, principal: MayRead, name: ModelName, paging: Paging) -> Response:
    listed = list_versions(request, principal, name, paging, order="newest")
    with runtime_of(request).database.read() as connection:
        open_jobs = _open_jobs(connection, principal, model=name)
    return page(request, "model.html", name=name, versions=listed["items"], older=listed["next"], jobs=open_jobs)


@router.get("/models/{name}/trees/{ref}")
async def show_report(request: Request, _: MayRead, name: ModelName, ref: Ref, reused: bool = False) -> Response:
    served = await runtime_of(request).catalogue.find(name, ref)
    report = Markup(await drawn_report(request, served, whole_file=False))
    return page(request, "version.html", version=served.stored, report=report, reused=reused)


def _open_jobs(connection: sa.Connection, principal: Principal, **only: str) -> list[sa.Row[Any]]:
    """Return those of the latest jobs that are unfinished, or that failed and have not been made good since."""
    query = sa.select(jobs).filter_by(**only).where(principal.visible(jobs.c.model))
    latest = connection.execute(query.order_by(jobs.c.id.desc()).limit(_RECENT_JOBS)).all()
    succeeded = {job.model: job.id for job in reversed(latest) if job.status == "succeeded"}
    return [job for job in latest if job.finished_at is None or job.id > succeeded.get(job.model, "")]
