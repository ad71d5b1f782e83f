"""Following, listing and cancelling jobs."""

import asyncio
import time
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import Query, Request

from treestill_service._documents import Job
from treestill_service._http.access import MayDistill, MayFollowJobs, MayRead, Principal
from treestill_service._http.errors import problems
from treestill_service._http.paging import Page, Paging
from treestill_service._http.parameters import NAME_PATTERN, RecordId
from treestill_service._http.routing import api_router, runtime_of
from treestill_service._logs import log
from treestill_service._problems import Problem
from treestill_service._storage import jobs as job_rows
from treestill_service._storage.database import Database
from treestill_service._storage.jobs import UNFINISHED, Status
from treestill_service._storage.tables import jobs

router = api_router("jobs")

_LONGEST_WAIT_SECONDS = 3600
_POLL_SECONDS = 0.15


def job_document(row: sa.Row[Any]) -> Job:
    """A job's `outcome` adds members to its document."""
    return Job.model_validate(row._asdict() | (row.outcome or {}))


@router.get("/v1/jobs")
def list_jobs(
    request: Request,
    principal: MayRead,
    paging: Paging,
    model: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None,
    status: Status | None = None,
) -> Page[Job]:
    """Jobs, newest first."""
    filters = {name: value for name, value in {"model": model, "status": status}.items() if value}
    query = sa.select(jobs).filter_by(**filters).where(principal.visible(jobs.c.model))
    with runtime_of(request).database.read() as connection:
        return paging.fetch(connection, query, jobs.c.id, job_document, descending=True)


@router.get("/v1/jobs/{id}", responses=problems(404))
async def get_job(
    request: Request,
    principal: MayFollowJobs,
    job_id: RecordId,
    wait: Annotated[float, Query(ge=0, allow_inf_nan=False, description="Seconds to wait for the job to end.")] = 0,
) -> Job:
    """A job. With `wait`, the answer comes as soon as the job ends, or when the time is up."""
    runtime = runtime_of(request)
    deadline = time.monotonic() + min(wait, _LONGEST_WAIT_SECONDS)
    while True:
        job = await asyncio.to_thread(visible_job, runtime.database, principal, job_id)
        left = deadline - time.monotonic()
        if job.status not in UNFINISHED or left <= 0 or runtime.stopping.is_set() or await request.is_disconnected():
            return job
        await asyncio.sleep(min(left, _POLL_SECONDS))


@router.post("/v1/jobs/{id}/cancel", responses=problems(404, 409))
def cancel_job(request: Request, principal: MayDistill, job_id: RecordId) -> Job:
    """Cancel a job: it publishes nothing, and its work stops within a second or two. Cancelling twice is harmless."""
    database = runtime_of(request).database
    visible_job(database, principal, job_id)
    with database.write() as connection:
        if job_rows.cancel(connection, job_id, principal.name):
            log.info("job_cancelled", job_id=job_id)
    job = visible_job(database, principal, job_id)
    if job.status != "cancelled":
        raise Problem(409, "job_finished", f"The job has already {job.status}, so there is nothing to cancel.")
    return job


def visible_job(database: Database, principal: Principal, job_id: str) -> Job:
    with database.read() as connection:
        row = connection.execute(sa.select(jobs).where(jobs.c.id == job_id, principal.visible(jobs.c.model))).first()
    if row is None:
        raise Problem(404, "job_not_found", f"There is no job '{job_id:.60}'. GET /v1/jobs lists them.")
    return job_document(row)
