"""Turns a distillation form into a queued job."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from treestill._assess import Gate
from treestill._base import Config, check_model_or_scores
from treestill_service._actions.distil import DISTILLATION
from treestill_service._actions.distillation_request import JobRequest
from treestill_service._actions.queue_job import queue_job, refuse_if_full
from treestill_service._actions.service import Service
from treestill_service._base.documents import Job
from treestill_service._base.problems import Problem
from treestill_service._store.aliases import aliases_of, last_move_id
from treestill_service._store.database import Connection
from treestill_service._store.files import Upload
from treestill_service._store.idempotency import IdempotencyKey
from treestill_service._store.jobs import Role
from treestill_service._store.versions import LATEST, find_version, require_files


@dataclass(frozen=True, kw_only=True)
class Orders:
    """What a form asks for besides its files and config. `base` and `baseline` are refs."""

    base: str | None = None
    keep_shape: bool = False
    inputs: dict[str, Any] | None = None
    tags: dict[str, str] = field(default_factory=dict)
    gate: Gate | None = None
    promote: str | None = None
    baseline: str | None = None
    last_move_seen: int = 0


_NO_ORDERS = Orders()


def admit(service: Service, model: str) -> int:
    """Refuse what can be refused before the files are received, and return the id of the newest alias move."""
    if model == LATEST:
        raise Problem(422, "invalid_request", f"The name '{LATEST}' is reserved. Give the model another.")
    with service.database.read() as connection:
        refuse_if_full(connection, service.settings.max_queued_jobs)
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
    plan = partial(_plan, model=model, uploads=uploads, config=config, orders=orders)
    return queue_job(
        service, DISTILLATION, model, list(uploads.values()), plan, key, created_by=created_by, request_id=request_id
    )


def _plan(
    connection: Connection, model: str, uploads: dict[Role, Upload], config: dict[str, Any] | None, orders: Orders
) -> tuple[JobRequest, dict[Role, str]]:
    """Resolve the refs, and take what was left out from the base."""
    files = {role: upload.sha256 for role, upload in uploads.items()}
    names = {role: upload.name for role, upload in uploads.items()}
    own_inputs = (config or {}).get("inputs")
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
    if orders.inputs and not own_inputs:
        config = {**(config or {}), "inputs": orders.inputs}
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
        base_version=None if orders.base is None else base.version,
        shape_from=base.version if keeps_shape else None,
        last_move_seen=orders.last_move_seen,
    )
    return request, files
