"""Every statement that deletes what a user stored. Only `_actions/erase.py` runs them, and leaves the tombstones."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from treestill_service._base.principals import Principal
from treestill_service._store.artefacts import delete_personal_artefacts
from treestill_service._store.columns import visible_to
from treestill_service._store.jobs import UNFINISHED
from treestill_service._store.tables import (
    artefact_bodies,
    evaluations,
    explanation_bodies,
    job_files,
    jobs,
    version_bodies,
    version_files,
    versions,
)
from treestill_service._store.versions import Version

_PURGED_ERROR = {"code": "table_purged", "detail": "This message could quote the table, and was purged with it."}
_IS_TABLE = version_files.c.role != "model"


def delete_explanation_bodies(connection: sa.Connection, ids: Collection[str]) -> Sequence[str]:
    """Return the ids of those that were still there."""
    deletion = explanation_bodies.delete().where(explanation_bodies.c.id.in_(ids))
    return connection.scalars(deletion.returning(explanation_bodies.c.id)).all()


def stored_tables(connection: sa.Connection, version: Version) -> list[str]:
    own = sa.select(version_files.c.sha256).where(version_files.c.version_id == version.id, _IS_TABLE)
    return sorted(set(connection.scalars(own)))


def is_in_use(connection: sa.Connection, tables: Collection[str]) -> bool:
    """Whether an unfinished job was sent one of these tables."""
    unfinished = sa.select(jobs.c.id).where(_was_sent(tables), jobs.c.status.in_(UNFINISHED))
    return connection.scalar(unfinished.limit(1)) is not None


def delete_tables(connection: sa.Connection, tables: Collection[str]) -> list[tuple[str, int]]:
    """Take the tables, and what holds rows of them, from every version. Returns each one's model and number."""
    links = version_files.delete().where(_IS_TABLE, version_files.c.sha256.in_(tables))
    losers = set(connection.scalars(links.returning(version_files.c.version_id)))
    delete_personal_artefacts(connection, losers)
    named = sa.select(versions.c.model, versions.c.version).where(versions.c.id.in_(losers))
    return sorted(connection.execute(named))


def delete_job_errors(connection: sa.Connection, tables: Collection[str], principal: Principal) -> list[str]:
    """Replace the errors, which can quote cells, of the jobs that failed on these tables. Returns their ids."""
    failed = jobs.update().where(_was_sent(tables), jobs.c.status == "failed", visible_to(principal, jobs.c.model))
    return sorted(connection.scalars(failed.values(error=_PURGED_ERROR).returning(jobs.c.id)))


def delete_version(connection: sa.Connection, version: Version) -> None:
    for table in (evaluations, artefact_bodies, version_files, version_bodies):
        connection.execute(table.delete().where(table.c.version_id == version.id))


def _was_sent(tables: Collection[str]) -> sa.ColumnElement[bool]:
    sent = sa.select(job_files.c.job_id).where(job_files.c.role != "model", job_files.c.sha256.in_(tables))
    return jobs.c.id.in_(sent)
