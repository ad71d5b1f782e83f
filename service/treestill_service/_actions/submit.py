"""Turns a distillation form into a queued job."""

from dataclasses import dataclass, field
from typing import Any

from treestill._assess import Gate
from treestill._base import Config, check_model_or_scores
from treestill_service._actions.distil import DISTILLATION
from treestill_service._actions.distillation_request import JobRequest
from treestill_service._actions.service import Service
from treestill_service._base.documents import Job
from treestill_service._base.logs import log
from treestill_service._base.principals import LOCAL_USER
from treestill_service._base.problems import Problem
from treestill_service._store.aliases import aliases_of, last_move_id
from treestill_service._store.database import Connection
from treestill_service._store.files import Upload, store_file, touch_file
from treestill_service._store.idempotency import IdempotencyKey
from treestill_service._store.job_lists import find_job
from treestill_service._store.jobs import Role, hold_submissions, insert_job, is_queue_full
from treestill_service._store.versions import LATEST, find_version, require_files


@dataclass(frozen=True, kw_only=True)
class Orders:
    """What a form asks for besides its files and config. `base` and `baseline` are refs."""

    base: str | None = None
    keep_shape: bool = False
    tags: dict[str, str] = field(default_factory=dict)
    gate: Gate | None = None
    promote: str | None = None
    baseline: str | None = None
    last_move_seen: int = 0


_NO_ORDERS = Orders()
_TRIES = 3


def admit(service: Service, model: str) -> int:
    """Refuse what can be refused before the files are received, and return the id of the newest alias move."""
    if model == LATEST:
        raise Problem(422, "invalid_request", f"The name '{LATEST}' is reserved. Give the model another.")
    with service.database.read() as connection:
        _refuse_if_full(connection, service.settings.max_queued_jobs)
        return last_move_id(connection, model)


def submit(
    service: Service,
    model: str,
    uploads: dict[Role, Upload],
    config: dict[str, Any] | None,
    orders: Orders = _NO_ORDERS,
    *,
    created_by: str | None,
    request_id: str | None,
    key: IdempotencyKey | None = None,
) -> Job:
    """Check what can be checked without opening the files, store them, and return the job."""
    with service.database.read() as connection:
        if earlier := _earlier_job(connection, key):
            return earlier
        _plan(connection, model, uploads, config, orders)
    for _ in range(_TRIES):
        for upload in uploads.values():
            store_file(service.database, upload)
        with service.database.write() as connection:
            hold_submissions(connection)
            if earlier := _earlier_job(connection, key):
                return earlier
            _refuse_if_full(connection, service.settings.max_queued_jobs)
            # Planned again, since the base may have been purged while the files were stored.
            request, files = _plan(connection, model, uploads, config, orders)
            if not all(touch_file(connection, sha256) for sha256 in files.values()):
                continue  # A withdrawal took the same file from its last user just now.
            job = insert_job(
                connection,
                DISTILLATION.name,
                DISTILLATION.lane,
                model,
                request.model_dump(mode="json"),
                files,
                created_by=created_by,
                request_id=request_id,
            )
            if key is not None and not key.claim(connection, [job.id]):
                key.recall(connection)  # Only a request of another kind can have taken it meanwhile, so this raises.
            service.queue.announce(connection, job.id)
        log.info("job_queued", job_id=job.id, model=model)
        return job
    raise Problem(503, "upload_lost", "A file was deleted while the others were stored. Send them again.")


def _plan(
    connection: Connection, model: str, uploads: dict[Role, Upload], config: dict[str, Any] | None, orders: Orders
) -> tuple[JobRequest, dict[Role, str]]:
    """Resolve the refs, and take what was left out from the base."""
    files = {role: upload.sha256 for role, upload in uploads.items()}
    names = {role: upload.name for role, upload in uploads.items()}
    if orders.base is not None:
        base = find_version(connection, model, orders.base)
        inherited = [role for role in base.files if role not in files and (role != "evaluation" or "data" not in files)]
        config = base.submitted_config if config is None else config
        if config.get("score_columns"):
            inherited = [role for role in inherited if role != "model"]
        require_files(connection, base, inherited)
        files |= {role: base.files[role] for role in inherited}
        names |= {role: base.provenance["file_names"][role] for role in inherited}
    if orders.keep_shape:
        config = {**(config or {}), "keep_shape": True}
    parsed = Config.parse(config or {})
    check_model_or_scores("model" in files, parsed)
    keeps_shape = parsed.keep_shape and orders.base is not None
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
        shape_from=base.version if keeps_shape else None,
        last_move_seen=orders.last_move_seen,
    )
    return request, files


def _earlier_job(connection: Connection, key: IdempotencyKey | None) -> Job | None:
    ids = key.recall(connection) if key else []
    return find_job(connection, LOCAL_USER, ids[0]) if ids else None


def _refuse_if_full(connection: Connection, limit: int) -> None:
    if is_queue_full(connection, limit):
        raise Problem(429, "queue_full", f"The queue is full, at {limit} waiting. Try again later, or add workers.")
