"""Erases explanations, on request or by age, purges tables and withdraws versions. The records stay."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from itertools import takewhile
from typing import Any, NamedTuple

from treestill_service._batches.queries import OpenBatch, rows_with_id
from treestill_service._explanations.queries.lookup import Search
from treestill_service._governance.queries import deletion
from treestill_service._governance.queries.policies import retentions
from treestill_service._governance.shapes import Retention, Tombstone
from treestill_service._journal.queries.tombstones import as_told_to, cover, gone, raise_tombstone, tombstone_of
from treestill_service._platform.access.principals import LOCAL_USER, Principal, Warrant
from treestill_service._platform.database.connections import Connection, Database
from treestill_service._platform.database.files import collect_files, collect_released
from treestill_service._platform.ids import now, timestamp
from treestill_service._platform.jobs.queries import files_of, find_job, hold_submissions
from treestill_service._platform.logs import log
from treestill_service._platform.problems import Problem, warning_of
from treestill_service._versions.queries.aliases import aliases_of
from treestill_service._versions.queries.versions import Version, find_version, lock_model

_LOOK_SECONDS = 2
_LONGEST_REST_SECONDS = 3600


class Sweep(NamedTuple):
    erased: int
    held: int
    tombstone: Tombstone | None


def erase_explanations(
    database: Database,
    search: Search,
    criteria: dict[str, Any],
    warrant: Warrant,
    goes_on: Callable[[], bool] = lambda: True,
    batches: Sequence[OpenBatch] = (),
) -> Sweep:
    """Erase all that is not held, in short transactions, so that serving goes on. Asking again finishes it.

    The search's prediction id goes from `batches` first, so that none can store it behind the search.
    """
    count, held, stone = 0, 0, None
    if batches and search.prediction_id is not None:
        with deletion.deleting(database) as connection:
            stone = raise_tombstone(connection, "explanation", search.model, criteria, warrant)
            for batch in batches:
                deletion.bar_from_batch(connection, batch, search.prediction_id)
            deletion.delete_request_hashes(connection, [batch.id for batch in batches], stone.id)
        for batch in batches:
            for position in set(rows_with_id(database, batch.id, search.prediction_id)):
                with database.write() as connection:
                    deletion.delete_barred_rows(connection, batch.id, position)
    for ids in takewhile(lambda _: goes_on(), search.ids(database)):
        with deletion.deleting(database) as connection:
            erased, skipped = deletion.delete_explanation_bodies(connection, ids)
            if erased:
                stone = stone or raise_tombstone(connection, "explanation", search.model, criteria, warrant)
                cover(connection, stone, erased)
                deletion.delete_request_hashes(connection, erased, stone.id)
        count, held = count + len(erased), held + skipped
    # The upload of a batch that failed or was cancelled can have the row, though no explanation does.
    uploads = collect_released(database)
    if stone is not None:
        _remove_traces(database, stone)
    elif uploads:
        database.forget_deleted()
    return Sweep(count, held, stone)


def purge_tables(
    database: Database, model: str, ref: str, may_see: Callable[[str], bool], warrant: Warrant
) -> tuple[list[str], Tombstone]:
    """Delete a version's tables. A file is stored once, so every version that was made from it loses it."""
    with deletion.deleting(database) as connection:
        hold_submissions(connection)
        version = find_version(connection, model, ref)
        hashes = deletion.stored_tables(connection, version)
        if not hashes:
            raise gone(connection, "table", version.subject)
        if deletion.is_in_use(connection, hashes):
            raise Problem(409, "table_in_use", "An unfinished job uses this table. Wait for it, or cancel it.")
        users = deletion.delete_tables(connection, hashes, may_see)
        deletion.delete_job_errors(connection, hashes, LOCAL_USER)
        stone = raise_tombstone(connection, "table", model, {"version": version.version, "sha256": hashes}, warrant)
        subjects = [f"{name}/{number}" for name, number in users]
        cover(connection, stone, subjects)
    _remove_traces(database, stone, hashes)
    return subjects, stone


def purge_job(database: Database, principal: Principal, job_id: str, warrant: Warrant) -> tuple[list[str], Tombstone]:
    """Delete a failed job's error and those of its tables that nothing else uses. Returns the jobs that lost theirs."""
    with deletion.deleting(database) as connection:
        job = find_job(connection, principal, job_id)
        if job.status != "failed":
            cure = "A version's tables are purged through the version."
            raise Problem(
                409, "job_not_failed", f"Only a failed job has an error, and this one is {job.status}. {cure}"
            )
        hashes = sorted({sha256 for role, sha256 in files_of(connection, job.id).items() if role != "model"})
        purged = deletion.delete_job_errors(connection, hashes, principal, job.id)
        criteria = {"job_id": job.id, "sha256": hashes}
        stone = tombstone_of(connection, "table", job.id) or raise_tombstone(
            connection, "table", job.model, criteria, warrant
        )
        cover(connection, stone, purged)
    collect_released(database)
    _remove_traces(database, stone, hashes)
    return purged, as_told_to(job.model, stone)


def withdraw_version(database: Database, model: str, ref: str, warrant: Warrant) -> tuple[list[str], Tombstone]:
    """Delete a version's tree, report, artefacts and evaluations, and those of its files that nothing else uses."""
    after: str | None = ""
    while after is not None:  # In short transactions, so that the last has little left to do.
        with deletion.deleting(database) as connection:
            after = deletion.spell_out(connection, _unaliased(connection, model, ref), after)
    with deletion.deleting(database) as connection:
        lock_model(connection, model)
        version = _unaliased(connection, model, ref)
        deletion.delete_version(connection, version)
        stone = raise_tombstone(connection, "version", model, {"version": version.version}, warrant)
        cover(connection, stone, [version.subject])
    _remove_traces(database, stone, version.files.values())
    return [version.subject], stone


def _unaliased(connection: Connection, model: str, ref: str) -> Version:
    version = find_version(connection, model, ref)
    if live := [alias for alias, number in aliases_of(connection, model).items() if number == version.version]:
        cure = "Move or delete that alias first."
        raise Problem(409, "version_in_use", f"The alias '{live[0]}' points to version {version.version}. {cure}")
    return version


def _remove_traces(database: Database, stone: Tombstone, files: Iterable[str] = ()) -> None:
    for sha256 in files:
        collect_files(database, timedelta(0), only=sha256)
    database.forget_deleted()
    log.info("erased", kind=stone.kind, tombstone=stone.id)


def keep_sweeping(database: Database, stopping: threading.Event) -> None:
    """Apply a period when it is first seen, and then hourly. Every process does: the first leaves the rest nothing."""
    swept: dict[str, tuple[Retention, float]] = {}
    while not stopping.wait(_LOOK_SECONDS):
        with warning_of("retention_failed"):
            for model, policy in _policies(database).items():
                if (days := policy.explanation_days) is None:
                    continue
                # A period that is set again is another policy, since it has another `created_at`.
                last, due = swept.get(model, (None, 0))
                if policy != last or time.monotonic() > due:
                    with warning_of("retention_failed", model=model):  # One model's trouble must not stop the others.
                        _sweep(database, policy, days, stopping)
                        rest = min(_LONGEST_REST_SECONDS, timedelta(days=days).total_seconds() / 10)
                        swept[model] = policy, time.monotonic() + rest


def _policies(database: Database) -> dict[str, Retention]:
    with database.read() as connection:
        return retentions(connection)


def _sweep(database: Database, policy: Retention, days: float, stopping: threading.Event) -> None:
    before = now() - timedelta(days=days)
    sweep = erase_explanations(
        database,
        Search(principal=LOCAL_USER, model=policy.model, until=before),
        {"before": timestamp(before), "explanation_days": days},
        Warrant(policy.created_by, f"The retention period of {days:g} days has passed."),
        # Correcting a mistyped period saves what has not been reached yet.
        goes_on=lambda: not stopping.is_set() and _policies(database)[policy.model] == policy,
    )
    if sweep.erased or sweep.held:
        log.info("retention_applied", model=policy.model, erased=sweep.erased, held=sweep.held)
