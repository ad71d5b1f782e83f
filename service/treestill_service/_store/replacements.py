"""Finds the explanations that supersede others. Only the later one's body says so, and bodies have no index."""

import contextlib
from collections.abc import Collection

import orjson
import sqlalchemy as sa

from treestill_service._store.explanations import bodies_of
from treestill_service._store.tables import explanations

_MOST_READ = 2000


def replacements(connection: sa.Connection, ids: Collection[str]) -> dict[str, str]:
    """Return the newest that supersedes each, from among `ids` and the later records under their prediction ids."""
    if not ids:
        return {}
    own, later = explanations.alias().c, explanations.alias().c
    same_decision = sa.and_(later.prediction_id == own.prediction_id, later.id > own.id)
    query = sa.select(later.id).where(own.id.in_(ids), same_decision).distinct().order_by(later.id).limit(_MOST_READ)
    bodies = bodies_of(connection, {*ids, *connection.scalars(query)})
    links = {}
    for newer in sorted(bodies):
        with contextlib.suppress(orjson.JSONDecodeError):  # A damaged record must not hide its neighbours.
            links[orjson.loads(bodies[newer]).get("supersedes")] = newer
    return {earlier: links[earlier] for earlier in ids if earlier in links}
