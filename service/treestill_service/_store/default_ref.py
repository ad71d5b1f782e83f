"""What a ref that was left out means: the live version or, with none, the newest that nothing stands against."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from treestill_service._base.standing import live_alias
from treestill_service._store.evidence_tables import alias_policies, approvals
from treestill_service._store.journal.order import place_of
from treestill_service._store.tables import alias_moves, erasures, gate_runs, tombstones, versions


def default_ref(connection: sa.Connection, model: str, as_of: datetime | None = None) -> str | None:
    """Return the live alias or a version's number, now or at `as_of`. None if no version will do."""
    moves = _last_of_each_alias(alias_moves, model, as_of)
    pointing = connection.scalars(moves.where(alias_moves.c.version.is_not(None))).all()
    if pointing and (alias := live_alias(pointing, protected_aliases(connection, model, as_of))):
        return alias
    decision = sa.select(approvals.c.decision).where(approvals.c.version_id == versions.c.id, _by(approvals, as_of))
    last = decision.order_by(approvals.c.position.desc()).limit(1).scalar_subquery()
    for version in connection.execute(_newest_first(model, as_of).where(last.is_distinct_from("rejected"))).all():
        if not _has_failed(connection, version.id, as_of):
            return str(version.version)
    return None


def _has_failed(connection: sa.Connection, version_id: int, as_of: datetime | None) -> bool:
    """Drift is a fault of the rows. If it counted, finding it would turn the next look to a version without any."""
    own = sa.select(gate_runs.c.result).where(gate_runs.c.version_id == version_id, _by(gate_runs, as_of))
    for result in connection.scalars(own.order_by(place_of("gate_run", gate_runs.c.id).desc())).all():
        if statuses := [check["status"] for check in result["checks"] if not check["metric"].startswith("drift.")]:
            return "failed" in statuses
    return False


def protected_aliases(connection: sa.Connection, model: str, as_of: datetime | None = None) -> list[str]:
    asks = alias_policies.c.require_gate | alias_policies.c.require_approval
    return list(connection.scalars(_last_of_each_alias(alias_policies, model, as_of).where(asks)))


def newest_version(connection: sa.Connection, model: str, as_of: datetime) -> int | None:
    return connection.scalar(_newest_first(model, as_of).limit(1))


def _newest_first(model: str, as_of: datetime | None) -> sa.Select[Any]:
    """Select the versions that had been published, and not withdrawn."""
    subject = versions.c.model + "/" + sa.cast(versions.c.version, sa.Text)
    withdrawn = sa.select(erasures).join(tombstones).where(erasures.c.kind == "version", erasures.c.subject == subject)
    kept = sa.select(versions.c.version, versions.c.id).where(
        versions.c.model == model, _by(versions, as_of), ~withdrawn.where(_by(tombstones, as_of)).exists()
    )
    return kept.order_by(versions.c.version.desc())


def _last_of_each_alias(table: sa.Table, model: str, as_of: datetime | None) -> sa.Select[Any]:
    last = sa.select(sa.func.max(table.c.id)).where(table.c.model == model, _by(table, as_of)).group_by(table.c.alias)
    return sa.select(table.c.alias).where(table.c.id.in_(last))


def _by(table: sa.Table, as_of: datetime | None) -> sa.ColumnElement[bool]:
    return sa.true() if as_of is None else table.c.created_at <= as_of
