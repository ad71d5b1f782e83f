"""A model's and a version's records, newest first. A withdrawn version keeps its gate runs and decisions."""

from typing import Any

import sqlalchemy as sa

from treestill_service._store.evidence_tables import approvals
from treestill_service._store.journal.order import place_of
from treestill_service._store.paging import Part, Window
from treestill_service._store.tables import alias_moves, aliases, evaluations, gate_runs, version_bodies, versions

Rows = Part[sa.Row[Any]]

VERSION_RECORDS: dict[str, tuple[sa.Table, sa.Column[Any] | sa.Label[Any]]] = {
    "gates": (gate_runs, place_of("gate_run", gate_runs.c.id)),
    "decisions": (approvals, approvals.c.position),
    "evaluations": (evaluations, evaluations.c.position),
}


def moves_in_force(connection: sa.Connection, models: list[str]) -> dict[tuple[str, str], sa.Row[Any]]:
    """Return the last move of each alias that is set, by model and alias."""
    query = sa.select(alias_moves).join(aliases).where(aliases.c.model.in_(models)).order_by(aliases.c.alias)
    return {(row.model, row.alias): row for row in connection.execute(query)}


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
