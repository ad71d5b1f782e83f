"""How far each receiver has come in the journal."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from treestill_service._journal.queries.entries import entry_document, journal_size
from treestill_service._journal.shapes import JournalEntry
from treestill_service._platform.access.principals import expression_for
from treestill_service._platform.database.connections import Database, upsert
from treestill_service._platform.database.evidence_tables import journal
from treestill_service._platform.database.leases import Lease
from treestill_service._platform.database.tables import gate_runs, webhook_cursors
from treestill_service._webhooks.receivers import Receiver

# Bounds one look, however far behind a receiver is.
_MOST_SCANNED = 100_000
_CURSOR = webhook_cursors.c


class Backlog(NamedTuple):
    """The receiver has had all up to `after`. Of those up to `until`, it wants only the `entries`."""

    after: int
    until: int
    entries: list[JournalEntry]


def enrol(database: Database, receiver: Receiver) -> None:
    """A new receiver starts at the journal's present end."""
    with database.write() as connection:
        cursor = upsert(connection, webhook_cursors).values(name=receiver.name, seq=journal_size(connection))
        connection.execute(cursor.on_conflict_do_nothing())


def backlog_of(database: Database, receiver: Receiver, limit: int) -> Backlog:
    with database.read() as connection:
        after = connection.execute(sa.select(_CURSOR.seq).filter_by(name=receiver.name)).scalar_one()
        until = min(journal_size(connection), after + _MOST_SCANNED)
        query = sa.select(journal).where(journal.c.seq > after, journal.c.seq <= until)
        if receiver.kinds:
            query = query.where(journal.c.kind.in_(receiver.kinds))
        if receiver.models:
            query = query.where(journal.c.model.regexp_match(expression_for(receiver.models)))
        rows = connection.execute(query.order_by(journal.c.seq).limit(limit)).all()
    return Backlog(after, rows[-1].seq if len(rows) == limit else until, [*map(entry_document, rows)])


def is_due(database: Database, receiver: Receiver, lease: Lease, seq: int) -> bool:
    """False once another server may have taken over, or has sent this entry."""
    with database.read() as connection:
        return bool(connection.scalar(sa.select(lease.is_held).where(_CURSOR.name == receiver.name, _CURSOR.seq < seq)))


def advance(database: Database, receiver: Receiver, seq: int) -> None:
    behind = webhook_cursors.update().where(_CURSOR.name == receiver.name, _CURSOR.seq < seq)
    with database.one_statement() as connection:
        connection.execute(behind.values(seq=seq))


def failed_checks(database: Database, run_id: str) -> list[dict[str, Any]]:
    """Without their details, which can quote the table."""
    with database.read() as connection:
        checks = (connection.scalar(sa.select(gate_runs.c.result).filter_by(id=run_id)) or {}).get("checks", [])
    kept = ("metric", "bound", "limit", "value")
    return [{name: check[name] for name in kept} for check in checks if check["status"] == "failed"]
