"""Stores a job's uploads and queues it, follows it, and cancels it."""

from collections.abc import Callable
from typing import Any

from fastapi import Request
from pydantic import BaseModel

from treestill_service._platform.access.principals import LOCAL_USER, Principal
from treestill_service._platform.database.connections import Connection, Database
from treestill_service._platform.database.files import store_file, touch_file
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.http.multipart import Form
from treestill_service._platform.http.parameters import idempotency_key
from treestill_service._platform.http.routing import service_of
from treestill_service._platform.jobs.kinds import JobKind
from treestill_service._platform.jobs.queries import (
    Role,
    cancel,
    find_job,
    hold_submissions,
    insert_job,
    refuse_if_full,
)
from treestill_service._platform.jobs.shapes import Job
from treestill_service._platform.logs import log
from treestill_service._platform.problems import Problem
from treestill_service._platform.service import Service

# The job's request, and the hashes of its files.
Planned = tuple[BaseModel, dict[Role, str]]
Plan = Callable[[Connection], Planned]
_TRIES = 3


def queue_job(
    request: Request, principal: Principal, kind: JobKind[Any], model: str, form: Form, plan: Plan, **columns: Any
) -> Job:
    """Store the form's files. Return the new job, or the one that the request's idempotency key made the first time."""
    service, key = service_of(request), idempotency_key(request, principal, form.content())
    columns |= {"created_by": principal.name, "person": principal.person, "request_id": request.scope["request_id"]}
    with service.database.read() as connection:
        if earlier := _earlier_job(connection, key):
            return earlier
        plan(connection)
    for _ in range(_TRIES):
        for upload in form.files.values():
            store_file(service.database, upload)
        with service.database.write() as connection:
            hold_submissions(connection)
            if earlier := _earlier_job(connection, key):
                return earlier
            refuse_if_full(connection, service.settings.max_queued_jobs)
            # Planned again, since a file that it takes over may have been purged while the others were stored.
            planned, files = plan(connection)
            if not all(touch_file(connection, sha256) for sha256 in files.values()):
                continue  # A withdrawal took the same file from its last user just now.
            job = insert_job(connection, kind.name, kind.lane, model, planned.model_dump(mode="json"), files, **columns)
            if key is not None and not key.claim(connection, [job.id]):
                key.recall(connection)  # Only a request of another kind can have taken it meanwhile, so this raises.
            service.queue.announce(connection, job.id)
        log.info("job_queued", job_id=job.id, model=model)
        return job
    raise Problem(503, "upload_lost", "A file was deleted while the others were stored. Send them again.")


def require_room(service: Service) -> None:
    """Refuse a job before its files are received, if the queue is full."""
    with service.database.read() as connection:
        refuse_if_full(connection, service.settings.max_queued_jobs)


def _earlier_job(connection: Connection, key: IdempotencyKey | None) -> Job | None:
    ids = key.recall(connection) if key else []
    return find_job(connection, LOCAL_USER, ids[0]) if ids else None


def visible_job(database: Database, principal: Principal, job_id: str) -> Job:
    with database.read() as connection:
        job = find_job(connection, principal, job_id)
    if not may_cancel(principal, job):
        principal.require("read", job.model)
    return job


def ended_batch(database: Database, principal: Principal, job_id: str) -> Job:
    """Return a batch whose results the principal may have."""
    job = visible_job(database, principal, job_id)
    if not _is_own_batch(principal, job):
        principal.require("read", job.model)
    if job.batch is None:
        raise Problem(404, "batch_not_found", f"The job is a {job.kind}. Only a batch has rows.")
    if job.finished_at is None:
        raise Problem(409, "job_unfinished", f"The batch is still {job.status}. Wait for it to end, or cancel it.")
    return job


def may_cancel(principal: Principal, job: Job) -> bool:
    return principal.may("distill", job.model) or _is_own_batch(principal, job)


def _is_own_batch(principal: Principal, job: Job) -> bool:
    is_own = (job.person or job.created_by) == principal.identity
    return is_own and job.batch is not None and principal.may("explain", job.model)


def cancel_visible_job(database: Database, principal: Principal, job_id: str) -> Job:
    if not may_cancel(principal, job := visible_job(database, principal, job_id)):
        principal.require("distill", job.model)
    with database.write() as connection:
        was_cancelled = cancel(connection, job_id, principal.name)
    if was_cancelled:
        log.info("job_cancelled", job_id=job_id)
    job = visible_job(database, principal, job_id)
    if job.status != "cancelled":
        raise Problem(409, "job_finished", f"The job has already {job.status}, so there is nothing to cancel.")
    return job
