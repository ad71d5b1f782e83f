"""Stored explanations: a permanent record, and beside it what the client was sent."""

import contextlib
from collections.abc import Callable, Collection, Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from treestill_service._journal.queries.entries import place_of
from treestill_service._journal.queries.tombstones import gone
from treestill_service._platform.database.bodies import BODY, stored_form, unpacked
from treestill_service._platform.database.connections import Database
from treestill_service._platform.database.tables import explanation_bodies, explanation_links, explanations
from treestill_service._platform.problems import Problem

# The range, in place of an equality, keeps both planners on the index of prediction ids.
# The journal says which is last. It is asked about a hundred, so that an id that is used without end stays cheap.
_LAST_BODIES = """
SELECT wanted.value, (SELECT {2} FROM explanation_bodies WHERE id = (
    SELECT own.id FROM (
        SELECT id FROM explanations
        WHERE prediction_id >= wanted.value AND prediction_id <= wanted.value AND model || '' = {0}
        ORDER BY prediction_id DESC, id DESC LIMIT 100
    ) AS own
    ORDER BY (SELECT id FROM journal WHERE subject = own.id AND kind = 'explanation' LIMIT 1) DESC NULLS LAST LIMIT 1
)) FROM {1}
"""
# A row of `explanations`, with its `body`.
ExplanationRecord = sa.Row[Any]
_MOST_READ = 2000

_LAST_BODIES_ON = {
    "sqlite": _LAST_BODIES.format("?", "json_each(?) AS wanted", stored_form("sqlite")),
    "postgresql": _LAST_BODIES.format(
        "%s", "json_array_elements_text(%s::json) AS wanted (value)", stored_form("postgresql")
    ),
}


def select_explanations() -> sa.Select[Any]:
    """Select each record with its `body`, which is null once erased."""
    return sa.select(explanations, BODY).outerjoin(explanation_bodies, explanation_bodies.c.id == explanations.c.id)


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


def bodies_of(connection: sa.Connection, ids: Collection[str]) -> dict[str, str]:
    """Return the bodies that have not been erased, by id."""
    key = explanation_bodies.c.id
    return dict(connection.execute(sa.select(key, BODY).where(key.in_(ids))).all())


def last_bodies(connection: sa.Connection, model: str, prediction_ids: Collection[str]) -> dict[str, str]:
    """Return the newest explanation under each of a model's prediction ids, unless there is none or it is erased."""
    wanted = orjson.dumps(list(prediction_ids)).decode()
    rows = connection.exec_driver_sql(_LAST_BODIES_ON[connection.dialect.name], (model, wanted))
    return {prediction_id: unpacked(body) for prediction_id, body in rows if body is not None}


def known_ids(connection: sa.Connection, model: str, ids: Collection[str]) -> set[str]:
    """Return those that are the model's explanations, erased or not."""
    rows = connection.execute(sa.select(explanations.c.id, explanations.c.model).where(explanations.c.id.in_(ids)))
    return {row.id for row in rows if row.model == model}


def read_explanation(database: Database, explanation_id: str, may_see: Callable[[str], bool]) -> dict[str, Any]:
    with database.read() as connection:
        return dict(orjson.loads(find_explanation(connection, explanation_id, may_see).body))


def replacements(connection: sa.Connection, ids: Collection[str]) -> dict[str, str]:
    """Return the newest that supersedes each. One that has been erased no longer does."""
    if not ids:
        return {}
    later = sa.select(explanation_links.c.id).where(explanation_links.c.supersedes.in_(ids))
    place = place_of("explanation", explanation_links.c.id)
    newest_first = connection.scalars(later.order_by(place.desc()).limit(_MOST_READ)).all()
    bodies = bodies_of(connection, newest_first)
    links = {}
    for newer in filter(bodies.__contains__, reversed(newest_first)):
        with contextlib.suppress(orjson.JSONDecodeError):  # A damaged record must not hide its neighbours.
            links[orjson.loads(bodies[newer]).get("supersedes")] = newer
    return {earlier: links[earlier] for earlier in ids if earlier in links}
