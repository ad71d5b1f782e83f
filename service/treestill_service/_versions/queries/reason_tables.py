"""A model's tables of reason codes. The newest is in force, and the others stay for the records that name them."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from treestill._blackbox import Signature
from treestill._explain import DIRECTIONS, ReasonTable
from treestill._tree import Label
from treestill_service._explanations.shapes import ReasonCodes
from treestill_service._journal.queries.entries import append
from treestill_service._platform.database.paging import Part, Window
from treestill_service._platform.database.tables import reason_tables, version_bodies, versions
from treestill_service._platform.ids import now
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.versions import require_model

_NEWEST = sa.select(reason_tables).filter_by(model=sa.bindparam("model")).order_by(reason_tables.c.id.desc()).limit(1)
_IN_FORCE = _NEWEST.with_only_columns(reason_tables.c.sha256)


def table_in_force(connection: sa.Connection, model: str, as_of: datetime | None = None) -> str | None:
    """Return the hash of the one that is in force now, or was at `as_of`."""
    query = _IN_FORCE if as_of is None else _IN_FORCE.where(reason_tables.c.created_at <= as_of)
    return connection.scalar(query, {"model": model})


def find_reason_table(connection: sa.Connection, model: str, sha256: str | None = None) -> ReasonCodes:
    """Return the table with this hash, or else the one in force. Raises 404."""
    row = connection.execute(_NEWEST if sha256 is None else _NEWEST.filter_by(sha256=sha256), {"model": model}).first()
    if row is None:
        require_model(connection, model)
        which = "reason codes" if sha256 is None else f"reason codes with the hash {sha256:.64}"
        cure = f"PUT /v1/models/{model}/reason-codes sets them."
        raise Problem(404, "reason_codes_not_found", f"Model '{model}' has no {which}.", cure=cure)
    return _document(row)


def load_reason_table(connection: sa.Connection, model: str, sha256: str) -> ReasonTable:
    stored = find_reason_table(connection, model, sha256)
    return ReasonTable(codes=stored.codes, worded_for=stored.worded_for)


def list_reason_tables(connection: sa.Connection, model: str, window: Window) -> Part[ReasonCodes]:
    require_model(connection, model)
    return window.fetch(connection, sa.select(reason_tables).filter_by(model=model), reason_tables.c.id, _document)


def insert_reason_table(connection: sa.Connection, model: str, table: ReasonTable, created_by: str | None) -> None:
    """Needs the model's lock."""
    row = {"model": model, "sha256": table.sha256, "document": table.document}
    last = connection.scalar(_NEWEST.with_only_columns(reason_tables.c.created_at), {"model": model})
    moment = max(now(), last) if last else now()  # `as_of` needs their times in order, whatever the clocks say.
    append(connection, "reason_table", **row, created_at=moment, created_by=created_by)


def vocabulary_of(connection: sa.Connection, model: str) -> tuple[list[str], list[Label]]:
    """Return the features, and the classes or directions, of all the model's versions: one table serves them all."""
    query = (
        sa.select(version_bodies.c.signature, version_bodies.c.config).join(versions).where(versions.c.model == model)
    )
    names: dict[str, None] = {}
    subjects: dict[Label, None] = {}
    for signature, config in connection.execute(query.order_by(versions.c.version.desc())):
        read = Signature.model_validate(signature)
        columns = [column.name for column in read.columns]
        names |= dict.fromkeys([*columns, *(config.get("feature_groups") or ()), *read.unused_columns])
        subjects |= dict.fromkeys(read.classes or DIRECTIONS)
    return list(names), list(subjects)


def _document(row: sa.Row[Any]) -> ReasonCodes:
    return ReasonCodes.model_validate(row._asdict() | row.document)
