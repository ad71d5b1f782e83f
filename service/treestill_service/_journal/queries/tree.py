"""The stored Merkle tree: numbering committed entries, adding them to it, and signing its root."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

import sqlalchemy as sa

from treestill._evidence import (
    Checkpoint,
    Frontier,
    SigningKey,
    Span,
    consistency_spans,
    extends,
    full_spans,
    inclusion_spans,
    joined,
    leaf_of,
    root_of,
    signed,
)
from treestill_service._journal.queries.entries import (
    BATCH,
    enter,
    entries_between,
    entry_document,
    journal_size,
    new_entry_document,
    place_of,
)
from treestill_service._journal.shapes import SigningKeyRecord
from treestill_service._platform.database.connections import take_turn, upsert
from treestill_service._platform.database.evidence_tables import checkpoints, journal, journal_nodes, signing_keys
from treestill_service._platform.database.paging import in_batches
from treestill_service._platform.ids import now, timestamp
from treestill_service._platform.problems import Problem

# Narrower nodes are hashed again from their entries, which saves seven rows in eight.
_NARROWEST = 16
_SIGNED = checkpoints.c.signature.is_not(None)
_PER_SEAL = 2000
_WAITING = sa.select(journal).where(journal.c.seq.is_(None)).order_by(journal.c.id)
_NUMBER_ON_POSTGRES = """
UPDATE journal SET seq = %s + place FROM unnest(%s::bigint[]) WITH ORDINALITY AS given (id, place)
WHERE journal.id = given.id AND journal.id BETWEEN %s AND %s
"""


class JournalDamaged(Problem):
    def __init__(self, what: str) -> None:
        super().__init__(409, "journal_damaged", f"{what} `treestill audit` says what was changed.")


def kept_nodes(nodes: Iterable[tuple[Span, bytes]]) -> dict[int, bytes]:
    """Return those that are stored, by position: a complete span's start plus its end is its own."""
    return {start + end: sha256 for (start, end), sha256 in nodes if end - start >= _NARROWEST}


def stored_nodes(connection: sa.Connection, positions: Iterable[int]) -> dict[int, bytes]:
    return dict(connection.execute(sa.select(journal_nodes).where(journal_nodes.c.position.in_(positions))).all())


def span_hashes(connection: sa.Connection, spans: Sequence[Span]) -> list[bytes]:
    if not spans:
        return []
    parts = [full_spans(*span) for span in spans]
    wanted = {part for some in parts for part in some}
    nodes = stored_nodes(connection, [start + end for start, end in wanted if end - start >= _NARROWEST])
    leaves = {
        row.seq - 1: leaf_of(entry_document(row))
        for block in {start - start % _NARROWEST for start, end in wanted if end - start < _NARROWEST}
        for row in entries_between(connection, block, block + _NARROWEST)
    }

    def hash_of(start: int, end: int) -> bytes:
        if end - start >= _NARROWEST:
            return nodes[start + end]
        return root_of([leaves[index] for index in range(start, end)])

    try:
        return [joined([hash_of(*part) for part in some]) for some in parts]
    except KeyError:
        raise JournalDamaged("A part of the journal is missing.") from None


def inclusion_path(connection: sa.Connection, seq: int, size: int) -> list[str]:
    return [node.hex() for node in span_hashes(connection, inclusion_spans(seq - 1, size))]


def last_checkpoint(connection: sa.Connection, *, signed: bool = False) -> Checkpoint | None:
    query = sa.select(checkpoints).order_by(checkpoints.c.size.desc(), checkpoints.c.id.desc())
    # Without a key, every checkpoint would be read to find none.
    if signed and connection.scalar(sa.select(signing_keys.c.id).limit(1)) is None:
        return None
    return _first(connection, query.where(_SIGNED) if signed else query)


def last_checkpoints(connection: sa.Connection) -> tuple[Checkpoint | None, Checkpoint | None]:
    """Return the last, and the last that is signed. They are usually one."""
    last = last_checkpoint(connection)
    return last, last if last is None or last["signature"] else last_checkpoint(connection, signed=True)


def first_signed_checkpoint(connection: sa.Connection, seq: int) -> Checkpoint | None:
    query = sa.select(checkpoints).where(checkpoints.c.size >= seq, _SIGNED)
    return _first(connection, query.order_by(checkpoints.c.size, checkpoints.c.id))


def all_checkpoints(connection: sa.Connection) -> Iterator[Checkpoint]:
    """Yield them from the smallest up."""
    for rows in in_batches(connection, sa.select(checkpoints), BATCH, checkpoints.c.size, checkpoints.c.id):
        yield from map(_document, rows)


def public_keys(connection: sa.Connection) -> list[SigningKeyRecord]:
    rows = connection.execute(sa.select(signing_keys).order_by(place_of("signing_key", signing_keys.c.id)))
    return [SigningKeyRecord.model_validate(row) for row in rows]


def _first(connection: sa.Connection, query: sa.Select[Any]) -> Checkpoint | None:
    row = connection.execute(query.limit(1)).first()
    return None if row is None else _document(row)


def _document(row: sa.Row[Any]) -> Checkpoint:
    claims = {"size": row.size, "root": row.root, "created_at": timestamp(row.created_at)}
    return cast(Checkpoint, claims | {"key_id": row.key_id, "signature": row.signature})


def lock_journal(connection: sa.Connection) -> None:
    """Make sealing, deleting and placing holds take turns. Take it before any other lock."""
    take_turn(connection, b"ts-journ")


def newest_waiting(connection: sa.Connection) -> int | None:
    return connection.scalar(sa.select(sa.func.max(journal.c.id)).where(journal.c.seq.is_(None)))


def count_unsigned(connection: sa.Connection) -> int:
    last_signed = last_checkpoint(connection, signed=True)
    waiting = connection.scalar(sa.select(sa.func.count()).where(journal.c.seq.is_(None))) or 0
    return waiting + journal_size(connection) - (last_signed["size"] if last_signed else 0)


def may_sign(key: SigningKey | None, last_signed: Checkpoint | None) -> bool:
    """A key goes on only from its own signature. Otherwise, whoever rewrote the journal would get it signed."""
    return key is not None and (last_signed is None or key.public.has_signed("checkpoint", last_signed))


def seal(
    connection: sa.Connection, key: SigningKey | None, *, take_over: bool = False, fresh: Sequence[dict[str, Any]] = ()
) -> int | None:
    """Seal some waiting entries. Returns the id of the last if more may wait. `take_over` is for a change of key.

    `fresh` are the columns of explanations that this transaction is about to store. Each is given its `seq`.
    """
    lock_journal(connection)
    last, last_signed = last_checkpoints(connection)
    signer = key if take_over or may_sign(key, last_signed) else None
    size = journal_size(connection)
    frontier = Frontier(size, span_hashes(connection, full_spans(0, size)))
    for earlier in filter(None, (last, last_signed)):
        _require_growth(connection, frontier, earlier)
    if signer is not None and (last_signed is None or take_over):
        announce_key(connection, signer)
    rows = connection.execute(_WAITING.limit(_PER_SEAL)).all()
    nodes = [node for row in rows for node in frontier.append(leaf_of(entry_document(row, frontier.size + 1)))]
    for columns in fresh:
        columns["seq"] = frontier.size + 1
        nodes += frontier.append(leaf_of(new_entry_document(columns)))
    if rows:
        _number(connection, [row.id for row in rows], size)
    if kept := kept_nodes(nodes):
        connection.execute(journal_nodes.insert(), [{"position": at, "sha256": node} for at, node in kept.items()])
    if rows or fresh or take_over or (signer is not None and (last_signed is None or last_signed["size"] < size)):
        moment = now()
        claims = {"size": frontier.size, "root": frontier.root.hex(), "created_at": timestamp(moment)}
        connection.execute(checkpoints.insert(), signed(signer, "checkpoint", claims) | {"created_at": moment})
    return rows[-1].id if len(rows) == _PER_SEAL else None


def announce_key(connection: sa.Connection, key: SigningKey) -> None:
    row = upsert(connection, signing_keys).values(id=key.public.id, pem=key.public.pem, created_at=now())
    if connection.scalar(row.on_conflict_do_nothing().returning(signing_keys.c.id)):
        enter(connection, "signing_key", key.public.id)


def _require_growth(connection: sa.Connection, frontier: Frontier, earlier: Checkpoint) -> None:
    if 0 < earlier["size"] <= frontier.size:
        path = span_hashes(connection, consistency_spans(earlier["size"], frontier.size))
        if extends(frontier.root, frontier.size, bytes.fromhex(earlier["root"]), earlier["size"], path):
            return
    raise JournalDamaged("The journal does not fit its last checkpoint, so nothing more is sealed.")


def _number(connection: sa.Connection, ids: Sequence[int], size: int) -> None:
    if connection.dialect.name == "postgresql":
        array = "{" + ",".join(map(str, ids)) + "}"
        connection.exec_driver_sql(_NUMBER_ON_POSTGRES, (size, array, ids[0], ids[-1]))
    else:
        connection.exec_driver_sql("UPDATE journal SET seq = ? WHERE id = ?", list(enumerate(ids, size + 1)))
