"""The first schema: files, jobs, versions, aliases, explanations, tombstones and keys."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Moment = sa.DateTime(timezone=True)

# Rows that can be neither changed nor deleted, and rows that can only be deleted.
PERMANENT = ("versions", "version_tags", "alias_moves", "gate_runs", "explanations", "tombstones", "erasures")
ERASABLE = ("version_bodies", "explanation_bodies", "evaluations", "file_chunks")


class Nullable(NamedTuple):
    kind: Any


_AUTHORSHIP: dict[str, Any] = {"created_at": Moment, "created_by": Nullable(sa.Text)}
_OF_MODEL = {"model": "models.name"}
_OF_JOB = {"job_id": "jobs.id"}
_OF_VERSION = {"version_id": "versions.id"}


def upgrade() -> None:
    _create_work_tables()
    _create_version_tables()
    _create_governance_tables()
    _create_explanation_tables()
    _create_access_tables()
    if op.get_bind().dialect.name == "postgresql":
        _protect_on_postgres()
        op.execute(sa.DDL(Path(__file__).with_name("procrastinate_3_10.sql").read_text("utf-8").replace("%", "%%")))
    else:
        _protect_on_sqlite()


def _create_work_tables() -> None:
    _table("files", ["id"], id=Name, sha256=Nullable(Name), size=sa.BigInteger, touched_at=Moment, unique=[["sha256"]])
    _table(
        "file_chunks",
        ["file_id", "position"],
        file_id=Name,
        position=sa.Integer,
        content=sa.LargeBinary,
        references={"file_id": "files.id"},
    )
    _table(
        "jobs",
        ["id"],
        id=Name,
        model=Name,
        status=sa.Text,
        progress=sa.Double,
        stage=Nullable(sa.Text),
        request=sa.Text,
        model_sha256=Name,
        data_sha256=Name,
        evaluation_sha256=Nullable(Name),
        attempts=sa.Integer,
        lease=Nullable(sa.Text),
        beats=sa.BigInteger,
        version=Nullable(sa.Integer),
        outcome=Nullable(sa.Text),
        error=Nullable(sa.Text),
        request_id=Nullable(sa.Text),
        **_AUTHORSHIP,
        started_at=Nullable(Moment),
        finished_at=Nullable(Moment),
        cancelled_by=Nullable(sa.Text),
        indexes=[["status", "id"], ["model", "id"]],
    )


def _create_version_tables() -> None:
    _table("models", ["name"], name=Name, last_version=sa.Integer, **_AUTHORSHIP)
    _table(
        "versions",
        ["id"],
        id=Serial,
        model=Name,
        version=sa.Integer,
        sha256=Name,
        model_sha256=Name,
        data_sha256=Name,
        evaluation_sha256=Nullable(Name),
        fingerprint=Name,
        summary=sa.Text,
        job_id=Name,
        **_AUTHORSHIP,
        references=_OF_MODEL | _OF_JOB,
        unique=[["model", "version"], ["job_id"]],
        indexes=[["model", "fingerprint"]],
    )
    texts: dict[str, Any] = dict.fromkeys(
        ("tree", "fidelity", "signature", "config", "submitted_config", "provenance", "warnings"), sa.Text
    )
    _table("version_bodies", ["version_id"], version_id=Serial, **texts, references=_OF_VERSION)
    _table(
        "version_files",
        ["version_id", "role"],
        version_id=Serial,
        role=sa.Text,
        sha256=Name,
        references=_OF_VERSION,
        indexes=[["sha256"]],
    )
    _table(
        "version_tags",
        ["id"],
        id=Serial,
        version_id=Serial,
        name=Name,
        value=sa.Text,
        **_AUTHORSHIP,
        references=_OF_VERSION,
        indexes=[["version_id"]],
    )


def _create_governance_tables() -> None:
    _table(
        "alias_moves",
        ["id"],
        id=Serial,
        model=Name,
        alias=Name,
        version=Nullable(sa.Integer),
        previous_version=Nullable(sa.Integer),
        reason=Nullable(sa.Text),
        job_id=Nullable(Name),
        **_AUTHORSHIP,
        references=_OF_MODEL | _OF_JOB,
        indexes=[["model", "alias", "id"]],
    )
    _table(
        "aliases",
        ["model", "alias"],
        model=Name,
        alias=Name,
        version=sa.Integer,
        move_id=Serial,
        references=_OF_MODEL | {"move_id": "alias_moves.id"},
    )
    _table(
        "gate_runs",
        ["id"],
        id=Name,
        version_id=Serial,
        baseline_version=Nullable(sa.Integer),
        gate=sa.Text,
        passed=sa.Boolean,
        result=sa.Text,
        job_id=Nullable(Name),
        **_AUTHORSHIP,
        references=_OF_VERSION | _OF_JOB,
        indexes=[["version_id", "id"]],
    )
    _table(
        "evaluations",
        ["id"],
        id=Name,
        version_id=Serial,
        data_sha256=Name,
        result=sa.Text,
        **_AUTHORSHIP,
        references=_OF_VERSION,
        indexes=[["version_id", "id"]],
    )
    _table(
        "tombstones",
        ["id"],
        id=Name,
        kind=sa.Text,
        model=Nullable(Name),
        criteria=sa.Text,
        reason=sa.Text,
        **_AUTHORSHIP,
    )
    _table(
        "erasures",
        ["kind", "subject"],
        kind=Name,
        subject=Name,
        tombstone_id=Name,
        references={"tombstone_id": "tombstones.id"},
        indexes=[["tombstone_id"]],
    )


def _create_explanation_tables() -> None:
    _table(
        "explanations",
        ["id"],
        id=Name,
        model=Name,
        version=sa.Integer,
        prediction_id=Nullable(Name),
        **_AUTHORSHIP,
        indexes=[["prediction_id", "id"], ["model", "id"], ["model", "version", "id"]],
    )
    _table("explanation_bodies", ["id"], id=Name, body=sa.Text)
    _table(
        "idempotency_keys",
        ["owner", "key"],
        owner=Name,
        key=Name,
        request_sha256=Name,
        result=sa.Text,
        created_at=Moment,
    )


def _create_access_tables() -> None:
    _table(
        "api_keys",
        ["name"],
        name=Name,
        sha256=Name,
        scopes=sa.Text,
        models=Nullable(sa.Text),
        created_at=Moment,
        revoked_at=Nullable(Moment),
        unique=[["sha256"]],
    )
    _table(
        "sessions",
        ["sha256"],
        sha256=Name,
        key_name=Name,
        created_at=Moment,
        expires_at=Moment,
        references={"key_name": "api_keys.name"},
    )


def _protect_on_postgres() -> None:
    op.execute(
        "CREATE FUNCTION treestill_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "RAISE EXCEPTION USING ERRCODE = 'integrity_constraint_violation', "
        "MESSAGE = 'The rows of ' || TG_TABLE_NAME || ' are immutable.'; END $$"
    )
    for table in (*PERMANENT, *ERASABLE):
        events = "UPDATE OR DELETE OR TRUNCATE" if table in PERMANENT else "UPDATE"
        op.execute(f"CREATE TRIGGER immutable BEFORE {events} ON {table} EXECUTE FUNCTION treestill_refuse_change()")
    # Compressing these would cost more than the rest of storing them.
    op.execute("ALTER TABLE file_chunks ALTER content SET STORAGE EXTERNAL")
    op.execute("ALTER TABLE explanation_bodies SET (toast_tuple_target = 8160)")


def _protect_on_sqlite() -> None:
    for table in (*PERMANENT, *ERASABLE):
        for event in ("update", "delete") if table in PERMANENT else ("update",):
            op.execute(
                f"CREATE TRIGGER {table}_refuse_{event} BEFORE {event} ON {table} "
                f"BEGIN SELECT RAISE(ABORT, 'The rows of {table} are immutable.'); END"
            )


def _table(
    table: str,
    key: list[str],
    /,
    *,
    references: dict[str, str] | None = None,
    unique: Sequence[list[str]] = (),
    indexes: Sequence[list[str]] = (),
    **columns: Any,
) -> None:
    op.create_table(
        table,
        *(
            sa.Column(name, kind.kind) if isinstance(kind, Nullable) else sa.Column(name, kind, nullable=False)
            for name, kind in columns.items()
        ),
        sa.PrimaryKeyConstraint(*key, name=f"{table}_pkey"),
        *(
            sa.ForeignKeyConstraint([name], [to], name=f"{table}_{name}_fkey")
            for name, to in (references or {}).items()
        ),
        *(sa.UniqueConstraint(*names, name=f"{table}_{'_'.join(names)}_key") for names in unique),
    )
    for names in indexes:
        op.create_index(f"{table}_{'_'.join(names)}_idx", table, names)
