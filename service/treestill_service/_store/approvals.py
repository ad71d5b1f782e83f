"""Decisions on a version. Each needs the model's lock, so their order does not depend on any clock."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from treestill_service._base.governance import Approval, Decision
from treestill_service._base.ids import new_id, now
from treestill_service._base.principals import Warrant
from treestill_service._store.evidence_tables import approvals
from treestill_service._store.idempotency import IdempotencyKey
from treestill_service._store.journal.entries import enter
from treestill_service._store.paging import Part, Window
from treestill_service._store.tables import versions

_APPROVALS = sa.select(approvals, versions.c.model, versions.c.version).join(versions)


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
    return _document(connection.execute(_APPROVALS.where(approvals.c.id == approval_id)).one())


def list_approvals(connection: sa.Connection, version_id: int, window: Window) -> Part[Approval]:
    return window.fetch(connection, _APPROVALS.where(versions.c.id == version_id), approvals.c.position, _document)


def standing_decision(connection: sa.Connection, model: str, version: int) -> Approval | None:
    query = _APPROVALS.where(versions.c.model == model, versions.c.version == version)
    row = connection.execute(query.order_by(approvals.c.position.desc()).limit(1)).first()
    return None if row is None else _document(row)


def standing_decisions(connection: sa.Connection, version_ids: Collection[int]) -> dict[int, Approval]:
    later = approvals.alias()
    overruled = sa.exists().where(later.c.version_id == approvals.c.version_id, later.c.position > approvals.c.position)
    rows = connection.execute(_APPROVALS.where(approvals.c.version_id.in_(version_ids), ~overruled))
    return {row.version_id: _document(row) for row in rows}


def _document(row: sa.Row[Any]) -> Approval:
    return Approval.model_validate(row._asdict())
