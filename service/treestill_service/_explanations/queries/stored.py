"""Stored explanations: a permanent record, and beside it what the client was sent."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from treestill_service._journal.queries.entries import place_of
from treestill_service._journal.queries.tombstones import gone
from treestill_service._platform.database.bodies import STORED, members_of, texts_of
from treestill_service._platform.database.connections import Database
from treestill_service._platform.database.tables import explanation_bodies, explanation_links, explanations
from treestill_service._platform.problems import Problem

# The range, in place of an equality, keeps both planners on the index of prediction ids.
# The journal says which is last. It is asked about a hundred, so that an id that is used without end stays cheap.
_LAST_IDS = """
WITH last AS MATERIALIZED (SELECT wanted.value, (
    SELECT own.id FROM (
        SELECT id FROM explanations
        WHERE prediction_id >= wanted.value AND prediction_id <= wanted.value AND model || '' = {1}
        ORDER BY prediction_id DESC, id DESC LIMIT 100
    ) AS own
    ORDER BY (SELECT id FROM journal WHERE subject = own.id AND kind = 'explanation' LIMIT 1) DESC NULLS LAST LIMIT 1
) AS id FROM {0}) SELECT * FROM last WHERE id IS NOT NULL
"""
_MOST_READ = 2000

_LAST_IDS_ON = {
    "sqlite": _LAST_IDS.format("json_each(?) AS wanted", "?"),
    # The planner counts an array's items. It would take JSON for a hundred, and so think one look-up worth compiling.
    "postgresql": _LAST_IDS.format("unnest(%s::text[]) AS wanted (value)", "%s"),
}


class ExplanationRecord(NamedTuple):
    """`body` is the text that was sent, and null once erased."""

    id: str
    model: str
    version: int
    prediction_id: str | None
    created_at: datetime
    created_by: str | None
    body: Any


def select_explanations() -> sa.Select[Any]:
    """Select records for `with_texts`."""
    return sa.select(explanations, STORED).outerjoin(explanation_bodies, explanation_bodies.c.id == explanations.c.id)


def with_texts(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[ExplanationRecord]:
    texts = texts_of(connection, {row.id: row.body for row in rows})
    return [ExplanationRecord._make((*row[:6], texts.get(row.id))) for row in rows]


def find_explanation(
    connection: sa.Connection, explanation_id: str, may_see: Callable[[str], bool]
) -> ExplanationRecord:
    """One of a model that the caller may not see is as good as absent."""
    rows = connection.execute(select_explanations().where(explanations.c.id == explanation_id)).all()
    if not rows or not may_see(rows[0].model):
        cure = "To search by your own id, use GET /v1/explanations?prediction_id=."
        raise Problem(404, "explanation_not_found", f"There is no explanation '{explanation_id}'.", cure=cure)
    return _unerased(connection, rows)[0]


def stored_bodies(connection: sa.Connection, ids: Sequence[str]) -> list[bytes]:
    """Return the explanations of one request, whose ids are consecutive. Raises 410 if any has been erased."""
    key = explanations.c.id
    rows = connection.execute(select_explanations().where(key >= ids[0], key <= ids[-1]).order_by(key)).all()
    return [record.body.encode() for record in _unerased(connection, rows)]


def _unerased(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[ExplanationRecord]:
    records = with_texts(connection, rows)
    for record in records:
        if record.body is None:
            raise gone(connection, "explanation", record.id)
    return records


def decisions_of(connection: sa.Connection, ids: Collection[str]) -> dict[str, dict[str, Any]]:
    """Return, by id, what was asked and answered in those that have not been erased."""
    key = explanation_bodies.c.id
    bodies = dict(connection.execute(sa.select(key, STORED).where(key.in_(ids))).all())
    return members_of(connection, bodies, "decisions")


def last_decisions(connection: sa.Connection, model: str, prediction_ids: Collection[str]) -> dict[str, dict[str, Any]]:
    """Likewise, the newest under each of a model's prediction ids, unless there is none or it is erased."""
    wanted = [*prediction_ids] if connection.dialect.name == "postgresql" else orjson.dumps([*prediction_ids]).decode()
    last: dict[str, str] = dict(
        connection.exec_driver_sql(_LAST_IDS_ON[connection.dialect.name], (model, wanted)).all()
    )
    decisions = decisions_of(connection, [*last.values()]) if last else {}
    return {prediction_id: decisions[own] for prediction_id, own in last.items() if decisions.get(own)}


def require_superseded(connection: sa.Connection, model: str, ids: Sequence[str | None]) -> None:
    wanted = list(filter(None, ids))
    for start in range(0, len(wanted), _MOST_READ):
        some = set(wanted[start : start + _MOST_READ])
        rows = connection.execute(sa.select(explanations.c.id, explanations.c.model).where(explanations.c.id.in_(some)))
        if unknown := some - {row.id for row in rows if row.model == model}:
            cure = "Give an explanation's own id, not its prediction id."
            detail = f"'supersedes' names {min(unknown)!r:.60}, which is no explanation of '{model}'. {cure}"
            raise Problem(422, "invalid_request", detail)


def read_explanation(database: Database, explanation_id: str, may_see: Callable[[str], bool]) -> dict[str, Any]:
    with database.read() as connection:
        return dict(orjson.loads(find_explanation(connection, explanation_id, may_see).body))


def replacements(connection: sa.Connection, ids: Collection[str]) -> dict[str, str]:
    """Return the newest that supersedes each, or afterwards a copy of it under its prediction id, even if erased."""
    if not ids:
        return {}
    own, copy, link = explanations.alias().c, explanations.alias().c, explanation_links.c
    is_copy = copy.prediction_id == own.prediction_id, copy.model + "" == own.model, link.supersedes == copy.id
    is_later = place_of("explanation", link.id) > place_of("explanation", own.id)
    direct = sa.select(link.supersedes.label("own"), link.supersedes, link.id).where(link.supersedes.in_(ids))
    by_copy = sa.select(own.id, link.supersedes, link.id).where(own.id.in_(ids), *is_copy, is_later)
    newest_first = place_of("explanation", link.id).desc()
    found = [
        row for one in (direct, by_copy) for row in connection.execute(one.order_by(newest_first).limit(_MOST_READ))
    ]
    decisions, links = decisions_of(connection, {one for row in found for one in row}), dict[str, str]()
    for earlier, named, newer in found:
        rows = [decisions.get(one, {}).get("instance") for one in (earlier, named)]
        is_named = newer not in decisions or decisions[newer].get("supersedes") == named
        if is_named and (earlier == named or (rows[0] is not None and rows[0] == rows[1])):
            links.setdefault(earlier, newer)
    return links
