"""Writes the explanations of several requests with one commit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, chain
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from treestill._tree import Label
from treestill_service._journal.queries.entries import digests_of
from treestill_service._journal.queries.records import fields_of
from treestill_service._journal.queries.tombstones import gone
from treestill_service._platform.database.bodies import packed, spelt_label
from treestill_service._platform.database.connections import Database
from treestill_service._platform.database.evidence_tables import journal
from treestill_service._platform.database.tables import (
    explanation_bodies,
    explanation_labels,
    explanation_links,
    explanations,
    version_bodies,
    versions,
)
from treestill_service._platform.problems import Problem

_ROWS_PER_STATEMENT = 500
_ENTRY = {"kind": "explanation", "entered_later": False}
# Every table in one round trip, which costs a fraction of an insert per row. The bodies come end to end.
# It stores nothing if one of the versions has been withdrawn, and a withdrawal waits for it.
_POSTGRES_INSERT = """
WITH sent AS (
    SELECT * FROM json_to_recordset(convert_from(%s, 'UTF8')::json) AS sent (
        id text, model text, version integer, prediction_id text, created_at timestamptz, created_by text,
        label text, record_sha256 text, salt text, body_sha256 text, body_salt text, supersedes text,
        start integer, size integer
    )
), standing AS (
    SELECT model, version FROM versions JOIN version_bodies ON version_id = id
    WHERE (model, version) IN (SELECT model, version FROM sent) FOR KEY SHARE OF version_bodies
), given AS (
    SELECT * FROM sent WHERE NOT EXISTS (SELECT model, version FROM sent EXCEPT SELECT model, version FROM standing)
), records AS (
    INSERT INTO explanations (id, model, version, prediction_id, created_at, created_by)
    SELECT id, model, version, prediction_id, created_at, created_by FROM given
), labels AS (
    INSERT INTO explanation_labels (id, label) SELECT id, label FROM given WHERE label IS NOT NULL
), links AS (
    INSERT INTO explanation_links (id, supersedes) SELECT id, supersedes FROM given WHERE supersedes IS NOT NULL
), entries AS (
    INSERT INTO journal (
        kind, subject, model, version, record_sha256, salt, body_sha256, body_salt,
        entered_later, created_at, created_by
    )
    SELECT 'explanation', id, model, version, record_sha256, salt, body_sha256, body_salt, false, created_at, created_by
    FROM given
)
INSERT INTO explanation_bodies (id, body, packed) SELECT id, '', substring(%s::bytea FROM start FOR size) FROM given
"""

# Runs first in the transaction that would store a request's explanations. If it returns False, they are not stored.
Precondition = Callable[[sa.Connection], bool]


@dataclass(frozen=True, kw_only=True)
class Answers:
    """One request's explanations, which are stored all together or not at all. `bodies` are JSON."""

    model: str
    version: int
    created_at: datetime
    created_by: str | None
    ids: list[str]
    prediction_ids: Sequence[str | None]
    labels: Sequence[Label | None]
    supersedes: Sequence[str | None]
    bodies: list[bytes]
    disagreements: int
    # Returns an instance as the model reads it, so that two spellings of one row compare equal.
    read_row: Callable[[Any], Any]


class Prepared(NamedTuple):
    """`record` has an explanation's own columns, and those of its label, its link and its journal entry."""

    record: dict[str, Any]
    packed: bytes


def store_answers(database: Database, requests: Sequence[tuple[Answers, Precondition | None]]) -> list[bool | Problem]:
    """Store the answers to several requests. Say of each whether it was stored, or give the 410 of its version."""
    is_one_statement = (
        database.is_postgres
        and all(precondition is None for _, precondition in requests)
        and sum(len(answers.ids) for answers, _ in requests) <= _ROWS_PER_STATEMENT
    )
    prepared = [prepare_answers(answers) for answers, _ in requests]
    if is_one_statement:
        # A lone statement is a transaction in itself, so it can do without BEGIN and COMMIT.
        with database.read() as connection:
            if _insert_on_postgres(connection, list(chain.from_iterable(prepared))):
                return [True] * len(requests)
    with database.write() as connection:
        withdrawn = _withdrawn(connection, {(answers.model, answers.version) for answers, _ in requests})
        outcomes = [
            withdrawn.get((answers.model, answers.version)) or precondition is None or precondition(connection)
            for answers, precondition in requests
        ]
        admitted = (rows for rows, outcome in zip(prepared, outcomes, strict=True) if outcome is True)
        _insert(connection, list(chain.from_iterable(admitted)))
    return outcomes


def prepare_answers(answers: Answers) -> list[Prepared]:
    """Hash and compress them. That is slow enough to be kept out of the transaction."""
    shared = {name: getattr(answers, name) for name in ("model", "version", "created_at", "created_by")}
    shared_fields, prepared = fields_of(shared), []
    rows = zip(answers.ids, answers.prediction_ids, answers.labels, answers.supersedes, answers.bodies, strict=True)
    for explanation_id, prediction_id, label, supersedes, body in rows:
        own = {"id": explanation_id} | ({} if prediction_id is None else {"prediction_id": prediction_id})
        digests = digests_of(shared_fields | own, body)
        record = {
            "prediction_id": None,
            **own,
            **shared,
            "label": spelt_label(label),
            "supersedes": supersedes,
            **digests,
        }
        prepared.append(Prepared(record, packed(body)))
    return prepared


def insert_answers(connection: sa.Connection, prepared: Sequence[Prepared]) -> None:
    """Raises 410 if a version has been withdrawn."""
    for problem in _withdrawn(connection, {(record["model"], record["version"]) for record, _ in prepared}).values():
        raise problem
    _insert(connection, prepared)


def _withdrawn(connection: sa.Connection, wanted: set[tuple[str, int]]) -> dict[tuple[str, int], Problem]:
    """The others cannot be withdrawn until this transaction ends."""
    kept = sa.select(versions.c.id).join(version_bodies).with_for_update(read=True, key_share=True, of=version_bodies)
    return {
        (model, number): gone(connection, "version", f"{model}/{number}")
        for model, number in wanted
        if connection.scalar(kept.where(versions.c.model == model, versions.c.version == number)) is None
    }


def _insert(connection: sa.Connection, prepared: Sequence[Prepared]) -> None:
    insert = _insert_on_postgres if connection.dialect.name == "postgresql" else _insert_on_sqlite
    for start in range(0, len(prepared), _ROWS_PER_STATEMENT):
        insert(connection, prepared[start : start + _ROWS_PER_STATEMENT])


def _insert_on_postgres(connection: sa.Connection, prepared: Sequence[Prepared]) -> bool:
    starts = accumulate((len(body) for _, body in prepared), initial=1)
    given = [record | {"start": at, "size": len(body)} for (record, body), at in zip(prepared, starts, strict=False)]
    values = orjson.dumps(given), b"".join(body for _, body in prepared)
    return connection.exec_driver_sql(_POSTGRES_INSERT, values).rowcount > 0


def _insert_on_sqlite(connection: sa.Connection, prepared: Sequence[Prepared]) -> None:
    """Each statement takes from a record the columns that its table has."""
    records = [record for record, _ in prepared]
    connection.execute(explanations.insert(), records)
    bodies = [{"id": record["id"], "body": "", "packed": body} for record, body in prepared]
    connection.execute(explanation_bodies.insert(), bodies)
    for table, column in ((explanation_labels, "label"), (explanation_links, "supersedes")):
        if having := [record for record in records if record[column] is not None]:
            connection.execute(table.insert(), having)
    entries = [{**record, "id": None, "subject": record["id"], **_ENTRY} for record in records]
    connection.execute(journal.insert(), entries)
