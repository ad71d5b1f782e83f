"""Gate runs, approvals and alias moves, and their histories. Each needs the model's lock, so no clock orders them."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from treestill._gate import Gate, GateResult
from treestill_service._governance.queries.policies import alias_policy, passed_last_gate, shortfalls
from treestill_service._governance.shapes import Approval, Decision, GateRun
from treestill_service._journal.queries.entries import append, place_of
from treestill_service._journal.queries.records import KINDS
from treestill_service._platform.access.principals import Warrant
from treestill_service._platform.database.connections import upsert
from treestill_service._platform.database.evidence_tables import approvals
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.database.paging import Part, Window
from treestill_service._platform.database.tables import (
    alias_moves,
    aliases,
    evaluations,
    gate_runs,
    version_bodies,
    versions,
)
from treestill_service._platform.ids import now
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.aliases import last_move
from treestill_service._versions.queries.standings import APPROVALS
from treestill_service._versions.queries.versions import LATEST, Version, load_version, lock_model
from treestill_service._versions.shapes import AliasMove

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
    judged = {"gate": gate.model_dump(mode="json", exclude_none=True), "result": result, "passed": result["passed"]}
    origin = {"baseline_version": baseline_version, "job_id": job_id, "created_by": created_by}
    run = append(connection, "gate_run", key, version_id=version.id, **judged, **origin)
    load_version(connection, run.version_id)  # This raises if it has been withdrawn meanwhile.
    return _gate_run(run)


def list_gate_runs(connection: sa.Connection, version_id: int, window: Window) -> Part[GateRun]:
    query = KINDS["gate_run"].query.where(gate_runs.c.version_id == version_id)
    return window.fetch(connection, query, place_of("gate_run", gate_runs.c.id), _gate_run)


def _gate_run(row: sa.Row[Any]) -> GateRun:
    return GateRun.model_validate(row._asdict() | row.result)


def insert_approval(
    connection: sa.Connection,
    version_id: int,
    decision: Decision,
    expires_at: datetime | None,
    warrant: Warrant,
    key: IdempotencyKey | None,
) -> Approval:
    """Append one, or return the one that was appended under the same `key`."""
    earlier = connection.scalar(sa.select(sa.func.count()).where(approvals.c.version_id == version_id)) or 0
    row = {"version_id": version_id, "position": earlier + 1, "decision": decision, "expires_at": expires_at}
    made = append(connection, "approval", key, **row, comment=warrant.reason, created_by=warrant.created_by)
    return Approval.model_validate(made)


def list_approvals(connection: sa.Connection, version_id: int, window: Window) -> Part[Approval]:
    query = APPROVALS.where(versions.c.id == version_id)
    return window.fetch(connection, query, approvals.c.position, Approval.model_validate)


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
    query = sa.select(table, withdrawn.label("withdrawn")).select_from(table).join(versions)
    query = query.filter_by(model=model, version=version)
    return window.fetch(connection, query, key, lambda row: row, descending=True)


class PolicyNotMet(Problem):
    def __init__(self, objection: str, *, can_be_waived: bool) -> None:
        cure = " An admin can give a waiver, as with 'treestill promote --waiver WHY'." if can_be_waived else ""
        super().__init__(409, "policy_not_met", f"The alias was left alone, because {objection}.{cure}")
        self.objection = objection


def refuse_reserved(alias: str) -> None:
    if alias == LATEST:
        raise Problem(422, "invalid_request", f"'{LATEST}' always names the newest version. Choose another alias.")


def move_alias(
    connection: sa.Connection,
    model: str,
    alias: str,
    version: int | None,
    *,
    created_by: str | None,
    reason: str | None = None,
    job_id: str | None = None,
    waiver: str | None = None,
    by_admin: bool = False,
) -> AliasMove:
    """Point an alias at a version, or with None remove it. Pointing it where it is already is no move.

    Every move comes through here, and raises `PolicyNotMet` if it falls short and has no `waiver`.
    """
    last = last_move(connection, model, alias)
    if last is not None and last.version == version:
        return AliasMove.model_validate(last)
    objection = _objection(connection, model, alias, version, by_admin)
    if objection and waiver is None:
        raise PolicyNotMet(objection, can_be_waived=version is not None)
    move = append(
        connection,
        "alias_move",
        model=model,
        alias=alias,
        version=version,
        previous_version=last and last.version,
        reason=reason,
        waiver=waiver if objection else None,
        gate_passed=None if version is None else passed_last_gate(connection, model, version),
        job_id=job_id,
        created_at=max(now(), last.created_at) if last else now(),  # Another machine's clock may be ahead.
        created_by=created_by,
    )
    if version is None:
        connection.execute(aliases.delete().where(aliases.c.model == model, aliases.c.alias == alias))
    else:
        target = {"version": version, "move_id": move.id}
        first = upsert(connection, aliases).values(model=model, alias=alias, **target)
        connection.execute(first.on_conflict_do_update(index_elements=["model", "alias"], set_=target))
    return AliasMove.model_validate(move)


def _objection(connection: sa.Connection, model: str, alias: str, version: int | None, by_admin: bool) -> str | None:
    policy = alias_policy(connection, model, alias)
    is_protected = policy.require_gate or policy.require_approval
    if version is None:
        return f"'{alias}' has a policy, so only an admin may remove it" if is_protected and not by_admin else None
    lacking = " and ".join(shortfalls(connection, policy, version))
    verb = "does not meet the policy of" if is_protected else "cannot take"
    return f"version {version} {verb} '{alias}': {lacking}" if lacking else None
