"""Stored explanations: a permanent record, and beside it the text that the client was sent."""

from collections.abc import Callable, Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from treestill_service._base.problems import Problem
from treestill_service._store.database import Database
from treestill_service._store.tables import explanation_bodies, explanations
from treestill_service._store.tombstones import gone

# A row of `explanations`, with its `body`.
ExplanationRecord = sa.Row[Any]


def select_explanations() -> sa.Select[Any]:
    """Select each record with its `body`, which is null once erased."""
    bodies = explanation_bodies
    return sa.select(explanations, bodies.c.body).outerjoin(bodies, bodies.c.id == explanations.c.id)


def find_explanation(connection: sa.Connection, explanation_id: str, may_see: Callable[[str], bool]) -> sa.Row[Any]:
    """Return a record and its body. One of a model that the caller may not see is as good as absent."""
    row = connection.execute(select_explanations().where(explanations.c.id == explanation_id)).first()
    if row is None or not may_see(row.model):
        cure = "To search by your own id, use GET /v1/explanations?prediction_id=."
        raise Problem(404, "explanation_not_found", f"There is no explanation '{explanation_id}'. {cure}")
    if row.body is None:
        raise gone(connection, "explanation", explanation_id)
    return row


def stored_bodies(connection: sa.Connection, ids: Sequence[str]) -> list[bytes]:
    """Return the explanations of one request, whose ids are consecutive. Raises 410 if any has been erased."""
    key = explanations.c.id
    rows = connection.execute(select_explanations().where(key >= ids[0], key <= ids[-1]).order_by(key)).all()
    for row in rows:
        if row.body is None:
            raise gone(connection, "explanation", row.id)
    return [row.body.encode() for row in rows]


def read_explanation(database: Database, explanation_id: str, may_see: Callable[[str], bool]) -> dict[str, Any]:
    with database.read() as connection:
        return dict(orjson.loads(find_explanation(connection, explanation_id, may_see).body))
