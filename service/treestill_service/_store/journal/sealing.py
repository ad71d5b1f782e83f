"""Numbers committed entries, adds them to the tree and signs its root, all in one transaction."""

from collections.abc import Sequence

import sqlalchemy as sa

from treestill._evidence import (
    Checkpoint,
    Frontier,
    SigningKey,
    extends,
    full_spans,
    leaf_of,
    signed,
)
from treestill_service._base.ids import now, timestamp
from treestill_service._store.database import take_turn, upsert
from treestill_service._store.evidence_tables import journal, journal_nodes, signing_keys
from treestill_service._store.journal import tree
from treestill_service._store.journal.entries import enter, entry_document, journal_size

_PER_SEAL = 2000
_WAITING = sa.select(journal).where(journal.c.seq.is_(None)).order_by(journal.c.id)
_NUMBER_ON_POSTGRES = """
UPDATE journal SET seq = %s + place FROM unnest(%s::bigint[]) WITH ORDINALITY AS given (id, place)
WHERE journal.id = given.id AND journal.id BETWEEN %s AND %s
"""


def lock_journal(connection: sa.Connection) -> None:
    """Make sealing, deleting and placing holds take turns. Take it before any other lock."""
    take_turn(connection, b"ts-journ")


def newest_waiting(connection: sa.Connection) -> int | None:
    return connection.scalar(sa.select(sa.func.max(journal.c.id)).where(journal.c.seq.is_(None)))


def count_unsigned(connection: sa.Connection) -> int:
    last_signed = tree.last_checkpoint(connection, signed=True)
    waiting = connection.scalar(sa.select(sa.func.count()).where(journal.c.seq.is_(None))) or 0
    return waiting + journal_size(connection) - (last_signed["size"] if last_signed else 0)


def may_sign(key: SigningKey | None, last_signed: Checkpoint | None) -> bool:
    """A key goes on only from its own signature. Otherwise, whoever rewrote the journal would get it signed."""
    return key is not None and (last_signed is None or key.public.has_signed("checkpoint", last_signed))


def seal(connection: sa.Connection, key: SigningKey | None, *, take_over: bool = False) -> int | None:
    """Seal some waiting entries. Returns the id of the last if more may wait. `take_over` is for a change of key."""
    lock_journal(connection)
    last, last_signed = tree.last_checkpoints(connection)
    signer = key if take_over or may_sign(key, last_signed) else None
    size = journal_size(connection)
    frontier = Frontier(size, tree.span_hashes(connection, full_spans(0, size)))
    for earlier in filter(None, (last, last_signed)):
        _require_growth(connection, frontier, earlier)
    if signer is not None and (last_signed is None or take_over):
        announce_key(connection, signer)
    rows = connection.execute(_WAITING.limit(_PER_SEAL)).all()
    nodes = [node for row in rows for node in frontier.append(leaf_of(entry_document(row, frontier.size + 1)))]
    if rows:
        _number(connection, [row.id for row in rows], size)
    if kept := tree.kept_nodes(nodes):
        connection.execute(journal_nodes.insert(), [{"position": at, "sha256": node} for at, node in kept.items()])
    if rows or take_over or (signer is not None and (last_signed is None or last_signed["size"] < size)):
        claims = {"size": frontier.size, "root": frontier.root.hex(), "created_at": timestamp(now())}
        tree.insert_checkpoint(connection, signed(signer, "checkpoint", claims))
    return rows[-1].id if len(rows) == _PER_SEAL else None


def announce_key(connection: sa.Connection, key: SigningKey) -> None:
    row = upsert(connection, signing_keys).values(id=key.public.id, pem=key.public.pem, created_at=now())
    if connection.scalar(row.on_conflict_do_nothing().returning(signing_keys.c.id)):
        enter(connection, "signing_key", key.public.id)


def _require_growth(connection: sa.Connection, frontier: Frontier, earlier: Checkpoint) -> None:
    if 0 < earlier["size"] <= frontier.size:
        path = tree.consistency_path(connection, earlier["size"], frontier.size)
        if extends(frontier.root, frontier.size, bytes.fromhex(earlier["root"]), earlier["size"], path):
            return
    raise tree.JournalDamaged("The journal does not fit its last checkpoint, so nothing more is sealed.")


def _number(connection: sa.Connection, ids: Sequence[int], size: int) -> None:
    if connection.dialect.name == "postgresql":
        array = "{" + ",".join(map(str, ids)) + "}"
        connection.exec_driver_sql(_NUMBER_ON_POSTGRES, (size, array, ids[0], ids[-1]))
    else:
        connection.exec_driver_sql("UPDATE journal SET seq = ? WHERE id = ?", list(enumerate(ids, size + 1)))
