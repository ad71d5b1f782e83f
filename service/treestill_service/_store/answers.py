"""Writes the explanations of several requests with one commit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson
import sqlalchemy as sa

from treestill_service._store.database import Database
from treestill_service._store.evidence_tables import journal
from treestill_service._store.journal.entries import digests_of
from treestill_service._store.journal.records import fields_of
from treestill_service._store.labels import label_of
from treestill_service._store.tables import explanation_bodies, explanation_labels, explanations

_ROWS_PER_STATEMENT = 500
_ENTRY = {"kind": "explanation", "entered_later": False}
# Every table in one round trip, which costs a fraction of an insert per row. JSON text never holds a line break.
_POSTGRES_INSERT = """
WITH given AS (
    SELECT * FROM ROWS FROM (
        json_to_recordset(convert_from(%s, 'UTF8')::json) AS (
            id text, model text, version integer, prediction_id text, created_at timestamptz, created_by text,
            label text, record_sha256 text, salt text, body_sha256 text, body_salt text
        ),
        unnest(string_to_array(convert_from(%s, 'UTF8'), chr(10)))
    ) AS given (
        id, model, version, prediction_id, created_at, created_by,
        label, record_sha256, salt, body_sha256, body_salt, body
    )
), records AS (
    INSERT INTO explanations (id, model, version, prediction_id, created_at, created_by)
    SELECT id, model, version, prediction_id, created_at, created_by FROM given
), labels AS (
    INSERT INTO explanation_labels (id, label) SELECT id, label FROM given WHERE label IS NOT NULL
), entries AS (
    INSERT INTO journal (
        kind, subject, model, version, record_sha256, salt, body_sha256, body_salt,
        entered_later, created_at, created_by
    )
    SELECT 'explanation', id, model, version, record_sha256, salt, body_sha256, body_salt, false, created_at, created_by
    FROM given
)
INSERT INTO explanation_bodies (id, body) SELECT id, body FROM given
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
    bodies: list[bytes]
    disagreements: int
    # Returns an instance as the model reads it, so that two spellings of one row compare equal.
    read_row: Callable[[Any], Any]


def store_answers(database: Database, requests: Sequence[tuple[Answers, Precondition | None]]) -> list[bool]:
    """Store the answers to several requests, and say of each whether it was stored."""
    is_one_statement = (
        database.is_postgres
        and all(precondition is None for _, precondition in requests)
        and sum(len(answers.ids) for answers, _ in requests) <= _ROWS_PER_STATEMENT
    )
    # A lone statement is a transaction in itself, so it can do without BEGIN and COMMIT.
    with database.read() if is_one_statement else database.write() as connection:
        admitted = [precondition is None or precondition(connection) for _, precondition in requests]
        wanted = [answers for (answers, _), is_admitted in zip(requests, admitted, strict=True) if is_admitted]
        records = [record for answers in wanted for record in _records(answers)]
        bodies = [body for answers in wanted for body in answers.bodies]
        for start in range(0, len(records), _ROWS_PER_STATEMENT):
            rows = slice(start, start + _ROWS_PER_STATEMENT)
            _insert(connection, records[rows], bodies[rows])
    return admitted


def _records(answers: Answers) -> list[dict[str, Any]]:
    """Return, for each explanation, its own columns and those of its label and its journal entry."""
    shared = {name: getattr(answers, name) for name in ("model", "version", "created_at", "created_by")}
    shared_fields, records = fields_of(shared), []
    for explanation_id, prediction_id, body in zip(answers.ids, answers.prediction_ids, answers.bodies, strict=True):
        own = {"id": explanation_id} | ({} if prediction_id is None else {"prediction_id": prediction_id})
        digests = digests_of(shared_fields | own, body)
        records.append({"prediction_id": None, **own, **shared, "label": label_of(body), **digests})
    return records


def _insert(connection: sa.Connection, records: list[dict[str, Any]], bodies: list[bytes]) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(_POSTGRES_INSERT, (orjson.dumps(records), b"\n".join(bodies)))
        return
    # Each statement takes from a record the columns that its table has.
    connection.execute(explanations.insert(), records)
    texts = [{"id": record["id"], "body": body.decode()} for record, body in zip(records, bodies, strict=True)]
    connection.execute(explanation_bodies.insert(), texts)
    if labelled := [record for record in records if record["label"] is not None]:
        connection.execute(explanation_labels.insert(), labelled)
    entries = [{**record, "id": None, "subject": record["id"], **_ENTRY} for record in records]
    connection.execute(journal.insert(), entries)
