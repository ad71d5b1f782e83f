"""Compares the records with their entries, a batch at a time. Each function yields what it finds wrong."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import count, groupby

import sqlalchemy as sa

from treestill_service._journal.queries.entries import BATCH, Entry, fits_body, fits_record
from treestill_service._journal.queries.records import KINDS, VERSION_SUBJECT, Record, RecordKind
from treestill_service._platform.database.bodies import label_of, stored_labels
from treestill_service._platform.database.evidence_tables import journal
from treestill_service._platform.database.tables import (
    alias_moves,
    aliases,
    artefact_bodies,
    artefacts,
    file_chunks,
    files,
    models,
    version_files,
    versions,
)
from treestill_service._platform.jobs.queries import ROLES

# What a column gives when it has been filled with something of another type.
UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


def changed_records(connection: sa.Connection, entries: Sequence[Entry]) -> Iterator[str]:
    for name, group in groupby(sorted(entries, key=lambda entry: entry.kind), lambda entry: entry.kind):
        if name in KINDS:
            yield from _changed(connection, KINDS[name], list(group))
        else:
            yield f"The journal has entries of the unknown kind {name!r}."


def _changed(connection: sa.Connection, kind: RecordKind, entries: list[Entry]) -> Iterator[str]:
    subjects = [entry.subject for entry in entries]
    try:
        records = kind.find(connection, subjects)
    except UNREADABLE:
        if len(entries) == 1:
            yield f"{kind.name} {subjects[0]} was edited, and cannot be read."
        else:
            yield from (fault for entry in entries for fault in _changed(connection, kind, [entry]))
        return
    has_bodies = kind.name in ("explanation", "version")
    erased = KINDS["deletion"].find(connection, [f"{kind.name}:{one}" for one in subjects]) if has_bodies else {}
    labels = stored_labels(connection, subjects) if kind.name == "explanation" else None
    for entry in entries:
        record = records.get(entry.subject)
        fault = _fault(entry, record, has_body=has_bodies, is_erased=f"{kind.name}:{entry.subject}" in erased)
        if not fault and record and labels is not None and labels.get(entry.subject) != label_of(record.body):
            fault = "was edited: the label that look-ups use is not the one in its body"
        if fault:
            yield f"{kind.name} {entry.subject} {fault}."


def _fault(entry: Entry, record: Record | None, *, has_body: bool, is_erased: bool) -> str | None:
    if record is None:
        return "was removed"
    if not fits_record(entry, record):
        return "was edited"
    if record.body is None:
        return "has lost its body, and no tombstone covers it" if has_body and not is_erased else None
    if is_erased:
        return "has a body, though it was erased"
    return None if fits_body(entry, record.body) else "was edited: its body is not the one that was entered"


def records_without_entries(connection: sa.Connection) -> Iterator[str]:
    for kind in KINDS.values():
        own = kind.select().subquery().c.entry_subject
        entered = sa.exists().where(journal.c.subject == own, journal.c.kind == kind.name)
        for subject in connection.scalars(sa.select(own).where(~entered).limit(BATCH)).all():
            yield f"{kind.name} {subject} was inserted: the journal has no entry for it."


def misdirected_aliases(connection: sa.Connection) -> Iterator[str]:
    """Serving reads `aliases`, which must say what the last moves say."""
    last_ids = sa.select(sa.func.max(alias_moves.c.id)).group_by(alias_moves.c.model, alias_moves.c.alias)
    moved = sa.select(*alias_moves.c["model", "alias", "version", "id"]).where(alias_moves.c.id.in_(last_ids))
    expected = set(connection.execute(moved.where(alias_moves.c.version.is_not(None))))
    found = set(connection.execute(sa.select(*aliases.c["model", "alias", "version", "move_id"])))
    for model, alias in sorted({(row.model, row.alias) for row in expected ^ found}):
        yield f"alias {model}/{alias} does not point where its last move put it."


def changed_artefacts(connection: sa.Connection) -> Iterator[str]:
    listed = sa.select(*artefacts.c["version_id", "kind", "sha256", "personal"], VERSION_SUBJECT.label("owner"))
    for row in connection.execute(listed.select_from(artefacts).join(versions)).all():
        own = sa.select(artefact_bodies.c.content).filter_by(version_id=row.version_id, kind=row.kind)
        content = connection.scalar(own)
        if content is None:
            causes = [f"version:{row.owner}", *([f"table:{row.owner}"] if row.personal else [])]
            if not KINDS["deletion"].find(connection, causes):
                yield f"artefact {row.owner}/{row.kind} has lost its body, and no tombstone covers it."
        elif not isinstance(content, bytes) or hashlib.sha256(content).hexdigest() != row.sha256:
            yield f"artefact {row.owner}/{row.kind} was edited."


def miscounted_models(connection: sa.Connection) -> Iterator[str]:
    """Look-ups by model need its row, and the next version takes its number from there."""
    expected = set(connection.execute(sa.select(versions.c.model, sa.func.max(versions.c.version)).group_by("model")))
    found = set(connection.execute(sa.select(models.c.name, models.c.last_version)))
    for model in sorted({name for name, _ in expected ^ found}):
        yield f"model {model} was edited, removed or inserted: its row does not fit its versions."


def changed_uploads(connection: sa.Connection) -> Iterator[str]:
    """A version keeps the files that it was made from until a tombstone covers them. Each is hashed once."""
    is_whole: dict[str, bool] = {}
    hashes = [versions.c[f"{role}_sha256"].label(role) for role in ROLES]
    for row in connection.execute(sa.select(versions.c.id, VERSION_SUBJECT.label("owner"), *hashes)).all():
        own = sa.select(version_files.c.role, version_files.c.sha256).filter_by(version_id=row.id)
        links = dict(connection.execute(own).all())
        for role in ROLES:
            name, sha256 = f"The {role} file of version {row.owner}", getattr(row, role)
            if role not in links:
                causes = [f"version:{row.owner}", *([] if role == "model" else [f"table:{row.owner}"])]
                if sha256 and not KINDS["deletion"].find(connection, causes):
                    yield f"{name} was removed, and no tombstone covers it."
                continue
            if links[role] == sha256 and sha256 not in is_whole:
                is_whole[sha256] = _stored_hash(connection, sha256) == sha256
            if links[role] != sha256 or not is_whole[sha256]:
                yield f"{name} was edited or removed."


def _stored_hash(connection: sa.Connection, sha256: str) -> str | None:
    file_id, digest = connection.scalar(sa.select(files.c.id).filter_by(sha256=sha256)), hashlib.sha256()
    chunks = sa.select(file_chunks.c.content).filter_by(file_id=file_id)
    for position in count():
        if not isinstance(chunk := connection.scalar(chunks.filter_by(position=position)), bytes):
            break
        digest.update(chunk)
    return None if file_id is None else digest.hexdigest()
