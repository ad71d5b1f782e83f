"""Release 0.3: explanations as facts, numbered evaluations, wider erasures, owners, and company sign-in."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Moment = sa.DateTime(timezone=True)
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

_NUMBER_EVALUATIONS = """
UPDATE evaluations SET position = numbered.place
FROM (SELECT id, row_number() OVER (PARTITION BY version_id ORDER BY {}) AS place FROM evaluations) AS numbered
WHERE numbered.id = evaluations.id
"""
# Explanations that were made together share all of their ids but the last six digits.
_TOMBSTONE = """
SELECT min(tombstone_id) FROM {1} WHERE kind = 'explanation' AND subject BETWEEN {0} AND substr({0}, 1, 26) || 'ffffff'
"""
_OF_A_REQUEST = _TOMBSTONE.format("first_id", "erasures")
_OF_A_BATCH = _TOMBSTONE.format("part.first_id", "batch_results AS part, erasures")
_FORGET_ERASED_REQUESTS = f"""
UPDATE idempotency_keys SET request_sha256 = NULL, tombstone_id = erased.stone FROM (
    SELECT first_id, coalesce(({_OF_A_REQUEST}), ({_OF_A_BATCH} AND part.job_id = sent.first_id)) AS stone
    FROM idempotency_keys AS sent
) AS erased WHERE erased.first_id = idempotency_keys.first_id AND erased.stone IS NOT NULL
"""
_ERASED_MEANWHILE = """
SELECT jobs.id, jobs.version, tombstones.criteria FROM jobs JOIN tombstones ON tombstones.created_at >= jobs.created_at
WHERE jobs.kind = 'batch' AND jobs.status IN ('queued', 'running')
AND tombstones.kind = 'explanation' AND coalesce(tombstones.model, jobs.model) = jobs.model
"""
_OF_ENDED_BATCHES = "job_id IN (SELECT id FROM jobs WHERE kind = 'batch' AND status NOT IN ('queued', 'running'))"


def upgrade() -> None:
    _number_evaluations()
    _index_histories()
    _salt_request_hashes()
    _bar_erased_ids()
    _release_ended_batches()
    _store_facts()
    _share_work_between_servers()
    _know_teams_and_people()
    _watch_drift()


def _create(table: str, key: str, *columns: sa.Column[Any], **options: Any) -> sa.Table:
    return op.create_table(table, *columns, sa.PrimaryKeyConstraint(*key.split(), name=f"{table}_pkey"), **options)


def _required(name: str, *definition: Any) -> sa.Column[Any]:
    return sa.Column(name, *definition, nullable=False)


def _version_of(table: str) -> sa.Column[Any]:
    return _required("version_id", Serial, sa.ForeignKey("versions.id", name=f"{table}_version_id_fkey"))


def _create_records(table: str, *columns: sa.Column[Any]) -> None:
    _create(table, "id", *columns, _required("created_at", Moment), sa.Column("created_by", sa.Text))
    _refuse(table, "update", "delete")


def _refuse(table: str, *events: str) -> None:
    if op.get_bind().dialect.name == "postgresql":
        listed = " OR ".join(events).replace("delete", "delete OR truncate")
        op.execute(f"CREATE TRIGGER immutable BEFORE {listed} ON {table} EXECUTE FUNCTION treestill_refuse_change()")
        return
    refusal = f"BEGIN SELECT RAISE(ABORT, 'The rows of {table} are immutable.'); END"
    for event in events:
        op.execute(f"CREATE TRIGGER {table}_refuse_{event} BEFORE {event} ON {table} {refusal}")


def _store_facts() -> None:
    op.add_column("models", sa.Column("revision", Name))
    op.execute("UPDATE models SET revision = '0'")
    _create("wordings", "key", _required("key", Name), _version_of("wordings"), _required("context", sa.LargeBinary))
    _refuse("wordings", "update")


def _share_work_between_servers() -> None:
    _create("webhook_cursors", "name", _required("name", Name), _required("seq", sa.BigInteger))
    held = _required("holder", sa.Text), _required("held_until", Moment), _required("asked", sa.BigInteger)
    unlogged = ["UNLOGGED"] if op.get_bind().dialect.name == "postgresql" else []
    _create("leases", "name", _required("name", Name), *held, prefixes=unlogged)


def _number_evaluations() -> None:
    """Their ids follow a clock. The order in which they were stored is still in each database's own columns."""
    op.add_column("evaluations", sa.Column("position", sa.Integer, nullable=False, server_default="0"))
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE evaluations DISABLE TRIGGER immutable")
        op.execute(_NUMBER_EVALUATIONS.format("age(xmin) DESC, ctid"))
        op.execute("ALTER TABLE evaluations ENABLE TRIGGER immutable")
    else:
        trigger = op.get_bind().scalar(
            sa.text("SELECT sql FROM sqlite_master WHERE name = 'evaluations_refuse_update'")
        )
        op.execute("DROP TRIGGER evaluations_refuse_update")
        op.execute(_NUMBER_EVALUATIONS.format("rowid"))
        op.execute(trigger)


def _index_histories() -> None:
    wanted = sa.text("kind IN ('alias_move', 'gate_run', 'approval')")
    op.create_index("journal_model_idx", "journal", ["model"], postgresql_where=wanted, sqlite_where=wanted)


def _salt_request_hashes() -> None:
    """The table is made anew, since Postgres would keep the old rows on disk."""
    connection = op.get_bind()
    op.rename_table("idempotency_keys", "unsalted_keys")
    if connection.dialect.name == "postgresql":
        op.execute("ALTER INDEX idempotency_keys_pkey RENAME TO unsalted_keys_pkey")
    salted = _create(
        "idempotency_keys",
        "owner key",
        _required("owner", Name),
        _required("key", Name),
        sa.Column("request_sha256", Name),
        _required("result", sa.Text),
        _required("created_at", Moment),
        _required("first_id", Name),
        sa.Column("tombstone_id", Name),
    )
    old = sa.table("unsalted_keys", *(sa.column(column.name, column.type) for column in list(salted.c)[:5]))
    query, last = sa.select(old).order_by(old.c.owner, old.c.key).limit(2000), ("", "")
    while rows := connection.execute(query.where(sa.tuple_(old.c.owner, old.c.key) > last)).all():
        connection.execute(salted.insert(), [_salted(**row._asdict()) for row in rows])
        last = rows[-1].owner, rows[-1].key
    op.drop_table("unsalted_keys")
    op.create_index("idempotency_keys_first_id_idx", "idempotency_keys", ["first_id"])
    op.create_index("batch_results_first_id_idx", "batch_results", ["first_id"])
    op.execute(_FORGET_ERASED_REQUESTS)


def _salted(key: str, request_sha256: str, result: str, **rest: object) -> dict[str, object]:
    return rest | {
        "key": hashlib.sha256(key.encode()).hexdigest(),
        "request_sha256": hashlib.sha256(f"{key}{request_sha256}".encode()).hexdigest(),
        "result": result,
        "first_id": next(iter(json.loads(result)["ids"]), ""),
    }


def _bar_erased_ids() -> None:
    job = _required("job_id", Name, sa.ForeignKey("jobs.id", name="batch_erasures_job_id_fkey"))
    barred = _create("batch_erasures", "job_id prediction_id", job, _required("prediction_id", Name))
    pairs = set()
    for job_id, version, text in op.get_bind().execute(sa.text(_ERASED_MEANWHILE)):
        criteria = json.loads(text)
        if criteria.keys() - {"version"} == {"prediction_id"} and criteria.get("version", version) == version:
            pairs.add((job_id, criteria["prediction_id"]))
    op.bulk_insert(barred, [{"job_id": job_id, "prediction_id": erased} for job_id, erased in pairs])


def _release_ended_batches() -> None:
    uploads = f"SELECT sha256 FROM job_files WHERE {_OF_ENDED_BATCHES}"
    long_ago = sa.bindparam("long_ago", datetime(1970, 1, 1, tzinfo=UTC), Moment)
    op.execute(sa.text(f"UPDATE files SET touched_at = :long_ago WHERE sha256 IN ({uploads})").bindparams(long_ago))
    op.execute(f"DELETE FROM job_files WHERE {_OF_ENDED_BATCHES}")


def _know_teams_and_people() -> None:
    texts = sa.Column("owner", sa.Text), sa.Column("description", sa.Text)
    _create_records("descriptions", _required("id", Serial), _required("model", Name), *texts)
    op.create_index("descriptions_model_idx", "descriptions", ["model"])
    op.add_column("jobs", sa.Column("person", sa.Text))
    op.add_column("api_keys", sa.Column("expires_at", Moment))
    op.add_column("api_keys", sa.Column("selves", sa.Text))
    with op.batch_alter_table("sessions") as sessions:
        sessions.alter_column("key_name", nullable=True)
        sessions.add_column(sa.Column("claims", sa.Text))


def _watch_drift() -> None:
    op.execute("DELETE FROM drift_blocks")
    op.execute("UPDATE drift_cursors SET seq = 0, finding = replace(finding, '_lately', '')")
    _create_records(
        "drift_alarms", _required("id", Name), _version_of("drift_alarms"), _required("drifted", sa.Boolean)
    )
