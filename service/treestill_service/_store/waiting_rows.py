"""Finds a prediction id among the rows of unfinished batches, and keeps an erased one out of them."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import orjson
import sqlalchemy as sa

from treestill._inputs import FileRow
from treestill_service._base.batches import BATCH
from treestill_service._store.bodies import packed, unpacked
from treestill_service._store.columns import visible_to
from treestill_service._store.database import Database
from treestill_service._store.jobs import UNFINISHED
from treestill_service._store.lookup import Search
from treestill_service._store.tables import batch_erasures, batch_parts, job_files, jobs

_ERASED = "Its id was erased while the row waited."
_PARTS_AT_ONCE = 20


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
    parts, last, spelt = batch_parts.c, -1, orjson.dumps(prediction_id).decode()
    query = sa.select(parts.position, parts.content).where(parts.job_id == job_id).order_by(parts.position)
    while True:
        with database.read() as connection:
            some = connection.execute(query.where(parts.position > last).limit(_PARTS_AT_ONCE)).all()
        if not some:
            return
        for last, content in some:
            if spelt in (text := unpacked(content)):
                rows = (FileRow(*row) for row in orjson.loads(text))
                yield from (last for row in rows if row.id == prediction_id and not row.fault)


def erased_ids(connection: sa.Connection, job_id: str) -> set[str]:
    return set(connection.scalars(sa.select(batch_erasures.c.prediction_id).filter_by(job_id=job_id)))


def without_ids(content: bytes, erased: Collection[str]) -> bytes:
    """Return a part in which the rows with these ids have no cells, and are rejected."""
    if not erased:
        return content
    rows = (FileRow(*row) for row in orjson.loads(unpacked(content)))
    kept = (FileRow(row.number, row.id, fault=_ERASED) if row.id in erased else row for row in rows)
    return packed(orjson.dumps(list(map(tuple, kept))))
