"""The list of jobs, and the page that follows one. With `part`, each gives only what its script keeps current."""

import json
from dataclasses import replace
from typing import Annotated, Any, Literal, get_args

from fastapi import Query, Request, Response

from treestill_service._platform.access.guards import MayCancelJobs, MayRead
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.http.parameters import Paging, RecordId
from treestill_service._platform.http.routing import json_response, page_router, service_of
from treestill_service._platform.jobs.queries import Status, job_sent_with, list_jobs, open_jobs, submitted_config
from treestill_service._platform.jobs.shapes import Job
from treestill_service._platform.jobs.submitting import cancel_visible_job, may_cancel, visible_job
from treestill_service._platform.names import NAME_PATTERN
from treestill_service._platform.web.hints import hint_of
from treestill_service._platform.web.layout import page, redirect

router = page_router()

_JOBS_ON_A_PAGE = 50
ModelFilter = Annotated[str, Query(pattern=f"^$|{NAME_PATTERN}")]


@router.get("/jobs")
def show_jobs(
    request: Request,
    principal: MayRead,
    paging: Paging,
    model: ModelFilter = "",
    status: Literal[Status, ""] = "",
    kind: Literal["distillation", "batch", ""] = "",
) -> Response:
    filters = {"model": model, "status": status, "kind": kind}
    paging = replace(paging, limit=min(paging.limit, _JOBS_ON_A_PAGE))
    with service_of(request).database.read() as connection:
        chosen = {name: value for name, value in filters.items() if value}
        listed = paging.page(list_jobs(connection, principal, paging, **chosen))
    shown = {"jobs": listed["items"], "older": listed["next"], "is_first_page": paging.cursor is None}
    return page(request, "jobs.html", filters=filters, statuses=get_args(Status), query=request.url.query, **shown)


@router.get("/open-jobs")
def show_open_jobs(request: Request, principal: MayRead, model: ModelFilter = "") -> Response:
    """The part of the home page, or of a model's, that lists jobs."""
    with service_of(request).database.read() as connection:
        return page(request, "open_jobs.html", jobs=open_jobs(connection, principal, model or None), name=model)


@router.get("/sent-job")
def find_sent_job(
    request: Request, principal: MayRead, token: Annotated[str, Query(pattern=r"^\w{1,64}$")]
) -> Response:
    """Tell a form whose reply was lost which job it made, without its files being sent again."""
    with service_of(request).database.read() as connection:
        job = job_sent_with(connection, principal, token)
    return json_response({"id": job and job.id}, headers={"Cache-Control": "no-store"})


@router.get("/jobs/{id}")
def show_job(request: Request, principal: MayRead, job_id: RecordId, part: bool = False) -> Response:
    job = visible_job(service_of(request).database, principal, job_id)
    if job.status == "succeeded" and job.batch is None and not part:
        return redirect(f"/models/{job.model}/trees/{job.version}{'?reused=true' if job.reused else ''}")
    again = _form_again(request, principal, job)
    shown = {"hint": job.error and hint_of(job.error), "again": again, "may_cancel": may_cancel(principal, job)}
    return page(request, "progress.html" if part else "job.html", job=job, **shown)


@router.post("/jobs/{id}/cancel")
def cancel(request: Request, principal: MayCancelJobs, job_id: RecordId) -> Response:
    return redirect(f"/jobs/{cancel_visible_job(service_of(request).database, principal, job_id).id}")


def _form_again(request: Request, principal: Principal, job: Job) -> dict[str, Any] | None:
    """Return the path and the entries of the form that would start this job again, if the principal may."""
    if job.finished_at is None or not principal.may("explain" if job.batch else "distill", job.model):
        return None
    if job.batch:
        options = job.batch.options
        entries = options.model_dump(exclude_none=True) | {"score_column": ", ".join(options.score_columns)}
        entries.pop("accept_columns", None)  # That was said of one file.
        return {"path": f"/models/{job.model}/trees/{job.version}/explain-file", "entries": entries}
    with service_of(request).database.read() as connection:
        config = submitted_config(connection, job.id)
    return {"path": "/upload", "entries": {"name": job.model, "config": json.dumps(config, ensure_ascii=False)}}
