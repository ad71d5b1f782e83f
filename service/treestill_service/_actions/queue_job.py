"""Stores a job's uploads, and queues it."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel

from treestill_service._actions.service import Service
from treestill_service._base.documents import Job
from treestill_service._base.logs import log
from treestill_service._base.principals import LOCAL_USER
from treestill_service._base.problems import Problem
from treestill_service._jobs.kinds import JobKind
from treestill_service._store.database import Connection
from treestill_service._store.files import Upload, store_file, touch_file
from treestill_service._store.idempotency import IdempotencyKey
from treestill_service._store.job_lists import find_job
from treestill_service._store.jobs import Role, hold_submissions, insert_job, is_queue_full

# Returns the job's request, and the hashes of its files.
Plan = Callable[[Connection], tuple[BaseModel, dict[Role, str]]]

_TRIES = 3


def queue_job(
    service: Service,
    kind: JobKind[Any],
    model: str,
    uploads: Sequence[Upload],
    plan: Plan,
    key: IdempotencyKey | None,
    **columns: Any,
) -> Job:
    """Return the new job, or the one that `key` made the first time."""
    with service.database.read() as connection:
        if earlier := _earlier_job(connection, key):
            return earlier
        plan(connection)
    for _ in range(_TRIES):
        for upload in uploads:
            store_file(service.database, upload)
        with service.database.write() as connection:
            hold_submissions(connection)
            if earlier := _earlier_job(connection, key):
                return earlier
            refuse_if_full(connection, service.settings.max_queued_jobs)
            # Planned again, since a file that it takes over may have been purged while the others were stored.
            request, files = plan(connection)
            if not all(touch_file(connection, sha256) for sha256 in files.values()):
                continue  # A withdrawal took the same file from its last user just now.
            job = insert_job(connection, kind.name, kind.lane, model, request.model_dump(mode="json"), files, **columns)
            if key is not None and not key.claim(connection, [job.id]):
                key.recall(connection)  # Only a request of another kind can have taken it meanwhile, so this raises.
            service.queue.announce(connection, job.id)
        log.info("job_queued", job_id=job.id, model=model)
        return job
    raise Problem(503, "upload_lost", "A file was deleted while the others were stored. Send them again.")


def refuse_if_full(connection: Connection, limit: int) -> None:
    if is_queue_full(connection, limit):
        raise Problem(429, "queue_full", f"The queue is full, at {limit} waiting. Try again later, or add workers.")


def _earlier_job(connection: Connection, key: IdempotencyKey | None) -> Job | None:
    ids = key.recall(connection) if key else []
    return find_job(connection, LOCAL_USER, ids[0]) if ids else None
