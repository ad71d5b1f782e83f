"""Gathers the journal's proof for one explanation, its version, and that version's history."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from treestill._evidence import HISTORY, Checkpoint, Proven, PublicKey, signed_by
from treestill_service._explanations.queries.stored import ExplanationRecord, select_explanations, with_texts
from treestill_service._journal.queries import tree
from treestill_service._journal.queries.entries import BATCH, Entry, entry_document, find_entries, fits_record, place_of
from treestill_service._journal.queries.records import KINDS, Record
from treestill_service._journal.shapes import EntryKind
from treestill_service._platform.database.evidence_tables import IS_HISTORY, journal
from treestill_service._platform.database.tables import explanations
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.versions import Version


def history_of(connection: sa.Connection, model: str, version: int) -> list[Record]:
    """Return the moves of aliases to and from a version, its gate runs and its approvals, each oldest first.

    The journal says which there are, so that none can be left out by deleting or editing its row.
    """
    # A move's entry does not name the version that the alias left.
    may_concern = sa.or_(journal.c.kind == "alias_move", journal.c.version == version)
    query = sa.select(journal).where(IS_HISTORY, journal.c.model == model, may_concern)
    entries, history = connection.execute(query.order_by(journal.c.id)).all(), []
    for kind in HISTORY.values():
        of_kind = [entry for entry in entries if entry.kind == kind]
        for start in range(0, len(of_kind), BATCH):
            history += _records_of(connection, of_kind[start : start + BATCH])
    return [one for one in history if version in map(one.fields.get, ("version", "previous_version"))]


def _records_of(connection: sa.Connection, entries: list[Entry]) -> list[Record]:
    records = KINDS[entries[0].kind].find(connection, [entry.subject for entry in entries])
    for entry in entries:
        if entry.subject not in records or not fits_record(entry, records[entry.subject]):
            raise tree.JournalDamaged(f"The {entry.kind} {entry.subject} of the journal has been deleted or edited.")
    return [records[entry.subject] for entry in entries]


def records_under(
    connection: sa.Connection, model: str, prediction_ids: Collection[str], most: int
) -> list[ExplanationRecord]:
    """Return a model's records under these ids, erased ones too, oldest first."""
    # The sum keeps the planner on the index of prediction ids.
    own = select_explanations().where(
        explanations.c.prediction_id.in_(prediction_ids), explanations.c.model + "" == model
    )
    rows = connection.execute(own.order_by(place_of("explanation", explanations.c.id)).limit(most)).all()
    return with_texts(connection, rows)


def history_members(history: list[Record]) -> dict[str, Any]:
    return {name: [record.fields for record in history if record.kind == kind] for name, kind in HISTORY.items()}


def prove_version(connection: sa.Connection, version: Version, history: list[Record], key: PublicKey) -> dict[str, Any]:
    """Return the part of a proof that all the version's explanations share, under the last checkpoint."""
    checkpoint = tree.last_checkpoint(connection, signed=True)
    if checkpoint is None or not signed_by([key], "checkpoint", checkpoint):
        raise _unsigned()
    own = _find_proven(connection, "version", version.subject, checkpoint)
    _require_no_gap(connection, own["entry"]["seq"], checkpoint["size"])
    items = [_proven(connection, record, checkpoint) for record in history]
    return {"checkpoint": checkpoint, "version": own, "history": items, "public_key": key.pem}


def prove_explanation(connection: sa.Connection, explanation_id: str, checkpoint: Checkpoint) -> dict[str, Any]:
    own = _find_proven(connection, "explanation", explanation_id, checkpoint)
    first = tree.first_signed_checkpoint(connection, seq := own["entry"]["seq"])
    first_signed = first and {"checkpoint": first, "path": tree.inclusion_path(connection, seq, first["size"])}
    return {"explanation": own, "first_signed": first_signed}


def _unsigned() -> Problem:
    cure = "Try again when the database takes writes. If it does, the server's log says why."
    return Problem(409, "cannot_sign", f"The journal could not be signed up to these records. {cure}")


def _require_no_gap(connection: sa.Connection, first: int, last: int) -> None:
    """A record may have been deleted together with its entry."""
    if connection.scalar(sa.select(sa.func.count()).where(journal.c.seq.between(first, last))) != last - first + 1:
        raise tree.JournalDamaged("Entries have been deleted from the journal.")


def _find_proven(connection: sa.Connection, kind: EntryKind, subject: str, checkpoint: Checkpoint) -> Proven:
    if (record := KINDS[kind].find(connection, [subject]).get(subject)) is None:
        raise tree.JournalDamaged(f"The {kind} {subject} has been deleted.")
    return _proven(connection, record, checkpoint)


def _proven(connection: sa.Connection, record: Record, checkpoint: Checkpoint) -> Proven:
    if (entry := find_entries(connection, record.kind, [record.subject]).get(record.subject)) is None:
        raise tree.JournalDamaged(f"The {record.kind} {record.subject} is not in the journal.")
    if entry.seq is None or entry.seq > checkpoint["size"]:
        raise _unsigned()
    return {
        "entry": dict(entry_document(entry)),
        "record": record.fields,
        "salt": entry.salt,
        "body": None if record.body is None else record.body.decode(),
        "body_salt": None if record.body is None else entry.body_salt,
        "path": tree.inclusion_path(connection, entry.seq, checkpoint["size"]),
    }
