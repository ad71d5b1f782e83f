"""Every statement that deletes what a user stored, each behind its check for holds.

Only `erasing.py` runs them, within `deleting`, and leaves the tombstones.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence

import sqlalchemy as sa

from treestill_service._batches.queries import OpenBatch, erased_ids, without_ids
from treestill_service._drift.queries import forget_counts
from treestill_service._governance.queries.holds import (
    held_explanations,
    hold_on_models,
    hold_on_prediction,
    hold_on_version,
    on_hold,
)
from treestill_service._journal.queries.entries import forget_salts
from treestill_service._journal.queries.tree import lock_journal
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.database.bodies import FACTS, packed, texts_of
from treestill_service._platform.database.columns import visible_to
from treestill_service._platform.database.connections import Database, upsert
from treestill_service._platform.database.drift_tables import drift_blocks, drift_cursors
from treestill_service._platform.database.tables import (
    artefact_bodies,
    batch_erasures,
    batch_parts,
    batch_results,
    evaluations,
    explanation_bodies,
    explanation_labels,
    explanations,
    idempotency_keys,
    job_files,
    jobs,
    version_bodies,
    version_files,
    versions,
    wordings,
)
from treestill_service._platform.ids import id_after
from treestill_service._platform.jobs.queries import UNFINISHED
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.artefacts import delete_personal_artefacts
from treestill_service._versions.queries.versions import Version, lock_model

_PURGED_ERROR = {"code": "table_purged", "detail": "This message could quote the table, and was purged with it."}
_SPELT_AT_ONCE = 500
_IS_TABLE = version_files.c.role != "model"


@contextlib.contextmanager
def deleting(database: Database) -> Iterator[sa.Connection]:
    """Run a transaction during which no hold can be placed."""
    with database.write() as connection:
        lock_journal(connection)
        yield connection


def delete_explanation_bodies(connection: sa.Connection, ids: Collection[str]) -> tuple[Sequence[str], int]:
    """Return the ids of those that it deleted, and how many it skipped because they are held."""
    held = held_explanations(connection, ids)
    free = [explanation_id for explanation_id in ids if explanation_id not in held]
    deletion = explanation_bodies.delete().where(explanation_bodies.c.id.in_(free))
    deleted = connection.scalars(deletion.returning(explanation_bodies.c.id)).all()
    connection.execute(explanation_labels.delete().where(explanation_labels.c.id.in_(deleted)))
    forget_salts(connection, "explanation", deleted)
    forget_counts(connection, deleted)
    return deleted, len(held)


def delete_request_hashes(connection: sa.Connection, ids: Collection[str], tombstone_id: str) -> None:
    """Forget the requests that made these explanations or batches: a hash would confirm a guess at an erased cell."""
    firsts = {*ids, *(id_after(one, 0) for one in ids)}
    batches = connection.scalars(sa.select(batch_results.c.job_id).where(batch_results.c.first_id.in_(firsts)))
    keys = idempotency_keys.c
    theirs = idempotency_keys.update().where(keys.first_id.in_({*firsts, *batches}), keys.tombstone_id.is_(None))
    connection.execute(theirs.values(request_sha256=None, tombstone_id=tombstone_id))


def refuse_held_row(connection: sa.Connection, batch: OpenBatch, prediction_id: str) -> None:
    if hold_id := hold_on_prediction(connection, batch.model, prediction_id):
        raise on_hold(f"A row with this id in the batch {batch.id}", hold_id)


def bar_from_batch(connection: sa.Connection, batch: OpenBatch, prediction_id: str) -> None:
    """Once this commits, the batch stores no row with this id. It too locks the job's row to store or cut a part."""
    refuse_held_row(connection, batch, prediction_id)
    unfinished = sa.select(jobs.c.id).where(jobs.c.id == batch.id, jobs.c.status.in_(UNFINISHED))
    if connection.scalar(unfinished.with_for_update()):
        bar = upsert(connection, batch_erasures).values(job_id=batch.id, prediction_id=prediction_id)
        connection.execute(bar.on_conflict_do_nothing())


def delete_barred_rows(connection: sa.Connection, job_id: str, position: int) -> None:
    the_part = sa.and_(batch_parts.c.job_id == job_id, batch_parts.c.position == position)
    if content := connection.scalar(sa.select(batch_parts.c.content).where(the_part).with_for_update()):
        kept = without_ids(content, erased_ids(connection, job_id))
        connection.execute(batch_parts.update().where(the_part).values(content=kept))


def stored_tables(connection: sa.Connection, version: Version) -> list[str]:
    own = sa.select(version_files.c.sha256).where(version_files.c.version_id == version.id, _IS_TABLE)
    return sorted(set(connection.scalars(own)))


def is_in_use(connection: sa.Connection, tables: Collection[str]) -> bool:
    """Whether an unfinished job was sent one of these tables."""
    unfinished = sa.select(jobs.c.id).where(_was_sent(tables), jobs.c.status.in_(UNFINISHED))
    return connection.scalar(unfinished.limit(1)) is not None


def delete_tables(
    connection: sa.Connection, tables: Collection[str], may_see: Callable[[str], bool]
) -> list[tuple[str, int]]:
    """Take the tables, and what holds rows of them, from every version. Returns each one's model and number."""
    links = version_files.delete().where(_IS_TABLE, version_files.c.sha256.in_(tables))
    losers = set(connection.scalars(links.returning(version_files.c.version_id)))
    delete_personal_artefacts(connection, losers)
    named = sa.select(versions.c.model, versions.c.version).where(versions.c.id.in_(losers))
    users: list[tuple[str, int]] = sorted(connection.execute(named))
    # Raising undoes the deletion.
    if not all(may_see(model) for model, _ in users):
        cure = "Use a key that is not limited to named models."
        raise Problem(403, "forbidden", f"A model that this key may not see has the same table. {cure}")
    for model, number in users:
        _refuse_if_held(connection, model, number)
        lock_model(connection, model)  # Servers then drop its background rows.
    return users


def delete_job_errors(
    connection: sa.Connection, tables: Collection[str], principal: Principal, job_id: str | None = None
) -> list[str]:
    """Replace the errors of one job and of those that failed on these tables. Returns their ids."""
    which = sa.or_(_was_sent(tables), jobs.c.id == job_id)
    failed = jobs.update().where(which, jobs.c.status == "failed", visible_to(principal, jobs.c.model))
    purged = connection.execute(failed.values(error=_PURGED_ERROR).returning(jobs.c.id, jobs.c.model)).all()
    if hold_id := hold_on_models(connection, {job.model for job in purged}):
        raise on_hold("A job that failed on this table", hold_id)
    return sorted(job.id for job in purged)


def delete_version(connection: sa.Connection, version: Version) -> None:
    _refuse_if_held(connection, version.model, version.version)
    forget_salts(connection, "version", [version.subject])
    for table in (drift_blocks, drift_cursors, evaluations, artefact_bodies, version_files, version_bodies, wordings):
        after: str | None = ""
        while table is wordings and after is not None:  # By now no more can be stored.
            after = spell_out(connection, version, after)
        connection.execute(table.delete().where(table.c.version_id == version.id))


def spell_out(connection: sa.Connection, version: Version, after: str) -> str | None:
    """Store some of a version's explanations as text, which needs no tree. Returns the id to go on from, if any."""
    _refuse_if_held(connection, version.model, version.version)
    key, bodies = explanations.c.id, explanation_bodies.c
    own = sa.select(key, bodies.packed).join(explanation_bodies, bodies.id == key).order_by(key).limit(_SPELT_AT_ONCE)
    own = own.where(explanations.c.model == version.model, explanations.c.version == version.version, key > after)
    texts = texts_of(
        connection, dict(connection.execute(own.where(sa.func.substr(bodies.packed, 1, 1) == FACTS)).all())
    )
    if texts:
        connection.execute(explanation_bodies.delete().where(bodies.id.in_(texts)))
        rows = [{"id": own_id, "body": "", "packed": packed(text.encode())} for own_id, text in texts.items()]
        connection.execute(explanation_bodies.insert(), rows)
    return max(texts, default=None)


def _refuse_if_held(connection: sa.Connection, model: str, version: int) -> None:
    if hold_id := hold_on_version(connection, model, version):
        raise on_hold(f"Version {model}/{version}, or one of its explanations,", hold_id)


def _was_sent(tables: Collection[str]) -> sa.ColumnElement[bool]:
    sent = sa.select(job_files.c.job_id).where(job_files.c.role != "model", job_files.c.sha256.in_(tables))
    return jobs.c.id.in_(sent)
