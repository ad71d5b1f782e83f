"""What is derived for a version besides its tree. Each is data in a numbered format, and never a pickle."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field

import sqlalchemy as sa

from treestill_service._journal.queries.entries import enter_where
from treestill_service._platform.database.connections import Database
from treestill_service._platform.database.tables import artefact_bodies, artefacts
from treestill_service._platform.ids import now
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.versions import Version, load_version, lock_model

PROXY, BACKGROUND, HISTOGRAMS = "proxy", "background", "histograms"

_OWN_BODY = sa.and_(artefacts.c.version_id == artefact_bodies.c.version_id, artefacts.c.kind == artefact_bodies.c.kind)


@dataclass(frozen=True, kw_only=True)
class Artefact:
    """A `personal` one goes when the version's tables are purged. All go when the version is withdrawn."""

    kind: str
    format: int
    personal: bool
    content: bytes = field(repr=False)


def insert_artefact(connection: sa.Connection, version_id: int, artefact: Artefact) -> None:
    key = {"version_id": version_id, "kind": artefact.kind}
    facts = {"format": artefact.format, "personal": artefact.personal, "sha256": _sha256(artefact.content)}
    connection.execute(artefacts.insert().values(**key, **facts, created_at=now()))
    connection.execute(artefact_bodies.insert().values(**key, content=artefact.content))
    enter_where(connection, "artefact", **key)


def add_artefact(database: Database, version: Version, artefact: Artefact) -> Artefact:
    """Give a published version an artefact that holds no personal data. If it has that kind by now, return its own."""
    with database.write() as connection:
        lock_model(connection, version.model)
        load_version(connection, version.id)  # This raises if it has been withdrawn meanwhile.
        if kept := find_artefact(connection, version.id, artefact.kind):
            return kept
        insert_artefact(connection, version.id, artefact)
    return artefact


def find_artefact(connection: sa.Connection, version_id: int, kind: str) -> Artefact | None:
    """Return None if the version never had one, or if it has been erased."""
    query = sa.select(artefacts, artefact_bodies.c.content).join(artefact_bodies, _OWN_BODY)
    row = connection.execute(query.where(artefacts.c.version_id == version_id, artefacts.c.kind == kind)).first()
    if row is None:
        return None
    if _sha256(row.content) != row.sha256:
        raise Problem(410, "file_damaged", f"The version's stored {kind} does not match its hash. Restore a backup.")
    return Artefact(kind=kind, format=row.format, personal=row.personal, content=row.content)


def delete_personal_artefacts(connection: sa.Connection, version_ids: Collection[int]) -> None:
    is_personal = sa.exists().where(_OWN_BODY, artefacts.c.personal)
    connection.execute(artefact_bodies.delete().where(artefact_bodies.c.version_id.in_(version_ids), is_personal))


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def has_artefact(connection: sa.Connection, version_id: int, kind: str) -> bool:
    stored = sa.select(artefact_bodies.c.kind).filter_by(version_id=version_id, kind=kind)
    return connection.scalar(stored) is not None
