"""The stored Merkle tree, and its checkpoints."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, cast

import sqlalchemy as sa

from treestill._evidence import (
    Checkpoint,
    Span,
    consistency_spans,
    full_spans,
    inclusion_spans,
    joined,
    leaf_of,
    root_of,
)
from treestill_service._base.governance import SigningKeyRecord
from treestill_service._base.ids import timestamp
from treestill_service._base.problems import Problem
from treestill_service._store.evidence_tables import checkpoints, journal_nodes, signing_keys
from treestill_service._store.journal.entries import BATCH, entries_between, entry_document
from treestill_service._store.journal.order import place_of

# Narrower nodes are hashed again from their entries, which saves seven rows in eight.
_NARROWEST = 16
_SIGNED = checkpoints.c.signature.is_not(None)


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


def consistency_path(connection: sa.Connection, old_size: int, size: int) -> list[bytes]:
    return span_hashes(connection, consistency_spans(old_size, size))


def insert_checkpoint(connection: sa.Connection, checkpoint: dict[str, Any]) -> None:
    connection.execute(
        checkpoints.insert(), checkpoint | {"created_at": datetime.fromisoformat(checkpoint["created_at"])}
    )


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
    order = checkpoints.c.size, checkpoints.c.id
    query = sa.select(checkpoints).order_by(*order).limit(BATCH)
    rows = connection.execute(query).all()
    while rows:
        yield from map(_document, rows)
        rows = connection.execute(query.where(sa.tuple_(*order) > (rows[-1].size, rows[-1].id))).all()


def public_keys(connection: sa.Connection) -> list[SigningKeyRecord]:
    rows = connection.execute(sa.select(signing_keys).order_by(place_of("signing_key", signing_keys.c.id)))
    return [SigningKeyRecord.model_validate(row._asdict()) for row in rows]


def _first(connection: sa.Connection, query: sa.Select[Any]) -> Checkpoint | None:
    row = connection.execute(query.limit(1)).first()
    return None if row is None else _document(row)


def _document(row: sa.Row[Any]) -> Checkpoint:
    claims = {"size": row.size, "root": row.root, "created_at": timestamp(row.created_at)}
    return cast(Checkpoint, claims | {"key_id": row.key_id, "signature": row.signature})
