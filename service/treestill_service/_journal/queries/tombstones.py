"""The record of each erasure, and what a client is told of something that has been erased."""

from collections.abc import Iterable
from typing import Any, Literal

import sqlalchemy as sa

from treestill_service._governance.shapes import Tombstone
from treestill_service._journal.queries.entries import append, enter, place_of
from treestill_service._platform.access.principals import Principal, Warrant
from treestill_service._platform.database.columns import visible_to
from treestill_service._platform.database.connections import upsert
from treestill_service._platform.database.paging import Part, Window
from treestill_service._platform.database.tables import erasures, explanations, tombstones
from treestill_service._platform.ids import timestamp
from treestill_service._platform.problems import Problem

Kind = Literal["explanation", "version", "table"]

_CODES: dict[Kind, tuple[str, str]] = {
    "explanation": ("explanation_erased", "Explanation {} was erased"),
    "version": ("version_withdrawn", "Version {} was withdrawn"),
    "table": ("table_purged", "The tables of version {} were purged"),
}


def tombstone_of(connection: sa.Connection, kind: Kind, subject: str) -> Tombstone | None:
    query = sa.select(tombstones).join(erasures).where(erasures.c.kind == kind, erasures.c.subject == subject)
    row = connection.execute(query).first()
    return None if row is None else Tombstone.model_validate(row)


def as_told_to(model: str, stone: Tombstone) -> Tombstone:
    """Another team's model can have had the same table, and its purge must not name it."""
    unnamed = {"model": None, "criteria": {"sha256": stone.criteria.get("sha256")}}
    return stone if stone.model == model else stone.model_copy(update=unnamed)


def gone(connection: sa.Connection, kind: Kind, subject: str) -> Problem:
    """Return the 410 for an erased subject, with its tombstone."""
    code, wording = _CODES[kind]
    stone = tombstone_of(connection, kind, subject)
    if stone is None:
        return Problem(410, code, f"{wording.format(subject)} outside Treestill: there is no tombstone.")
    if kind == "table":
        stone = as_told_to(subject.partition("/")[0], stone)
    when = timestamp(stone.created_at)
    tombstone = stone.model_dump(mode="json")
    return Problem(410, code, f"{wording.format(subject)} at {when}: {stone.reason}", {"tombstone": tombstone})


def raise_tombstone(
    connection: sa.Connection, kind: Kind, model: str | None, criteria: dict[str, Any], warrant: Warrant
) -> Tombstone:
    row = append(connection, "erasure", kind=kind, model=model, criteria=criteria, **vars(warrant))
    return Tombstone.model_validate(row)


def cover(connection: sa.Connection, stone: Tombstone, subjects: Iterable[str]) -> None:
    rows = [{"kind": stone.kind, "subject": subject, "tombstone_id": stone.id} for subject in subjects]
    # A version's two tables can go in two purges. It keeps the first tombstone.
    insertion = upsert(connection, erasures).on_conflict_do_nothing().returning(erasures.c.subject)
    covered = sorted(connection.scalars(insertion, rows)) if rows else []
    enter(connection, "deletion", *(f"{stone.kind}:{subject}" for subject in covered))


def list_tombstones(connection: sa.Connection, principal: Principal, window: Window) -> Part[Tombstone]:
    covered = sa.select(erasures).join(explanations, explanations.c.id == erasures.c.subject)
    ours = covered.where(erasures.c.tombstone_id == tombstones.c.id, visible_to(principal, explanations.c.model))
    query = sa.select(tombstones).where(visible_to(principal, tombstones.c.model) | ours.exists())
    return window.fetch(connection, query, place_of("erasure", tombstones.c.id), Tombstone.model_validate)
