"""Gathers the journal's proof for one explanation, its version, and that version's history."""

from typing import Any, cast

import sqlalchemy as sa

from treestill._evidence import HISTORY, Checkpoint, Proof, Proven, SigningKey, signed
from treestill_service._store.evidence_tables import approvals
from treestill_service._store.journal import tree
from treestill_service._store.journal.entries import Entry, entry_document, find_entries
from treestill_service._store.journal.records import KINDS, Record
from treestill_service._store.tables import alias_moves, gate_runs
from treestill_service._store.versions import Version


def history_of(connection: sa.Connection, version: Version) -> list[Record]:
    """Return the moves of aliases to and from a version, its gate runs and its approvals, each oldest first."""
    moves = alias_moves.c
    touches = sa.or_(moves.version == version.version, moves.previous_version == version.version)
    wanted = {
        "alias_move": (sa.and_(moves.model == version.model, touches), moves.id),
        "gate_run": (gate_runs.c.version_id == version.id, gate_runs.c.id),
        "approval": (approvals.c.version_id == version.id, approvals.c.position),
    }
    return [
        KINDS[kind].read(row)
        for kind, (condition, order) in wanted.items()
        for row in connection.execute(KINDS[kind].select().where(condition).order_by(order))
    ]


def history_members(history: list[Record]) -> dict[str, Any]:
    return {name: [record.fields for record in history if record.kind == kind] for name, kind in HISTORY.items()}


def prove(
    connection: sa.Connection, explanation_id: str, version: Version, history: list[Record], key: SigningKey | None
) -> Proof | None:
    """Return None if any of them is not in a checkpoint."""
    own = [*KINDS["explanation"].find(connection, [explanation_id]).values()]
    records = [*own, *KINDS["version"].find(connection, [version.subject]).values(), *history]
    found = (find_entries(connection, record.kind, [record.subject]).get(record.subject) for record in records)
    entries = [entry for entry in found if entry is not None and entry.seq is not None]
    if len(entries) < len(history) + 2:
        return None
    candidates = filter(None, reversed(tree.last_checkpoints(connection)))
    checkpoint = next((one for one in candidates if one["size"] >= max(entry.seq for entry in entries)), None)
    if checkpoint is None:
        return None
    items = [_proven(connection, *pair, checkpoint) for pair in zip(entries, records, strict=True)]
    first = tree.first_signed_checkpoint(connection, entries[0].seq) if checkpoint["signature"] else None
    proof = {
        "checkpoint": checkpoint,
        "explanation": items[0],
        "version": items[1],
        "history": items[2:],
        "first_signed": first
        and {"checkpoint": first, "path": tree.inclusion_path(connection, entries[0].seq, first["size"])},
        "contents": signed(key, "bundle", {"root": checkpoint["root"], "entries": [entry.seq for entry in entries]}),
    }
    return cast(Proof, proof)


def _proven(connection: sa.Connection, entry: Entry, record: Record, checkpoint: Checkpoint) -> Proven:
    return {
        "entry": dict(entry_document(entry)),
        "record": record.fields,
        "salt": entry.salt,
        "body": None if record.body is None else record.body.decode(),
        "body_salt": entry.body_salt,
        "path": tree.inclusion_path(connection, entry.seq, checkpoint["size"]),
    }
