"""Finding stored explanations by prediction id, model, version and time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson
import sqlalchemy as sa

from treestill_service._base.documents import Tombstone
from treestill_service._base.ids import id_floor
from treestill_service._base.principals import Principal
from treestill_service._store.bodies import BODY
from treestill_service._store.columns import visible_to
from treestill_service._store.database import Database
from treestill_service._store.explanations import select_explanations
from treestill_service._store.paging import Part, Window
from treestill_service._store.tables import erasures, explanation_bodies, explanation_labels, explanations, tombstones
from treestill_service._store.tombstones import gone, tombstone_document

_BATCH = 500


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

    def part(self, connection: sa.Connection, window: Window) -> Part[str]:
        """Return bodies, oldest first."""
        return window.fetch(connection, self._query(), explanations.c.id, lambda row: row.body)

    def ids(self, database: Database) -> Iterator[list[str]]:
        return ([row.id for row in rows] for rows in self._batches(database))

    def bodies(self, database: Database) -> Iterator[list[str]]:
        return ([row.body for row in rows] for rows in self._batches(database, BODY))

    def _batches(self, database: Database, *columns: sa.ColumnElement[Any]) -> Iterator[list[sa.Row[Any]]]:
        """Yield the id and `columns` of all that is stored by now, oldest first. No connection is held between."""
        key = explanations.c.id
        with database.read() as connection:
            newest = connection.scalar(sa.select(sa.func.max(key))) or ""
        query = self._query().with_only_columns(key, *columns).where(key <= newest).order_by(key).limit(_BATCH)
        last = ""
        while True:
            with database.read() as connection:
                rows = list(connection.execute(query.where(key > last)))
            if not rows:
                return
            yield rows
            last = rows[-1].id

    def tombstones(self, connection: sa.Connection) -> list[Tombstone]:
        """Return the tombstones of a prediction id's erased explanations. Raises 410 if it has no others."""
        if self.prediction_id is None:
            return []
        covered = sa.and_(erasures.c.kind == "explanation", erasures.c.subject == explanations.c.id)
        erased = sa.select(erasures.c.tombstone_id).join(explanations, covered).where(self._matches())
        stones = connection.execute(sa.select(tombstones).where(tombstones.c.id.in_(erased)).order_by("id")).all()
        if stones and connection.execute(self._stored().limit(1)).first() is None:
            newest = erased.with_only_columns(sa.func.max(erasures.c.subject))
            raise gone(connection, "explanation", connection.execute(newest).scalar_one())
        return [tombstone_document(stone) for stone in stones]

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
    return window.fetch(connection, query, explanations.c.id, _listed, descending=True)


def _listed(row: sa.Row[Any]) -> dict[str, Any]:
    return row._asdict() | {"body": row.body and orjson.loads(row.body)}
