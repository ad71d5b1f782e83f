"""Writing entries, in their records' own transactions, and reading them in order."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, cast

import sqlalchemy as sa

from treestill._evidence import canonical, salted
from treestill_service._journal.queries.records import KINDS, Record
from treestill_service._journal.shapes import EntryKind, JournalEntry
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.database.bodies import insert_labels
from treestill_service._platform.database.columns import visible_to
from treestill_service._platform.database.evidence_tables import journal
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.database.paging import in_batches
from treestill_service._platform.ids import new_id, now, timestamp

BATCH = 500
# The entries of one request share their time.
_spelt = lru_cache(1)(timestamp)
# A row of `journal`.
Entry = sa.Row[*tuple[Any, ...]]


def append(
    connection: sa.Connection, kind: EntryKind, key: IdempotencyKey | None = None, /, **columns: Any
) -> sa.Row[Any]:
    """Store a record, enter it and return it. Under a `key` that has been used, only return the one that it stored.

    It is given its `id` and its `created_at`, unless `columns` has them.
    """
    table, moment = KINDS[kind].table, now()
    own: dict[str, Any] = {} if isinstance(table.c.id.type, sa.Integer) else {"id": new_id(moment)}
    if key is None or key.claim(connection, [own["id"]]):
        insertion = table.insert().values(own | {"created_at": moment} | columns)
        record_id = connection.scalar(insertion.returning(table.c.id))
        enter_where(connection, kind, id=record_id)
    else:
        (record_id,) = key.recall(connection)
    return connection.execute(KINDS[kind].query.where(table.c.id == record_id)).one()


def enter(connection: sa.Connection, kind: EntryKind, *subjects: object) -> None:
    """Enter records that this transaction has just stored."""
    wanted = [str(subject) for subject in subjects]
    for start in range(0, len(wanted), BATCH):
        found = KINDS[kind].find(connection, some := wanted[start : start + BATCH])
        _insert(connection, [found[subject] for subject in some], entered_later=False)


def enter_where(connection: sa.Connection, kind: EntryKind, /, **key: object) -> None:
    """Enter one such record by its table's key."""
    query = KINDS[kind].select().where(*(KINDS[kind].table.c[name] == value for name, value in key.items()))
    _insert(connection, [KINDS[kind].read(connection.execute(query).one())], entered_later=False)


def enter_older_records(connection: sa.Connection) -> None:
    """Enter what was stored before there was a journal. Only the upgrade does, or a forged record would get in too."""
    for kind in KINDS.values():
        for rows in in_batches(connection, kind.select(), BATCH, *kind.table.primary_key):
            records = kind.read_all(connection, rows)
            _insert(connection, records, entered_later=True)
            if kind.name == "explanation":
                insert_labels(connection, {record.subject: record.body for record in records})


def digests_of(fields: dict[str, Any], body: bytes | None) -> dict[str, Any]:
    """Each hash has its own salt, so that the record can still be checked once the body's is gone."""
    salts = os.urandom(32).hex()
    salt, body_salt = salts[:32], salts[32:]
    return {
        "salt": salt,
        "record_sha256": salted(salt, canonical(fields)),
        "body_salt": None if body is None else body_salt,
        "body_sha256": None if body is None else salted(body_salt, body),
    }


def _insert(connection: sa.Connection, records: Iterable[Record], *, entered_later: bool) -> None:
    rows = [
        {"kind": record.kind, "subject": record.subject, "summary": record.summary or None}
        | {name: record.fields.get(name) for name in ("model", "version", "created_by")}
        | {"created_at": datetime.fromisoformat(record.fields["created_at"]), "entered_later": entered_later}
        | digests_of(record.fields, record.body)
        for record in records
    ]
    connection.execute(journal.insert(), rows)


def forget_salts(connection: sa.Connection, kind: EntryKind, subjects: Collection[str]) -> None:
    """Make the hashes of erased bodies useless."""
    connection.execute(journal.update().where(_are(kind, subjects)).values(body_salt=None))


def entry_document(row: Entry, seq: int | None = None) -> JournalEntry:
    """Return an entry as it is hashed and shown. `seq` is for one that is just being numbered."""
    _, stored_seq, kind, subject, model, version, summary, record_sha256, _, body_sha256, _, later, at, by = row
    document = {
        "seq": seq or stored_seq,
        "kind": kind,
        "subject": subject,
        "model": model,
        "version": version,
        "created_at": _spelt(at),
        "created_by": by,
        "entered_later": later,
        "record_sha256": record_sha256,
        "body_sha256": body_sha256,
    }
    # A summary can only add. If it could replace a member, it could hide an edit to that member's column.
    return cast(JournalEntry, document | summary | document if summary else document)


def new_entry_document(columns: dict[str, Any]) -> JournalEntry:
    """Likewise for an explanation that is numbered as it is stored."""
    return {
        "seq": columns["seq"],
        "kind": "explanation",
        "subject": columns["id"],
        "model": columns["model"],
        "version": columns["version"],
        "created_at": columns["created_at"],
        "created_by": columns.get("created_by"),
        "entered_later": False,
        "record_sha256": columns["record_sha256"],
        "body_sha256": columns["body_sha256"],
    }


def fits_record(entry: Entry, record: Record) -> bool:
    try:
        return bool(entry.record_sha256 == salted(entry.salt, canonical(record.fields)))
    except (TypeError, ValueError):
        return False


def fits_body(entry: Entry, body: bytes) -> bool:
    try:
        return bool(entry.body_sha256 == salted(entry.body_salt, body))
    except (TypeError, ValueError):
        return False


def find_entries(connection: sa.Connection, kind: EntryKind, subjects: Collection[str]) -> dict[str, Entry]:
    return {row.subject: row for row in connection.execute(sa.select(journal).where(_are(kind, subjects)))}


def journal_size(connection: sa.Connection) -> int:
    """Return how many entries have a number."""
    return connection.scalar(sa.select(sa.func.max(journal.c.seq)).where(journal.c.seq.is_not(None))) or 0


def entries_between(connection: sa.Connection, after: int, last: int, limit: int = BATCH) -> Sequence[Entry]:
    return connection.execute(_between(after, last).limit(limit)).all()


def entry_batches(connection: sa.Connection, key: str) -> Iterator[Sequence[Entry]]:
    """Yield every entry that has a number, by `seq`; or every one that has none, by `id`."""
    query = sa.select(journal).where(journal.c.seq.is_not(None) if key == "seq" else journal.c.seq.is_(None))
    return in_batches(connection, query, BATCH, journal.c[key])


def read_feed(
    connection: sa.Connection, principal: Principal, after: int, limit: int, **only: str | None
) -> tuple[list[JournalEntry], int, bool]:
    """Return entries, the `after` to go on from, and whether more are ready."""
    size = journal_size(connection)
    filters = {name: value for name, value in only.items() if value is not None}
    query = _between(after, size).filter_by(**filters).where(visible_to(principal, journal.c.model))
    rows = connection.execute(query.limit(limit + 1)).all()
    has_more = len(rows) > limit
    return list(map(entry_document, rows[:limit])), rows[limit - 1].seq if has_more else max(size, after), has_more


def _between(after: int, last: int) -> sa.Select[Any]:
    return sa.select(journal).where(journal.c.seq > after, journal.c.seq <= last).order_by(journal.c.seq)


def _are(kind: EntryKind, subjects: Collection[str]) -> sa.ColumnElement[bool]:
    return sa.and_(journal.c.subject.in_(subjects), journal.c.kind == kind)


def place_of(kind: EntryKind, record_id: sa.ColumnElement[Any]) -> sa.Label[int]:
    """Return a number that rises from record to record. Among those stored under one lock, it follows the commits."""
    entry = journal.alias()
    own = sa.select(entry.c.id).where(entry.c.subject == record_id, entry.c.kind == kind).correlate_except(entry)
    return sa.func.coalesce(own.limit(1).scalar_subquery(), 0).label("place")
