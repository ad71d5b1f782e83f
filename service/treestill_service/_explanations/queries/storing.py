"""Writes explanations, with their labels, links and journal entries. Several requests share one commit."""

from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate, chain, compress
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from treestill._evidence import SigningKey
from treestill._explain import Heading, Recorder
from treestill._tree import Label
from treestill_service._journal.queries.entries import digests_of
from treestill_service._journal.queries.tombstones import gone
from treestill_service._journal.queries.tree import JournalDamaged, lock_journal, seal
from treestill_service._platform.database.bodies import spelt_label
from treestill_service._platform.database.connections import Database, upsert
from treestill_service._platform.database.evidence_tables import journal
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.database.tables import (
    explanation_bodies,
    explanation_labels,
    explanation_links,
    explanations,
    version_bodies,
    versions,
    wordings,
)

_ROWS_PER_STATEMENT = 1000
# Every table in one round trip, which costs a fraction of an insert per row. The bodies come end to end.
# It stores nothing if the version has been withdrawn or lacks its wording, and a withdrawal waits for it.
# Of requests with an idempotency key, it stores those that claim it.
_POSTGRES_INSERT = """
WITH standing AS (
    SELECT model, version FROM wordings JOIN version_bodies USING (version_id) JOIN versions ON id = version_id
    WHERE key = %(wording)s FOR KEY SHARE OF version_bodies
), claims AS (
    SELECT * FROM json_to_recordset(%(claims)s::json) AS claims (
        owner text, key text, request_sha256 text, result text, first_id text
    )
), claimed AS (
    INSERT INTO idempotency_keys (owner, key, request_sha256, result, first_id, created_at)
    SELECT claims.*, %(at)s FROM claims, standing ORDER BY owner, key ON CONFLICT DO NOTHING RETURNING first_id
), given AS (
    SELECT * FROM standing, json_to_recordset(convert_from(%(rows)s, 'UTF8')::json) AS sent (
        id text, prediction_id text, created_by text, label text, supersedes text, seq bigint,
        record_sha256 text, salt text, body_sha256 text, body_salt text, start integer, size integer
    )
    WHERE left(id, 26) NOT IN (SELECT left(first_id, 26) FROM claims WHERE first_id NOT IN (TABLE claimed))
), records AS (
    INSERT INTO explanations (id, model, version, prediction_id, created_at, created_by)
    SELECT id, model, version, prediction_id, %(at)s, created_by FROM given
), labels AS (
    INSERT INTO explanation_labels (id, label) SELECT id, label FROM given WHERE label IS NOT NULL
), links AS (
    INSERT INTO explanation_links (id, supersedes) SELECT id, supersedes FROM given WHERE supersedes IS NOT NULL
), entries AS (
    INSERT INTO journal (
        kind, entered_later, created_at,
        seq, subject, model, version, record_sha256, salt, body_sha256, body_salt, created_by
    )
    SELECT 'explanation', false, %(at)s,
        seq, id, model, version, record_sha256, salt, body_sha256, body_salt, created_by
    FROM given
), bodies AS (
    INSERT INTO explanation_bodies (id, body, packed)
    SELECT id, '', substring(%(bodies)s FROM start FOR size) FROM given
)
SELECT array(TABLE claimed) FROM standing
"""


class Record(NamedTuple):
    """`columns` has an explanation's own, and those of its label, its link and its journal entry."""

    columns: dict[str, Any]
    packed: bytes


class Request(NamedTuple):
    """Its records are stored all together or not at all."""

    records: Sequence[Record]
    key: IdempotencyKey | None = None


def records_of(
    model: str,
    version: int,
    headings: Sequence[Heading],
    labels: Sequence[Label | None],
    texts: Sequence[bytes],
    bodies: Sequence[bytes],
) -> list[Record]:
    """Hash each one. That is slow enough to be kept out of the transaction."""
    records, spelt = [], {label: spelt_label(label) for label in set(labels)}
    for heading, label, text, body in zip(headings, labels, texts, bodies, strict=True):
        columns = {"id": heading.id, "model": model, "version": version, "created_at": heading.created_at}
        if heading.prediction_id is not None:
            columns["prediction_id"] = heading.prediction_id
        if heading.created_by is not None:
            columns["created_by"] = heading.created_by
        columns |= digests_of(columns, text)
        columns["label"], columns["supersedes"] = spelt[label], heading.supersedes
        records.append(Record(columns, body))
    return records


def store_requests(database: Database, recorder: Recorder, requests: Sequence[Request]) -> list[bool]:
    """Say of each whether it was stored, or another request has its key. Raises 410 for a withdrawn version."""
    records = [*chain.from_iterable(request.records for request in requests)]
    if database.is_postgres and len(records) <= _ROWS_PER_STATEMENT:
        claims = [key.columns([one.columns["id"] for one in own]) for own, key in requests if key]
        # A lone statement is a transaction in itself, so it can do without BEGIN and COMMIT.
        with database.read() as connection:
            if (claimed := _insert_on_postgres(connection, recorder, records, claims)) is not None:
                return [key is None or own[0].columns["id"] in claimed for own, key in requests]
    with database.write() as connection:
        _require_standing(connection, recorder, records[0])
        stored = [key is None or key.claim(connection, [one.columns["id"] for one in own]) for own, key in requests]
        _insert(connection, recorder, [one for request in compress(requests, stored) for one in request.records])
    return stored


def insert_sealed(
    connection: sa.Connection, recorder: Recorder, records: Sequence[Record], key: SigningKey | None
) -> None:
    """Store many at once, and seal them here: to number them later would write each entry twice. Raises 410."""
    lock_journal(connection)
    if not records:
        return
    _require_standing(connection, recorder, records[0])
    try:
        seal(connection, key, fresh=[columns for columns, _ in records])
    except JournalDamaged:  # They wait, as any others do.
        for columns, _ in records:
            columns["seq"] = None
    _insert(connection, recorder, records)


def _require_standing(connection: sa.Connection, recorder: Recorder, record: Record) -> None:
    """The version cannot then be withdrawn until this transaction ends."""
    model, number = record.columns["model"], record.columns["version"]
    kept = sa.select(versions.c.id).join(version_bodies).with_for_update(read=True, key_share=True, of=version_bodies)
    if (version_id := connection.scalar(kept.where(versions.c.model == model, versions.c.version == number))) is None:
        raise gone(connection, "version", f"{model}/{number}")
    if connection.scalar(sa.select(wordings.c.version_id).filter_by(key=recorder.key.hex())) is None:
        row = {"key": recorder.key.hex(), "version_id": version_id, "context": recorder.context}
        connection.execute(upsert(connection, wordings).values(row).on_conflict_do_nothing())


def _insert(connection: sa.Connection, recorder: Recorder, records: Sequence[Record]) -> None:
    for start in range(0, len(records), _ROWS_PER_STATEMENT):
        some = records[start : start + _ROWS_PER_STATEMENT]
        if connection.dialect.name == "postgresql":
            _insert_on_postgres(connection, recorder, some, [])
        else:
            _insert_on_sqlite(connection, some)


def _insert_on_postgres(
    connection: sa.Connection, recorder: Recorder, records: Sequence[Record], claims: list[dict[str, Any]]
) -> list[str] | None:
    """Return the first ids of the requests that claimed their keys, or None if it stored nothing."""
    starts = accumulate((len(body) for _, body in records), initial=1)
    values = {
        "wording": recorder.key.hex(),
        "claims": orjson.dumps(
            [claim | {"result": orjson.dumps(claim["result"]).decode()} for claim in claims]
        ).decode(),
        "at": datetime.fromisoformat(records[0].columns["created_at"]),
        "rows": orjson.dumps(
            [own | {"start": at, "size": len(body)} for (own, body), at in zip(records, starts, strict=False)]
        ),
        "bodies": b"".join([body for _, body in records]),
    }
    claimed: list[str] | None = connection.exec_driver_sql(_POSTGRES_INSERT, values).scalar()
    return claimed


def _insert_on_sqlite(connection: sa.Connection, records: Sequence[Record]) -> None:
    """Each statement takes from a row the columns that its table has."""
    absent = dict.fromkeys(("prediction_id", "created_by", "seq"))
    moment = {"created_at": datetime.fromisoformat(records[0].columns["created_at"])}
    rows = [absent | columns | moment for columns, _ in records]
    connection.execute(explanations.insert(), rows)
    connection.execute(
        explanation_bodies.insert(), [{"id": own["id"], "body": "", "packed": body} for own, body in records]
    )
    for table, column in ((explanation_labels, "label"), (explanation_links, "supersedes")):
        if having := [row for row in rows if row[column] is not None]:
            connection.execute(table.insert(), having)
    entry = {"id": None, "kind": "explanation", "entered_later": False}
    connection.execute(journal.insert(), [{**row, **entry, "subject": row["id"]} for row in rows])
