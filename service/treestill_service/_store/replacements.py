"""Finds the explanations that supersede others."""

import contextlib
from collections.abc import Collection

import orjson
import sqlalchemy as sa

from treestill_service._store.explanations import bodies_of
from treestill_service._store.journal.order import place_of
from treestill_service._store.tables import explanation_links

_MOST_READ = 2000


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
