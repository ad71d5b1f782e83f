"""Gate runs and approvals, and a model's histories. Each needs the model's lock, so no clock orders them."""

from datetime import datetime
from functools import partial
from typing import Any

import sqlalchemy as sa

from treestill._gate import Gate, GateResult
from treestill_service._governance.shapes import Approval, Decision, GateRun
from treestill_service._journal.queries.entries import enter, place_of
from treestill_service._platform.access.principals import Warrant
from treestill_service._platform.database.evidence_tables import approvals
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.database.paging import Part, Window
from treestill_service._platform.database.tables import (
    alias_moves,
    evaluations,
    gate_runs,
    version_bodies,
    versions,
)
from treestill_service._platform.ids import new_id, now
from treestill_service._versions.queries.standings import (
    _APPROVALS,
    approval_document,
)
from treestill_service._versions.queries.versions import Version, load_version, lock_model

Rows = Part[sa.Row[Any]]


def record_gate_run(
    connection: sa.Connection,
    version: Version,
    gate: Gate,
    result: GateResult,
    *,
    baseline_version: int | None,
    created_by: str | None,
    job_id: str | None = None,
    key: IdempotencyKey | None = None,
) -> GateRun:
    """Append a run, or return the one that was appended under the same `key`."""
    lock_model(connection, version.model)
    load_version(connection, version.id)  # This raises if it has been withdrawn meanwhile.
    moment = now()
    run_id = new_id(moment)
    if key is not None and not key.claim(connection, [run_id]):
        earlier = connection.execute(sa.select(gate_runs).where(gate_runs.c.id.in_(key.recall(connection)))).one()
        return gate_run_document(load_version(connection, earlier.version_id), earlier)
    insertion = gate_runs.insert().values(
        id=run_id,
        version_id=version.id,
        baseline_version=baseline_version,
        gate=gate.model_dump(mode="json", exclude_none=True),
        passed=result["passed"],
        result=result,
        job_id=job_id,
        created_at=moment,
        created_by=created_by,
    )
    row = connection.execute(insertion.returning(gate_runs)).one()
    enter(connection, "gate_run", run_id)
    return gate_run_document(version, row)


def gate_run_document(version: Version, row: sa.Row[Any]) -> GateRun:
    return GateRun.model_validate(row._asdict() | row.result | {"model": version.model, "version": version.version})


def list_gate_runs(connection: sa.Connection, version: Version, window: Window) -> Part[GateRun]:
    query = sa.select(gate_runs).where(gate_runs.c.version_id == version.id)
    return window.fetch(connection, query, place_of("gate_run", gate_runs.c.id), partial(gate_run_document, version))


def insert_approval(
    connection: sa.Connection,
    version_id: int,
    decision: Decision,
    expires_at: datetime | None,
    warrant: Warrant,
    key: IdempotencyKey | None,
) -> Approval:
    """Append one, or return the one that was appended under the same `key`."""
    moment = now()
    approval_id = new_id(moment)
    if key is None or key.claim(connection, [approval_id]):
        earlier = connection.scalar(sa.select(sa.func.count()).where(approvals.c.version_id == version_id)) or 0
        row = {"id": approval_id, "version_id": version_id, "position": earlier + 1, "decision": decision}
        row |= {"comment": warrant.reason, "expires_at": expires_at, "created_by": warrant.created_by}
        connection.execute(approvals.insert().values(**row, created_at=moment))
        enter(connection, "approval", approval_id)
    else:
        (approval_id,) = key.recall(connection)
    return approval_document(connection.execute(_APPROVALS.where(approvals.c.id == approval_id)).one())


def list_approvals(connection: sa.Connection, version_id: int, window: Window) -> Part[Approval]:
    return window.fetch(
        connection, _APPROVALS.where(versions.c.id == version_id), approvals.c.position, approval_document
    )


VERSION_RECORDS: dict[str, tuple[sa.Table, sa.Column[Any] | sa.Label[Any]]] = {
    "gates": (gate_runs, place_of("gate_run", gate_runs.c.id)),
    "decisions": (approvals, approvals.c.position),
    "evaluations": (evaluations, evaluations.c.position),
}


def model_moves(connection: sa.Connection, model: str, window: Window) -> Rows:
    query = sa.select(alias_moves).filter_by(model=model)
    return window.fetch(connection, query, alias_moves.c.id, lambda row: row, descending=True)


def version_records(connection: sa.Connection, kind: str, model: str, version: int, window: Window) -> Rows:
    table, key = VERSION_RECORDS[kind]
    withdrawn = ~sa.exists().where(version_bodies.c.version_id == versions.c.id)
    query = (
        sa.select(table, withdrawn.label("withdrawn"))
        .select_from(table)
        .join(versions)
        .filter_by(model=model, version=version)
    )
    return window.fetch(connection, query, key, lambda row: row, descending=True)
