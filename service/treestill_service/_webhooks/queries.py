"""How far each receiver has come in the journal, and which server is sending to it."""

from datetime import timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from treestill_service._journal.queries.entries import entry_document, journal_size
from treestill_service._journal.shapes import JournalEntry
from treestill_service._platform.access.principals import expression_for
from treestill_service._platform.database.connections import Database, upsert
from treestill_service._platform.database.evidence_tables import journal
from treestill_service._platform.database.tables import gate_runs, webhook_cursors
from treestill_service._platform.ids import now
from treestill_service._webhooks.receivers import Receiver

_LEASE = timedelta(seconds=10)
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


def hold(database: Database, receiver: Receiver, holder: str) -> bool:
    """Take or renew the lease. Postgres has one clock for all its servers, and SQLite's share a machine."""
    moment: Any = sa.func.now() if database.is_postgres else now()
    is_free = sa.or_(_CURSOR.holder.is_(None), _CURSOR.holder == holder, _CURSOR.held_until < moment)
    return _change(database, receiver, is_free, holder=holder, held_until=moment + _LEASE)


def release(database: Database, receiver: Receiver, holder: str) -> None:
    _change(database, receiver, _CURSOR.holder == holder, holder=None)


def advance(database: Database, receiver: Receiver, holder: str, seq: int) -> bool:
    """False means that another server has taken over."""
    return _change(database, receiver, sa.and_(_CURSOR.holder == holder, _CURSOR.seq < seq), seq=seq)


def _change(database: Database, receiver: Receiver, which: sa.ColumnElement[bool], **values: Any) -> bool:
    with database.write() as connection:
        change = webhook_cursors.update().where(_CURSOR.name == receiver.name, which).values(**values)
        return connection.execute(change).rowcount > 0


def failed_checks(database: Database, run_id: str) -> list[dict[str, Any]]:
    """Without their details, which can quote the table."""
    with database.read() as connection:
        checks = (connection.scalar(sa.select(gate_runs.c.result).filter_by(id=run_id)) or {}).get("checks", [])
    kept = ("metric", "bound", "limit", "value")
    return [{name: check[name] for name in kept} for check in checks if check["status"] == "failed"]
