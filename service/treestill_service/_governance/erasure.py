"""Erases explanations, purges tables and withdraws versions. The records stay, and each act leaves a tombstone."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from treestill_service._documents import Tombstone
from treestill_service._ids import new_id, now
from treestill_service._jobs.submission import hold_submissions
from treestill_service._logs import log
from treestill_service._problems import Problem
from treestill_service._storage.aliases import aliases_of
from treestill_service._storage.database import Database, upsert
from treestill_service._storage.files import collect_files
from treestill_service._storage.jobs import UNFINISHED
from treestill_service._storage.lookup import Search
from treestill_service._storage.tables import (
    erasures,
    evaluations,
    explanation_bodies,
    jobs,
    tombstones,
    version_bodies,
    version_files,
    versions,
)
from treestill_service._storage.tombstones import Kind, gone, tombstone_document
from treestill_service._storage.versions import find_version, lock_model

_PURGED_ERROR = {"code": "table_purged", "detail": "This message could quote the table, and was purged with it."}


@dataclass(frozen=True)
class Warrant:
    """Who erases, and why."""

    created_by: str | None
    reason: str


def erase_explanations(
    database: Database, search: Search, criteria: dict[str, Any], warrant: Warrant
) -> tuple[int, Tombstone | None]:
    """Erase in short transactions, so that serving goes on. If it breaks off, asking again finishes it."""
    count, stone = 0, None
    for batch in search.batches(database):
        deletion = explanation_bodies.delete().where(explanation_bodies.c.id.in_([row.id for row in batch]))
        with database.write() as connection:
            if erased := connection.scalars(deletion.returning(explanation_bodies.c.id)).all():
                stone = stone or _raise_tombstone(connection, "explanation", search.model, criteria, warrant)
                _cover(connection, stone, erased)
        count += len(erased)
    if stone is not None:
        _remove_traces(database, stone)
    return count, stone


def purge_tables(
    database: Database, model: str, ref: str, may_see: Callable[[str], bool], warrant: Warrant
) -> tuple[list[str], Tombstone]:
    """Delete a version's tables. A file is stored once, so every version that was made from it loses it."""
    is_table = version_files.c.role != "model"
    with database.write() as connection:
        hold_submissions(connection)
        version = find_version(connection, model, ref)
        own = sa.select(version_files.c.sha256).where(version_files.c.version_id == version.id, is_table)
        hashes = sorted(set(connection.scalars(own)))
        if not hashes:
            raise gone(connection, "table", version.subject)
        sent_with = sa.or_(jobs.c.data_sha256.in_(hashes), jobs.c.evaluation_sha256.in_(hashes))
        if connection.scalar(sa.select(jobs.c.id).where(sent_with, jobs.c.status.in_(UNFINISHED)).limit(1)):
            raise Problem(409, "table_in_use", "An unfinished job uses this table. Wait for it, or cancel it.")
        links = sa.and_(is_table, version_files.c.sha256.in_(hashes))
        sharing = sa.select(versions.c.model, versions.c.version).join(version_files).where(links).distinct()
        users = sorted(connection.execute(sharing).tuples())
        if not all(may_see(name) for name, _ in users):
            cure = "Use a key that is not limited to named models."
            raise Problem(403, "forbidden", f"A model that this key may not see has the same table. {cure}")
        connection.execute(version_files.delete().where(links))
        connection.execute(jobs.update().where(sent_with, jobs.c.status == "failed").values(error=_PURGED_ERROR))
        stone = _raise_tombstone(connection, "table", model, {"version": version.version, "sha256": hashes}, warrant)
        subjects = [f"{name}/{number}" for name, number in users]
        _cover(connection, stone, subjects)
    _remove_traces(database, stone, hashes)
    return subjects, stone


def withdraw_version(database: Database, model: str, ref: str, warrant: Warrant) -> tuple[list[str], Tombstone]:
    """Delete a version's tree, report and evaluations, and those of its files that nothing else uses."""
    with database.write() as connection:
        lock_model(connection, model)
        version = find_version(connection, model, ref)
        if live := [alias for alias, number in aliases_of(connection, model).items() if number == version.version]:
            cure = f"Move or delete /v1/models/{model}/aliases/{live[0]} first."
            raise Problem(409, "version_in_use", f"The alias '{live[0]}' points to version {version.version}. {cure}")
        for table in (evaluations, version_files, version_bodies):
            connection.execute(table.delete().where(table.c.version_id == version.id))
        stone = _raise_tombstone(connection, "version", model, {"version": version.version}, warrant)
        _cover(connection, stone, [version.subject])
    _remove_traces(database, stone, version.files.values())
    return [version.subject], stone


def _raise_tombstone(
    connection: sa.Connection, kind: Kind, model: str | None, criteria: dict[str, Any], warrant: Warrant
) -> Tombstone:
    moment = now()
    insertion = tombstones.insert().values(
        id=new_id(moment), kind=kind, model=model, criteria=criteria, created_at=moment, **vars(warrant)
    )
    return tombstone_document(connection.execute(insertion.returning(tombstones)).one())


def _cover(connection: sa.Connection, stone: Tombstone, subjects: Iterable[str]) -> None:
    rows = [{"kind": stone.kind, "subject": subject, "tombstone_id": stone.id} for subject in subjects]
    # A version's two tables can go in two purges. It keeps the first tombstone.
    connection.execute(upsert(connection, erasures).on_conflict_do_nothing(), rows)


def _remove_traces(database: Database, stone: Tombstone, files: Iterable[str] = ()) -> None:
    for sha256 in files:
        collect_files(database, timedelta(0), only=sha256)
    if not database.is_postgres:
        with database.read() as connection:  # The write-ahead log still holds the old pages.
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    log.info("erased", kind=stone.kind, tombstone=stone.id)
