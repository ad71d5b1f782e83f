"""Each judgement of a version, appended to its history."""

from functools import partial
from typing import Any

import sqlalchemy as sa

from treestill._assess import Gate, GateResult
from treestill_service._base.documents import GateRun
from treestill_service._base.ids import new_id, now
from treestill_service._store.idempotency import IdempotencyKey
from treestill_service._store.journal.entries import enter
from treestill_service._store.journal.order import place_of
from treestill_service._store.paging import Part, Window
from treestill_service._store.tables import gate_runs
from treestill_service._store.versions import Version, load_version, lock_model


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
