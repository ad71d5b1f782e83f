"""Finding stored explanations by prediction id, model, version and time."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson
import sqlalchemy as sa

from treestill_service._explanations.queries.stored import select_explanations, with_texts
from treestill_service._governance.shapes import Tombstone
from treestill_service._journal.queries.entries import journal_size, place_of
from treestill_service._journal.queries.tombstones import gone
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.database.bodies import STORED, texts_of
from treestill_service._platform.database.columns import visible_to
from treestill_service._platform.database.connections import Database
from treestill_service._platform.database.evidence_tables import journal
from treestill_service._platform.database.paging import Part, Window, foreign_cursor
from treestill_service._platform.database.tables import (
    erasures,
    explanation_bodies,
    explanation_labels,
    explanations,
    tombstones,
)
from treestill_service._platform.ids import id_floor

_BATCH = 500
_CURSOR = re.compile(r"(?P<seq>[0-9]{1,18})?(?:\.(?P<last>\w+))?")
_ITS_ENTRY = sa.and_(journal.c.subject == explanations.c.id, journal.c.kind == "explanation")
_PLACE = place_of("explanation", explanations.c.id)


@dataclass(frozen=True, kw_only=True)
class Search:
    """It keeps to the principal's models. `since` is inclusive, and `until` is not."""

    principal: Principal
    id: str | None = None
    prediction_id: str | None = None
    model: str | None = None
    version: int | None = None
    label: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def _query(self) -> sa.Select[Any]:
        """Select the records that have not been erased, each with its `body`, in no order."""
        query = self._stored()
        if self.label is None:
            return query
        labels = explanation_labels.c
        return query.join(explanation_labels, labels.id == explanations.c.id).where(labels.label == self.label)

    def _stored(self) -> sa.Select[Any]:
        return select_explanations().where(self._matches(), explanation_bodies.c.id.is_not(None))

    def among(self, connection: sa.Connection, ids: Collection[str]) -> set[str]:
        """Return those that match, erased or not. The label is left aside, since it is erased too."""
        return set(connection.scalars(sa.select(explanations.c.id).where(explanations.c.id.in_(ids), self._matches())))

    @property
    def _order(self) -> sa.Column[Any] | sa.Label[Any]:
        """The last of a prediction's records is the one that stands, so no clock may choose it."""
        return explanations.c.id if self.prediction_id is None else _PLACE

    def part(self, database: Database, window: Window, seal: Callable[[], bool]) -> Part[str]:
        """Return bodies, oldest first. `seal` numbers the journal's committed entries, and says whether it could.

        An id is made before its commit, so a cursor of ids could pass over a record. So the ids run only through
        what the journal held at the first page, and all else follows in the journal's order. A cursor is that
        size of the journal with the last key, or later, just the last `seq`.
        """
        if not (cursor := _CURSOR.fullmatch(window.cursor or "0")):
            raise foreign_cursor()
        seq, last = int(cursor["seq"] or 0), cursor["last"]
        if window.cursor is None or cursor["seq"] is None:
            with database.read() as connection:
                whole = self._part(connection, Window(window.limit, last), sa.true())
            if whole.cursor is None:
                return whole
            if last or not seal():  # The database takes no writes, or its journal is damaged.
                return Part(whole.items, f".{whole.cursor}")
        bodies: list[str] = []
        if window.cursor is None or last:
            with database.read() as connection:
                seq = seq if last else journal_size(connection)
                is_later = journal.c.seq.is_(None) | (journal.c.seq > seq)
                held = self._part(connection, Window(window.limit, last), ~sa.exists().where(_ITS_ENTRY, is_later))
            if held.cursor is not None:
                return Part(held.items, f"{seq}.{held.cursor}")
            bodies = held.items
        seal()
        room = window.limit - len(bodies)
        with database.read() as connection:
            rows = connection.execute(self._entered_after(seq).limit(room + 1)).all()
            bodies += _texts(connection, rows[:room])
        reached = rows[:room][-1].seq if rows[:room] else seq
        return Part(bodies, str(reached) if len(rows) > room else None)

    def _part(self, connection: sa.Connection, window: Window, condition: sa.ColumnElement[bool]) -> Part[str]:
        part = window.fetch(connection, self._query().where(condition), self._order, lambda row: row)
        return Part(_texts(connection, part.items), part.cursor)

    def _entered_after(self, seq: int) -> sa.Select[Any]:
        # Off the index of subjects, so that the journal's short end is read, and not all of a model's records.
        its_own = sa.and_(explanations.c.id == journal.c.subject + "", journal.c.kind == "explanation")
        later = self._query().join(journal, its_own).add_columns(journal.c.seq).where(journal.c.seq > seq)
        return later.order_by(journal.c.seq)

    def models(self, database: Database) -> set[str]:
        with database.read() as connection:
            return set(connection.scalars(self._query().with_only_columns(explanations.c.model).distinct()))

    def ids(self, database: Database) -> Iterator[list[str]]:
        return ([row.id for row in rows] for rows in self._batches(database))

    def bodies(self, database: Database) -> Iterator[list[str]]:
        for rows in self._batches(database, STORED):
            with database.read() as connection:
                texts = _texts(connection, rows)
            yield texts

    def _batches(self, database: Database, *columns: sa.ColumnElement[Any]) -> Iterator[list[sa.Row[Any]]]:
        """Yield the id and `columns` of all that is stored by now, oldest first. No connection is held between."""
        key = explanations.c.id
        with database.read() as connection:
            newest = connection.scalar(sa.select(sa.func.max(key))) or ""
        query, cursor = self._query().with_only_columns(key, *columns).where(key <= newest), None
        while True:
            with database.read() as connection:
                part = Window(_BATCH, cursor).fetch(connection, query, self._order, lambda row: row)
            if part.items:
                yield part.items
            if (cursor := part.cursor) is None:
                return

    def tombstones(self, connection: sa.Connection) -> list[Tombstone]:
        """Return the tombstones of a prediction id's erased explanations. Raises 410 if it has no others."""
        if self.prediction_id is None:
            return []
        covered = sa.and_(erasures.c.kind == "explanation", erasures.c.subject == explanations.c.id)
        erased = sa.select(erasures.c.tombstone_id).join(explanations, covered).where(self._matches())
        oldest_first = sa.select(tombstones).order_by(place_of("erasure", tombstones.c.id))
        stones = connection.execute(oldest_first.where(tombstones.c.id.in_(erased))).all()
        if stones and connection.execute(self._stored().limit(1)).first() is None:
            newest = erased.with_only_columns(erasures.c.subject).order_by(_PLACE.desc()).limit(1)
            raise gone(connection, "explanation", connection.execute(newest).scalar_one())
        return [Tombstone.model_validate(stone) for stone in stones]

    def _matches(self) -> sa.ColumnElement[bool]:
        exact = {name: getattr(self, name) for name in ("id", "prediction_id", "model", "version")}
        conditions = [explanations.c[name] == value for name, value in exact.items() if value is not None]
        if self.since is not None:
            conditions.append(explanations.c.id >= id_floor(self.since))
        if self.until is not None:
            conditions.append(explanations.c.id < id_floor(self.until))
        matches = sa.and_(visible_to(self.principal, explanations.c.model), *conditions)
        if self.prediction_id is None:
            return matches
        # No index can serve a CASE. Without it, SQLite would choose the model's, and read all of its records.
        return sa.and_(explanations.c.prediction_id == self.prediction_id, sa.case((matches, 1), else_=0) == 1)


def newest_records(
    connection: sa.Connection, principal: Principal, window: Window, model: str | None, wanted: str
) -> Part[dict[str, Any]]:
    """List records, erased ones too, each with its parsed body. `wanted` is a prediction's id or their own, if any."""
    query = select_explanations().where(visible_to(principal, explanations.c.model))
    if model is not None:
        query = query.where(explanations.c.model == model)
    # A pasted id often brings a space along.
    if bare := wanted.strip():
        query = query.where(explanations.c.prediction_id.in_({wanted, bare}) | (explanations.c.id == bare))
    part = window.fetch(connection, query, _PLACE if bare else explanations.c.id, lambda row: row, descending=True)
    records = with_texts(connection, part.items)
    return Part([one._asdict() | {"body": one.body and orjson.loads(one.body)} for one in records], part.cursor)


def _texts(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[str]:
    return [*texts_of(connection, {row.id: row.body for row in rows}).values()]
