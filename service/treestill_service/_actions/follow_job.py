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
        return find_job(connection, principal, job_id)


def cancel_visible_job(database: Database, principal: Principal, job_id: str) -> Job:
    visible_job(database, principal, job_id)
    with database.write() as connection:
        was_cancelled = cancel(connection, job_id, principal.name)
    if was_cancelled:
        log.info("job_cancelled", job_id=job_id)
    job = visible_job(database, principal, job_id)
    if job.status != "cancelled":
        raise Problem(409, "job_finished", f"The job has already {job.status}, so there is nothing to cancel.")
    return job
