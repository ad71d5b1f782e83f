"""An erasure that a person asks for. It is refused, before anything is deleted, unless it is clear and can be whole."""

import contextlib
import threading
import time
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from treestill._base import listed
from treestill_service._batches.job import READING_KIND
from treestill_service._batches.queries import OpenBatch, open_batches, rows_with_id
from treestill_service._explanations.queries.lookup import Search
from treestill_service._governance.erasing import erase_explanations
from treestill_service._governance.queries.deletion import refuse_held_row
from treestill_service._governance.queries.holds import held_explanations, on_hold
from treestill_service._governance.shapes import Tombstone
from treestill_service._platform.access.principals import Warrant
from treestill_service._platform.database.connections import Database, DatabaseError
from treestill_service._platform.ids import now
from treestill_service._platform.jobs.worker import Worker
from treestill_service._platform.problems import Problem
from treestill_service._platform.service import Service

_READING_SECONDS = 10
_POLL_SECONDS = 0.05


class Erasure(BaseModel):
    erased: int = Field(description="How many were erased or, in a dry run, would be.", examples=[2])
    held: int = Field(description="How many a sweep by age skipped, because they are under a legal hold.")
    tombstone: Tombstone | None = Field(description="Null if nothing was erased.")
    waiting_rows: int = Field(default=0, description="Rows taken out of unfinished batches. Absent if none.")
    unread_batches: list[str] = Field(
        default=[],
        description="Batches whose files are still being read. Each drops the id, and its upload, once it has been.",
    )


def request_erasure(
    service: Service, search: Search, criteria: dict[str, Any], warrant: Warrant, *, dry_run: bool, skip_held: bool
) -> Erasure:
    database, is_by_age = service.database, search.id is None and search.prediction_id is None
    # Batches come first: a row that leaves one meanwhile is then among the explanations.
    waiting = _waiting_rows(service, search)
    if search.prediction_id is not None and search.model is None:
        waiting = _of_one_model(database, search, waiting)
    with database.read() as connection:
        for batch in waiting:
            refuse_held_row(connection, batch, str(search.prediction_id))
    may_skip = is_by_age and (skip_held or dry_run)
    erased, held, stone = *_count(database, search, may_skip), None
    if not dry_run:
        erased, held, stone = erase_explanations(database, search, criteria, warrant, batches=list(waiting))
        if held and not may_skip:
            detail = f"A legal hold was placed meanwhile. {erased:,} were erased, and {held:,} are kept."
            raise Problem(409, "on_hold", detail, {"erased": erased, "held": held})
    unread = [batch.id for batch in waiting if not batch.is_read]
    return Erasure(erased=erased, held=held, tombstone=stone, waiting_rows=sum(waiting.values()), unread_batches=unread)


def _count(database: Database, search: Search, may_skip: bool) -> tuple[int, int]:
    """Return how many can be erased, and how many are held."""
    free, held = 0, 0
    for ids in search.ids(database):
        with database.read() as connection:
            holds = held_explanations(connection, ids)
        if holds and not may_skip:
            refusal = on_hold(f"Explanation {min(holds)}", holds[min(holds)])
            cure = " Nothing was erased." + (
                "" if search.id or search.prediction_id else " 'skip_held' erases the rest."
            )
            raise Problem(
                409, refusal.code, refusal.extra["cause"] + cure, {"hold_id": holds[min(holds)]}, refusal.extra["cure"]
            )
        free, held = free + len(ids) - len(holds), held + len(holds)
    return free, held


def _waiting_rows(service: Service, search: Search) -> dict[OpenBatch, int]:
    """Count the id's rows in each unfinished batch that has any, or that may have."""
    if search.prediction_id is None or search.id is not None or (search.until is not None and search.until <= now()):
        return {}
    counts = {
        batch: len(list(rows_with_id(service.database, batch.id, search.prediction_id)))
        for batch in _read_batches(service, search)
    }
    return {batch: count for batch, count in counts.items() if count or not batch.is_read}


def _read_batches(service: Service, search: Search) -> list[OpenBatch]:
    """Return the unfinished batches. A row cannot be taken out of an upload, so the queued ones are read now."""
    batches = open_batches(service.database, search)
    if unread := [batch.id for batch in batches if not batch.is_read]:
        deadline, reader = time.monotonic() + _READING_SECONDS, threading.Thread(target=_read, args=(service, unread))
        reader.start()
        reader.join(_READING_SECONDS)
        while True:
            batches = open_batches(service.database, search)
            if time.monotonic() > deadline or all(batch.is_read for batch in batches if batch.id in unread):
                break
            time.sleep(_POLL_SECONDS)  # A worker is reading one.
    return batches


def _read(service: Service, job_ids: Sequence[str]) -> None:
    worker = Worker(service, [READING_KIND])
    with contextlib.suppress(DatabaseError):  # The job is then rescued, as from any worker.
        for job_id in job_ids:
            worker.handle(job_id)


def _of_one_model(database: Database, search: Search, waiting: dict[OpenBatch, int]) -> dict[OpenBatch, int]:
    """Two models can have one id for two people."""
    known = search.models(database) | {batch.model for batch, count in waiting.items() if count}
    models = sorted(known or {batch.model for batch in waiting})
    if len(models) > 1:
        detail = f"This id {'is' if known else 'may be'} in several models, {listed(models)}, so nothing was erased."
        raise Problem(409, "several_models", f"{detail} Name one in 'model'.", {"models": models})
    return {batch: count for batch, count in waiting.items() if batch.model in models}
