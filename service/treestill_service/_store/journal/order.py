"""The order in which records were stored. Their ids follow a clock, which can step back; their entries do not."""

from typing import Any

import sqlalchemy as sa

from treestill_service._base.governance import EntryKind
from treestill_service._store.evidence_tables import journal


def place_of(kind: EntryKind, record_id: sa.ColumnElement[Any]) -> sa.Label[int]:
    """Return a number that rises from record to record. Among those stored under one lock, it follows the commits."""
    entry = journal.alias()
    own = sa.select(entry.c.id).where(entry.c.subject == record_id, entry.c.kind == kind).correlate_except(entry)
    return sa.func.coalesce(own.limit(1).scalar_subquery(), 0).label("place")
