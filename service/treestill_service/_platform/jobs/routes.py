"""Following, listing and cancelling jobs."""

import asyncio
import time
from typing import Annotated, Literal

from fastapi import Query, Request

from treestill_service._platform.access.guards import MayCancelJobs, MayFollowJobs, MayRead
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import Page, Paging, RecordId
from treestill_service._platform.http.routing import api_router, service_of
from treestill_service._platform.jobs import queries as job_lists
from treestill_service._platform.jobs.queries import UNFINISHED, Status
from treestill_service._platform.jobs.shapes import Job
from treestill_service._platform.jobs.submitting import cancel_visible_job, visible_job
from treestill_service._platform.names import NAME_PATTERN

router = api_router("jobs")

_LONGEST_WAIT_SECONDS = 3600
_POLL_SECONDS = 0.15


@router.get("/v1/jobs")
def list_jobs(
    request: Request,
    principal: MayRead,
    paging: Paging,
    model: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None,
    status: Status | None = None,
    kind: Literal["distillation", "batch"] | None = None,
) -> Page[Job]:
    """Jobs, newest first."""
    with service_of(request).database.read() as connection:
        return paging.page(job_lists.list_jobs(connection, principal, paging, model=model, status=status, kind=kind))


@router.get("/v1/jobs/{id}", responses=problems(404))
async def get_job(
    request: Request,
    principal: MayFollowJobs,
    job_id: RecordId,
    wait: Annotated[float, Query(ge=0, allow_inf_nan=False, description="Seconds to wait for the job to end.")] = 0,
) -> Job:
    """A job. With `wait`, the answer comes as soon as the job ends, or when the time is up."""
    service = service_of(request)
    deadline = time.monotonic() + min(wait, _LONGEST_WAIT_SECONDS)
    while True:
        job = await asyncio.to_thread(visible_job, service.database, principal, job_id)
        left = deadline - time.monotonic()
        if job.status not in UNFINISHED or left <= 0 or service.stopping.is_set() or await request.is_disconnected():
            return job
        await asyncio.sleep(min(left, _POLL_SECONDS))


@router.post("/v1/jobs/{id}/cancel", responses=problems(404, 409))
def cancel_job(request: Request, principal: MayCancelJobs, job_id: RecordId) -> Job:
    """Cancel a job: it stores nothing more, and its work stops within a second or two. Cancelling twice is harmless."""
    return cancel_visible_job(service_of(request).database, principal, job_id)
