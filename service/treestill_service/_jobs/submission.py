"""Turns a distillation form into a queued job."""

from typing import Any

import sqlalchemy as sa

from treestill._config import Config
from treestill_service._jobs.request import JobRequest
from treestill_service._logs import log
from treestill_service._problems import Problem
from treestill_service._runtime import Runtime
from treestill_service._storage.files import Upload, store_file, touch_file
from treestill_service._storage.jobs import Role, insert_job, queued_jobs
from treestill_service._storage.versions import LATEST

# Submissions take turns, so that those which arrive together cannot overfill the queue.
_SUBMISSION_LOCK = int.from_bytes(b"ts-queue")


def admit(runtime: Runtime, model: str) -> None:
    """Refuse what can be refused before the files are received."""
    if model == LATEST:
        raise Problem(422, "invalid_request", f"The name '{LATEST}' is reserved. Give the model another.")
    with runtime.database.read() as connection:
        _refuse_if_full(connection, runtime.settings.max_queued_jobs)


def submit(
    runtime: Runtime,
    model: str,
    uploads: dict[Role, Upload],
    config: dict[str, Any],
    *,
    created_by: str | None,
    request_id: str | None,
) -> sa.Row[Any]:
    """Check what can be checked without opening the files, store them, and return the job's row."""
    Config.parse(config)
    for upload in uploads.values():
        store_file(runtime.database, upload)
    request = JobRequest(config=config, file_names={role: upload.name for role, upload in uploads.items()})
    files = {role: upload.sha256 for role, upload in uploads.items()}
    with runtime.database.write() as connection:
        if runtime.database.is_postgres:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SUBMISSION_LOCK)))
        _refuse_if_full(connection, runtime.settings.max_queued_jobs)
        if not all(touch_file(connection, sha256) for sha256 in files.values()):
            raise Problem(503, "upload_lost", "A file was deleted while the others were stored. Send them again.")
        job = insert_job(connection, model, request.model_dump(mode="json"), files, created_by, request_id)
        runtime.queue.announce(connection, job.id)
    log.info("job_queued", job_id=job.id, model=model)
    return job


def _refuse_if_full(connection: sa.Connection, limit: int) -> None:
    if connection.scalar(queued_jobs().offset(limit - 1).limit(1)) is not None:
        raise Problem(429, "queue_full", f"The queue is full, at {limit} waiting. Try again later, or add workers.")
