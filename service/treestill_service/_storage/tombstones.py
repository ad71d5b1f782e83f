"""What a client is told of something that has been erased."""

from typing import Any, Literal

import sqlalchemy as sa

from treestill_service._documents import Tombstone
from treestill_service._ids import timestamp
from treestill_service._problems import Problem
from treestill_service._storage.tables import erasures, tombstones

Kind = Literal["explanation", "version", "table"]

_CODES: dict[Kind, tuple[str, str]] = {
    "explanation": ("explanation_erased", "Explanation {} was erased"),
    "version": ("version_withdrawn", "Version {} was withdrawn"),
    "table": ("table_purged", "The tables of version {} were purged"),
}


def gone(connection: sa.Connection, kind: Kind, subject: str) -> Problem:
    """Return the 410 for an erased subject, with its tombstone."""
    code, wording = _CODES[kind]
    query = sa.select(tombstones).join(erasures).where(erasures.c.kind == kind, erasures.c.subject == subject)
    stone = connection.execute(query).first()
    if stone is None:
        return Problem(410, code, f"{wording.format(subject)} outside Treestill: there is no tombstone.")
    when = timestamp(stone.created_at)
    tombstone = tombstone_document(stone).model_dump(mode="json")
    return Problem(410, code, f"{wording.format(subject)} at {when}: {stone.reason}", {"tombstone": tombstone})


def tombstone_document(row: sa.Row[Any]) -> Tombstone:
    return Tombstone.model_validate(row._asdict())
