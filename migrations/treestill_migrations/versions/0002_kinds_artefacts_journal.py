"""Jobs of several kinds, a version's artefacts, and the journal."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Moment = sa.DateTime(timezone=True)

_FIXED_IN_AN_ENTRY = (
    "id, kind, subject, model, version, summary, record_sha256, salt, body_sha256, "
    "entered_later, created_at, created_by"
)


def upgrade() -> None:
    _generalise_jobs()
    _create_artefacts()
    _create_journal()
    if op.get_bind().dialect.name == "postgresql":
        op.execute("UPDATE procrastinate_jobs SET queue_name = 'long', task_name = 'run_job'")


def _generalise_jobs() -> None:
    op.add_column("jobs", _required("kind", Name, server_default="distillation"))
    op.add_column("jobs", _required("lane", Name, server_default="long"))
    op.create_table(
        "job_files",
        _required("job_id", Name, sa.ForeignKey("jobs.id", name="job_files_job_id_fkey")),
        _required("role", sa.Text),
        _required("sha256", Name),
        sa.PrimaryKeyConstraint("job_id", "role", name="job_files_pkey"),
    )
    op.create_index("job_files_sha256_idx", "job_files", ["sha256"])
    for role in ("model", "data", "evaluation"):
        column = f"{role}_sha256"
        op.execute(f"INSERT INTO job_files SELECT id, '{role}', {column} FROM jobs WHERE {column} IS NOT NULL")
        op.drop_column("jobs", column)


def _create_artefacts() -> None:
    facts = [_required("format", sa.Integer), _required("sha256", Name), _required("personal", sa.Boolean)]
    columns = {
        "artefacts": [*facts, _required("created_at", Moment)],
        "artefact_bodies": [_required("content", sa.LargeBinary)],
    }
    for table, own in columns.items():
        op.create_table(
            table,
            _required("version_id", Serial, sa.ForeignKey("versions.id", name=f"{table}_version_id_fkey")),
            _required("kind", Name),
            *own,
            sa.PrimaryKeyConstraint("version_id", "kind", name=f"{table}_pkey"),
        )
        _refuse(table, "update", "UPDATE")
    _refuse("artefacts", "delete", "DELETE")


def _create_journal() -> None:
    op.create_table(
        "journal",
        _required("id", Serial),
        sa.Column("seq", sa.BigInteger),
        _required("kind", Name),
        _required("subject", Name),
        sa.Column("model", Name),
        sa.Column("version", sa.Integer),
        sa.Column("summary", sa.Text),
        _required("record_sha256", Name),
        _required("salt", Name),
        sa.Column("body_sha256", Name),
        sa.Column("body_salt", Name),
        _required("entered_later", sa.Boolean),
        _required("created_at", Moment),
        sa.Column("created_by", sa.Text),
        sa.PrimaryKeyConstraint("id", name="journal_pkey"),
    )
    op.create_index("journal_subject_idx", "journal", ["subject"])
    for column, rows in {"seq": sa.text("seq IS NOT NULL"), "id": sa.text("seq IS NULL")}.items():
        op.create_index(
            f"journal_{column}_idx", "journal", [column], unique=True, postgresql_where=rows, sqlite_where=rows
        )
    _refuse("journal", "delete", "DELETE")
    _refuse("journal", "update", f"UPDATE OF {_FIXED_IN_AN_ENTRY}")
    _refuse("journal", "renumbering", "UPDATE OF seq", when="OLD.seq IS NOT NULL")
    _refuse("journal", "salting", "UPDATE OF body_salt", when="NEW.body_salt IS NOT NULL")


def _required(name: str, *definition: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *definition, nullable=False, **options)


def _refuse(table: str, name: str, event: str, when: str | None = None) -> None:
    rows = f"FOR EACH ROW WHEN ({when})" if when else ""
    if op.get_bind().dialect.name == "postgresql":
        event, action = event.replace("DELETE", "DELETE OR TRUNCATE"), "EXECUTE FUNCTION treestill_refuse_change()"
    else:
        action = f"BEGIN SELECT RAISE(ABORT, 'The rows of {table} are immutable.'); END"
    op.execute(f"CREATE TRIGGER {table}_refuse_{name} BEFORE {event} ON {table} {rows} {action}")
