"""Each model's tables of reason codes."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "reason_tables",
        sa.Column("id", Serial, nullable=False),
        sa.Column("model", Name, sa.ForeignKey("models.name", name="reason_tables_model_fkey"), nullable=False),
        sa.Column("sha256", Name, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("created_by", sa.Text),
        sa.PrimaryKeyConstraint("id", name="reason_tables_pkey"),
    )
    op.create_index("reason_tables_model_id_idx", "reason_tables", ["model", "id"])
    if op.get_bind().dialect.name == "postgresql":
        events = "UPDATE OR DELETE OR TRUNCATE"
        op.execute(
            f"CREATE TRIGGER immutable BEFORE {events} ON reason_tables EXECUTE FUNCTION treestill_refuse_change()"
        )
        return
    for event in ("update", "delete"):
        op.execute(
            f"CREATE TRIGGER reason_tables_refuse_{event} BEFORE {event} ON reason_tables "
            "BEGIN SELECT RAISE(ABORT, 'The rows of reason_tables are immutable.'); END"
        )
