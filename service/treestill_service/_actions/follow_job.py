"""Reads a job, and cancels one."""

from treestill_service._base.documents import Job
from treestill_service._base.logs import log
from treestill_service._base.principals import Principal
from treestill_service._base.problems import Problem
from treestill_service._store.database import Database
from treestill_service._store.job_lists import find_job
from treestill_service._store.jobs import cancel


def visible_job(database: Database, principal: Principal, job_id: str) -> Job:
    with database.read() as connection:
        job = find_job(connection, principal, job_id)
    if not (principal.may("distill") or _is_own_batch(principal, job)):
        principal.require("read")
    return job


def ended_batch(database: Database, principal: Principal, job_id: str) -> Job:
    """Return a batch whose results the principal may have."""
    job = visible_job(database, principal, job_id)
    if not _is_own_batch(principal, job):
        principal.require("read")
    if job.batch is None:
        raise Problem(404, "batch_not_found", f"The job is a {job.kind}. Only a batch has rows.")
    if job.finished_at is None:
        raise Problem(409, "job_unfinished", f"The batch is still {job.status}. Wait for it to end, or cancel it.")
    return job


def may_cancel(principal: Principal, job: Job) -> bool:
    return principal.may("distill") or _is_own_batch(principal, job)


def _is_own_batch(principal: Principal, job: Job) -> bool:
    return job.batch is not None and job.created_by == principal.name and principal.may("explain")


def cancel_visible_job(database: Database, principal: Principal, job_id: str) -> Job:
    if not may_cancel(principal, visible_job(database, principal, job_id)):
        principal.require("distill")
    with database.write() as connection:
        was_cancelled = cancel(connection, job_id, principal.name)
    if was_cancelled:
        log.info("job_cancelled", job_id=job_id)
    job = visible_job(database, principal, job_id)
    if job.status != "cancelled":
        raise Problem(409, "job_finished", f"The job has already {job.status}, so there is nothing to cancel.")
    return job
