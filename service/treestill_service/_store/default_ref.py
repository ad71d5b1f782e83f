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
    passed = _last(gate_runs.c.passed, place_of("gate_run", gate_runs.c.id), as_of)
    decision = _last(approvals.c.decision, approvals.c.position, as_of)
    number = newest_version(connection, model, as_of, passed.is_not(False), decision.is_distinct_from("rejected"))
    return None if number is None else str(number)


def protected_aliases(connection: sa.Connection, model: str, as_of: datetime | None = None) -> list[str]:
    asks = alias_policies.c.require_gate | alias_policies.c.require_approval
    return list(connection.scalars(_last_of_each_alias(alias_policies, model, as_of).where(asks)))


def newest_version(
    connection: sa.Connection, model: str, as_of: datetime | None, *conditions: sa.ColumnElement[bool]
) -> int | None:
    """Return the number of the newest that meets the conditions, and had not been withdrawn."""
    subject = versions.c.model + "/" + sa.cast(versions.c.version, sa.Text)
    withdrawn = sa.select(erasures).join(tombstones).where(erasures.c.kind == "version", erasures.c.subject == subject)
    fitting = sa.select(versions.c.version).where(
        versions.c.model == model, _by(versions, as_of), ~withdrawn.where(_by(tombstones, as_of)).exists(), *conditions
    )
    return connection.scalar(fitting.order_by(versions.c.version.desc()).limit(1))


def _last_of_each_alias(table: sa.Table, model: str, as_of: datetime | None) -> sa.Select[Any]:
    last = sa.select(sa.func.max(table.c.id)).where(table.c.model == model, _by(table, as_of)).group_by(table.c.alias)
    return sa.select(table.c.alias).where(table.c.id.in_(last))


def _last(column: sa.Column[Any], order: sa.ColumnElement[Any], as_of: datetime | None) -> sa.ScalarSelect[Any]:
    own = sa.select(column).where(column.table.c.version_id == versions.c.id, _by(column.table, as_of))
    return own.order_by(order.desc()).limit(1).scalar_subquery()


def _by(table: sa.Table, as_of: datetime | None) -> sa.ColumnElement[bool]:
    return sa.true() if as_of is None else table.c.created_at <= as_of
