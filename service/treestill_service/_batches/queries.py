"""A batch's parts and results. Any worker may explain any part: the one that deletes it stores it, so only one does."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import orjson
import sqlalchemy as sa

from treestill._evidence import SigningKey
from treestill._explain import Recorder
from treestill._tables import FileChunk
from treestill_service._batches.shapes import BATCH, Batch, Rejection, Tally
from treestill_service._explanations.queries.lookup import Search
from treestill_service._explanations.queries.storing import Record, insert_sealed
from treestill_service._platform.database.bodies import STORED, Stored, unpacked
from treestill_service._platform.database.columns import visible_to
from treestill_service._platform.database.connections import Database
from treestill_service._platform.database.tables import (
    batch_erasures,
    batch_parts,
    batch_results,
    explanation_bodies,
    job_files,
    jobs,
)
from treestill_service._platform.ids import id_after, now, position_in
from treestill_service._platform.jobs.queries import IS_SHOWN, UNFINISHED, Lane, queued_jobs

Body = TypeVar("Body")

_ERASED = "Its id was erased while the row waited."
_ARROW = b"\xff" * 4
_PARTS_AT_ONCE = 20
_REJECTIONS_SHOWN = 20
# A free slot would have taken a job by now.
_UNSERVED = timedelta(seconds=2)
_WAITS_SINCE = sa.func.coalesce(jobs.c.started_at, jobs.c.created_at)


class OpenBatch(NamedTuple):
    """Until its file `is_read`, nobody knows which ids it has."""

    id: str
    model: str
    is_read: bool


def open_batches(database: Database, search: Search) -> list[OpenBatch]:
    """Return the unfinished batches of a search's models and version."""
    exact = {name: value for name in ("model", "version") if (value := getattr(search, name)) is not None}
    is_read = ~sa.exists().where(job_files.c.job_id == jobs.c.id)
    query = sa.select(jobs.c.id, jobs.c.model, is_read).filter_by(kind=BATCH, **exact).order_by(jobs.c.id)
    with database.read() as connection:
        rows = connection.execute(
            query.where(jobs.c.status.in_(UNFINISHED), visible_to(search.principal, jobs.c.model))
        )
        return [OpenBatch(*row) for row in rows]


def rows_with_id(database: Database, job_id: str, prediction_id: str) -> Iterator[int]:
    """Yield, for each waiting row with this id, the position of its part."""
    for position, content in _by_position(database, job_id, batch_parts.c.content):
        rows = _opened(content)
        yield from (position for own in rows.ids[rows.readable] if own == prediction_id)


def _opened(content: bytes) -> FileChunk:
    is_arrow = bytes(content).startswith(_ARROW)
    return FileChunk.from_bytes(content) if is_arrow else FileChunk.from_rows(orjson.loads(unpacked(content)))


def erased_ids(connection: sa.Connection, job_id: str) -> set[str]:
    return set(connection.scalars(sa.select(batch_erasures.c.prediction_id).filter_by(job_id=job_id)))


def without_ids(content: bytes, erased: Collection[str]) -> bytes:
    """Return a part in which the rows with these ids have no cells, and are rejected."""
    if not erased:
        return content
    rows = _opened(content)
    named = zip(rows.numbers.tolist(), rows.ids, strict=True)
    return rows.with_faults({number: _ERASED for number, own in named if own in erased}).to_bytes()


class Part(NamedTuple):
    position: int
    rows: FileChunk


@dataclass(frozen=True)
class PartResult:
    """`records` are for the rows of `row_numbers`."""

    recorder: Recorder
    records: list[Record]
    row_numbers: list[int]
    rejections: list[Rejection]
    tally: Tally


class _TooLate(Exception):
    """Another worker has stored the part, one of its ids has been erased, or the job has ended."""


def find_batch(connection: sa.Connection, job_id: str) -> Batch:
    return Batch.model_validate(connection.scalar(sa.select(jobs.c.outcome).where(jobs.c.id == job_id))["batch"])


def score_output_of(database: Database, job_id: str) -> int:
    with database.read() as connection:
        return int(connection.scalar(sa.select(jobs.c.request).where(jobs.c.id == job_id)).get("score_output", 0))


def members_of(batch: Batch) -> dict[str, Any]:
    """Return what a batch adds to its job's document."""
    return {"batch": batch.model_dump(mode="json")}


def update_batch(connection: sa.Connection, job_id: str, batch: Batch, **columns: Any) -> None:
    connection.execute(jobs.update().where(jobs.c.id == job_id).values(outcome=members_of(batch), **columns))


def delete_parts(connection: sa.Connection, job_id: str) -> None:
    connection.execute(batch_parts.delete().where(batch_parts.c.job_id == job_id))


def insert_part(connection: sa.Connection, job_id: str, position: int, content: bytes) -> None:
    content = without_ids(content, erased_ids(connection, job_id))
    connection.execute(batch_parts.insert(), {"job_id": job_id, "position": position, "claims": 0, "content": content})


def claim_part(database: Database, job_id: str, *, unclaimed: bool) -> Part | None:
    """Take the first of the least claimed parts. So one that a dead worker had comes round again, after the others."""
    parts, ours = batch_parts.c, batch_parts.c.job_id == job_id
    waiting = sa.select(parts.position).where(ours, parts.claims == 0 if unclaimed else sa.true())
    with database.write() as connection:
        first = waiting.order_by(parts.claims, parts.position).limit(1).with_for_update(skip_locked=True)
        if (position := connection.scalar(first)) is None:
            return None
        claim = batch_parts.update().where(ours, parts.position == position).values(claims=parts.claims + 1)
        content = connection.execute(claim.returning(parts.content)).scalar_one()
        erased = erased_ids(connection, job_id)
    return Part(position, _opened(without_ids(content, erased)))


def store_part(database: Database, job_id: str, position: int, result: PartResult, key: SigningKey | None) -> None:
    """Store a part's explanations, unless that is too late."""
    the_part = sa.and_(batch_parts.c.job_id == job_id, batch_parts.c.position == position)
    with contextlib.suppress(_TooLate), database.write() as connection:
        if not connection.scalar(sa.select(sa.exists().where(the_part))):
            return  # Also after a commit whose answer was lost.
        insert_sealed(connection, result.recorder, result.records, key)
        # No cancellation can come between this and the commit.
        lock = sa.select(jobs.c.id).where(jobs.c.id == job_id, jobs.c.status.in_(UNFINISHED)).with_for_update()
        if connection.scalar(lock) is None or not connection.execute(batch_parts.delete().where(the_part)).rowcount:
            raise _TooLate
        erased = erased_ids(connection, job_id)
        if erased and any(columns.get("prediction_id") in erased for columns, _ in result.records):
            raise _TooLate  # The part stays, and comes round again without that row.
        kept = {
            "first_id": result.records[0].columns["id"] if result.records else None,
            "row_numbers": result.row_numbers,
            "rejections": [rejection.model_dump() for rejection in result.rejections],
        }
        connection.execute(batch_results.insert(), {"job_id": job_id, "position": position, **kept})
        batch = _added(find_batch(connection, job_id), result)
        update_batch(connection, job_id, batch, progress=batch.progress, last_fruitful_attempt=jobs.c.attempts)


def _added(batch: Batch, result: PartResult) -> Batch:
    counts = {name: getattr(batch, name) + count for name, count in result.tally}
    rejections = sorted([*batch.first_rejections, *result.rejections], key=lambda rejection: rejection.row)
    batch = batch.model_copy(update=counts | {"first_rejections": rejections[:_REJECTIONS_SHOWN], "expected_end": None})
    if batch.read_at and batch.rows and 0 < batch.rows_left < batch.rows:
        batch.expected_end = now() + abs(now() - batch.read_at) * (batch.rows_left / (batch.rows - batch.rows_left))
    return batch


class PartOf(NamedTuple):
    job_id: str
    position: int
    keeps_one_class: bool


def batches_between(connection: sa.Connection, model: str, ids: Collection[str]) -> dict[str, PartOf]:
    """Return the batch of each part that may hold one of these explanations, by the part's first id."""
    key, low, high = batch_results.c.first_id, id_after(min(ids, default=""), 0), max(ids, default="")
    parts = sa.select(key, jobs.c.id, batch_results.c.position, jobs.c.outcome).join_from(batch_results, jobs)
    found = connection.execute(parts.where(key >= low, key <= high, jobs.c.model == model))
    return {first: PartOf(job, at, done["batch"]["options"].get("only") is not None) for first, job, at, done in found}


def unfinished_batches(connection: sa.Connection, model: str) -> set[str]:
    own = sa.select(jobs.c.id).filter_by(kind=BATCH, model=model)
    return {*connection.scalars(own.where(jobs.c.status.in_(UNFINISHED)))}


def could_use_a_share(connection: sa.Connection, job_id: str, least_parts: int) -> bool:
    """Whether enough parts are unclaimed, and no share is waiting for a worker already."""
    parts = sa.select(batch_parts.c.position).where(batch_parts.c.job_id == job_id, batch_parts.c.claims == 0)
    return (
        connection.scalar(queued_jobs().where(jobs.c.parent_id == job_id).limit(1)) is None
        and connection.scalar(parts.offset(least_parts - 1).limit(1)) is not None
    )


def is_anyone_waiting(connection: sa.Connection, lane: Lane) -> bool:
    return connection.scalar(queued_jobs().where(IS_SHOWN, jobs.c.lane == lane).limit(1)) is not None


def is_turn_over(connection: sa.Connection, lane: Lane, *, has_been_long: bool) -> bool:
    """A job that has had no turn may be a short one, so it is let in at once."""
    waiting = queued_jobs().where(IS_SHOWN, jobs.c.lane == lane, now() - _UNSERVED > _WAITS_SINCE)
    return connection.scalar(waiting.where(sa.true() if has_been_long else jobs.c.started_at.is_(None))) is not None


def send_to_back(connection: sa.Connection, job_id: str) -> None:
    connection.execute(jobs.update().where(jobs.c.id == job_id).values(started_at=now()))


def explained_rows(
    database: Database, job_id: str, read: Callable[[sa.Connection, dict[str, Stored]], dict[str, Body]]
) -> Iterator[list[tuple[int, Body]]]:
    """Yield, part by part in the file's order, each row's number and body. Those that are erased are left out."""
    key = explanation_bodies.c.id
    for _, first_id, numbers in _by_position(database, job_id, batch_results.c.first_id, batch_results.c.row_numbers):
        if numbers:
            with database.read() as connection:
                ours = sa.select(key, STORED).where(key >= first_id, key < id_after(first_id, len(numbers)))
                bodies = read(connection, dict(connection.execute(ours.order_by(key)).all()))
            yield [(numbers[position_in(own)], body) for own, body in bodies.items()]


def rejected_rows(database: Database, job_id: str) -> Iterator[list[dict[str, Any]]]:
    return (rejections for _, rejections in _by_position(database, job_id, batch_results.c.rejections) if rejections)


def _by_position(database: Database, job_id: str, *columns: sa.Column[Any]) -> Iterator[Sequence[Any]]:
    """Yield the position and the `columns` of each of a job's parts or results. No connection is held between."""
    own, last = columns[0].table.c, -1
    query = sa.select(own.position, *columns).where(own.job_id == job_id).order_by(own.position)
    while True:
        with database.read() as connection:
            rows = connection.execute(query.where(own.position > last).limit(_PARTS_AT_ONCE)).all()
        if not rows:
            return
        yield from rows
        last = rows[-1].position
