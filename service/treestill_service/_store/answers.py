"""Writes the explanations of several requests with one commit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson
import sqlalchemy as sa

from treestill_service._store.database import Database
from treestill_service._store.tables import explanation_bodies, explanations

_ROWS_PER_STATEMENT = 500
# Both tables in one round trip, which costs a fraction of an insert per row. JSON text never holds a line break.
_POSTGRES_INSERT = """
WITH given AS (
    SELECT * FROM ROWS FROM (
        json_to_recordset(convert_from(%s, 'UTF8')::json)
            AS (id text, model text, version integer, prediction_id text, created_at timestamptz, created_by text),
        unnest(string_to_array(convert_from(%s, 'UTF8'), chr(10)))
    ) AS given (id, model, version, prediction_id, created_at, created_by, body)
), records AS (
    INSERT INTO explanations (id, model, version, prediction_id, created_at, created_by)
    SELECT id, model, version, prediction_id, created_at, created_by FROM given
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
    shared = {name: getattr(answers, name) for name in ("model", "version", "created_at", "created_by")}
    return [
        {"id": explanation_id, "prediction_id": prediction_id, **shared}
        for explanation_id, prediction_id in zip(answers.ids, answers.prediction_ids, strict=True)
    ]


def _insert(connection: sa.Connection, records: list[dict[str, Any]], bodies: list[bytes]) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(_POSTGRES_INSERT, (orjson.dumps(records), b"\n".join(bodies)))
    else:
        connection.execute(explanations.insert(), records)
        texts = [{"id": record["id"], "body": body.decode()} for record, body in zip(records, bodies, strict=True)]
        connection.execute(explanation_bodies.insert(), texts)
