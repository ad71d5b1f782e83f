"""Release 0.3: explanations as facts, numbered evaluations, wider erasures, owners, and company sign-in."""

import hashlib
import json
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Moment = sa.DateTime(timezone=True)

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
    _add_webhook_cursors()
    _know_teams_and_people()
    _watch_drift()


def _store_facts() -> None:
    op.add_column("models", sa.Column("revision", Name))
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "wordings",
        sa.Column("key", Name, nullable=False),
        sa.Column("version_id", serial, sa.ForeignKey("versions.id", name="wordings_version_id_fkey"), nullable=False),
        sa.Column("context", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("key", name="wordings_pkey"),
    )
    op.execute("UPDATE models SET revision = '0'")
    if op.get_bind().dialect.name == "postgresql":
        op.execute("CREATE TRIGGER immutable BEFORE UPDATE ON wordings EXECUTE FUNCTION treestill_refuse_change()")
    else:
        refusal = "BEGIN SELECT RAISE(ABORT, 'The rows of wordings are immutable.'); END"
        op.execute(f"CREATE TRIGGER wordings_refuse_update BEFORE UPDATE ON wordings {refusal}")


def _add_webhook_cursors() -> None:
    op.create_table(
        "webhook_cursors",
        sa.Column("name", Name, nullable=False),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("holder", sa.Text),
        sa.Column("held_until", Moment),
        sa.PrimaryKeyConstraint("name", name="webhook_cursors_pkey"),
    )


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
    salted = op.create_table(
        "idempotency_keys",
        sa.Column("owner", Name, nullable=False),
        sa.Column("key", Name, nullable=False),
        sa.Column("request_sha256", Name),
        sa.Column("result", sa.Text, nullable=False),
        sa.Column("created_at", Moment, nullable=False),
        sa.Column("first_id", Name, nullable=False),
        sa.Column("tombstone_id", Name),
        sa.PrimaryKeyConstraint("owner", "key", name="idempotency_keys_pkey"),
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
    barred = op.create_table(
        "batch_erasures",
        sa.Column("job_id", Name, sa.ForeignKey("jobs.id", name="batch_erasures_job_id_fkey"), nullable=False),
        sa.Column("prediction_id", Name, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "prediction_id", name="batch_erasures_pkey"),
    )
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
    op.add_column("models", sa.Column("owner", sa.Text))
    op.add_column("models", sa.Column("description", sa.Text))
    op.add_column("jobs", sa.Column("person", sa.Text))
    op.add_column("api_keys", sa.Column("expires_at", Moment))
    with op.batch_alter_table("sessions") as sessions:
        sessions.alter_column("key_name", nullable=True)
        sessions.add_column(sa.Column("claims", sa.Text))


def _watch_drift() -> None:
    op.execute("DELETE FROM drift_blocks")
    op.execute("UPDATE drift_cursors SET seq = 0, finding = replace(finding, '_lately', '')")
    op.add_column("drift_blocks", sa.Column("chosen", sa.Boolean))
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    version = sa.ForeignKey("versions.id", name="drift_alarms_version_id_fkey")
    op.create_table(
        "drift_alarms",
        sa.Column("id", Name, nullable=False),
        sa.Column("version_id", serial, version, nullable=False),
        sa.Column("drifted", sa.Boolean, nullable=False),
        sa.Column("created_at", Moment, nullable=False),
        sa.Column("created_by", sa.Text),
        sa.PrimaryKeyConstraint("id", name="drift_alarms_pkey"),
    )
    if op.get_bind().dialect.name == "postgresql":
        events = "UPDATE OR DELETE OR TRUNCATE"
        op.execute(
            f"CREATE TRIGGER immutable BEFORE {events} ON drift_alarms EXECUTE FUNCTION treestill_refuse_change()"
        )
        return
    refusal = "BEGIN SELECT RAISE(ABORT, 'The rows of drift_alarms are immutable.'); END"
    for event in ("update", "delete"):
        op.execute(f"CREATE TRIGGER drift_alarms_refuse_{event} BEFORE {event} ON drift_alarms {refusal}")
