"""Turns a distillation form into a queued job."""

from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from treestill._audit.gate import Gate
from treestill._config import Config
from treestill_service._jobs.request import JobRequest
from treestill_service._logs import log
from treestill_service._problems import Problem
from treestill_service._runtime import Runtime
from treestill_service._storage.aliases import aliases_of, last_move_id
from treestill_service._storage.files import Upload, store_file, touch_file
from treestill_service._storage.idempotency import IdempotencyKey
from treestill_service._storage.jobs import Role, insert_job, queued_jobs
from treestill_service._storage.tables import jobs
from treestill_service._storage.versions import LATEST, find_version, require_files

# Submissions take turns, so that those which arrive together cannot overfill the queue.
_SUBMISSION_LOCK = int.from_bytes(b"ts-queue")


@dataclass(frozen=True, kw_only=True)
class Orders:
    """What a form asks for besides its files and config. `base` and `baseline` are refs."""

    base: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    gate: Gate | None = None
    promote: str | None = None
    baseline: str | None = None
    last_move_seen: int = 0


_NO_ORDERS = Orders()


def admit(runtime: Runtime, model: str) -> int:
    """Refuse what can be refused before the files are received, and return the id of the newest alias move."""
    if model == LATEST:
        raise Problem(422, "invalid_request", f"The name '{LATEST}' is reserved. Give the model another.")
    with runtime.database.read() as connection:
        _refuse_if_full(connection, runtime.settings.max_queued_jobs)
        return last_move_id(connection, model)


def submit(
    runtime: Runtime,
    model: str,
    uploads: dict[Role, Upload],
    config: dict[str, Any] | None,
    orders: Orders = _NO_ORDERS,
    *,
    created_by: str | None,
    request_id: str | None,
    key: IdempotencyKey | None = None,
) -> sa.Row[Any]:
    """Check what can be checked without opening the files, store them, and return the job's row."""
    with runtime.database.read() as connection:
        if earlier := _earlier_job(connection, key):
            return earlier
        _plan(connection, model, uploads, config, orders)
    for upload in uploads.values():
        store_file(runtime.database, upload)
    with runtime.database.write() as connection:
        hold_submissions(connection)
        if earlier := _earlier_job(connection, key):
            return earlier
        _refuse_if_full(connection, runtime.settings.max_queued_jobs)
        # Planned again, since the base may have been purged while the files were stored.
        request, files = _plan(connection, model, uploads, config, orders)
        if not all(touch_file(connection, sha256) for sha256 in files.values()):
            raise Problem(503, "upload_lost", "A file was deleted while the others were stored. Send them again.")
        job = insert_job(connection, model, request.model_dump(mode="json"), files, created_by, request_id)
        if key is not None and not key.claim(connection, [job.id]):
            key.recall(connection)  # Only a request of another kind can have taken it meanwhile, so this raises.
        runtime.queue.announce(connection, job.id)
    log.info("job_queued", job_id=job.id, model=model)
    return job


def hold_submissions(connection: sa.Connection) -> None:
    """Let no other job be queued until this transaction ends. SQLite's single writer sees to that by itself."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SUBMISSION_LOCK)))


def _plan(
    connection: sa.Connection, model: str, uploads: dict[Role, Upload], config: dict[str, Any] | None, orders: Orders
) -> tuple[JobRequest, dict[Role, str]]:
    """Resolve the refs, and take what was left out from the base."""
    files = {role: upload.sha256 for role, upload in uploads.items()}
    names = {role: upload.name for role, upload in uploads.items()}
    if orders.base is not None:
        base = find_version(connection, model, orders.base)
        inherited = [role for role in base.files if role not in files and (role != "evaluation" or "data" not in files)]
        require_files(connection, base, inherited)
        files |= {role: base.files[role] for role in inherited}
        names |= {role: base.provenance["file_names"][role] for role in inherited}
        config = base.submitted_config if config is None else config
    Config.parse(config or {})
    if orders.baseline is not None:
        baseline: int | None = find_version(connection, model, orders.baseline).version
    else:
        baseline = aliases_of(connection, model).get(orders.promote) if orders.promote else None
    request = JobRequest(
        config=config or {},
        file_names=names,
        tags=orders.tags,
        gate=orders.gate,
        promote=orders.promote,
        baseline_version=baseline,
        last_move_seen=orders.last_move_seen,
    )
    return request, files


def _earlier_job(connection: sa.Connection, key: IdempotencyKey | None) -> sa.Row[Any] | None:
    ids = key.recall(connection) if key else []
    return connection.execute(sa.select(jobs).where(jobs.c.id == ids[0])).one() if ids else None


def _refuse_if_full(connection: sa.Connection, limit: int) -> None:
    if connection.scalar(queued_jobs().offset(limit - 1).limit(1)) is not None:
        raise Problem(429, "queue_full", f"The queue is full, at {limit} waiting. Try again later, or add workers.")
