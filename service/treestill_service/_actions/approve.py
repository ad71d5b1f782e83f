"""Records a decision on a version."""

from datetime import datetime

from treestill_service._base.governance import Approval, Decision
from treestill_service._base.ids import now
from treestill_service._base.principals import Warrant
from treestill_service._base.problems import Problem
from treestill_service._store.approvals import insert_approval
from treestill_service._store.database import Database
from treestill_service._store.idempotency import IdempotencyKey
from treestill_service._store.versions import find_version, lock_model


def decide(
    database: Database,
    model: str,
    ref: str,
    decision: Decision,
    expires_at: datetime | None,
    warrant: Warrant,
    key: IdempotencyKey | None = None,
) -> Approval:
    if expires_at is not None and (decision == "rejected" or expires_at <= now()):
        raise Problem(422, "invalid_request", "Only an approval can expire, and 'expires_at' must be in the future.")
    with database.write() as connection:
        lock_model(connection, model)
        version = find_version(connection, model, ref)
        if decision == "approved" and warrant.created_by is not None and warrant.created_by == version.created_by:
            detail = f"The key '{warrant.created_by}' made version {version.version}, so another must approve it."
            raise Problem(403, "self_approval", detail)
        return insert_approval(connection, version.id, decision, expires_at, warrant, key)
