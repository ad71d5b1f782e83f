"""Batches, and compressed bodies. The bodies that are stored already stay as they are."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("explanation_bodies", sa.Column("packed", sa.LargeBinary))
    op.add_column("jobs", sa.Column("parent_id", Name))
    op.add_column("jobs", sa.Column("last_fruitful_attempt", sa.Integer))
    _by_position(
        "batch_parts",
        sa.Column("claims", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_index("batch_parts_job_id_claims_position_idx", "batch_parts", ["job_id", "claims", "position"])
    _by_position(
        "batch_results",
        sa.Column("first_id", Name),
        sa.Column("row_numbers", sa.Text, nullable=False),
        sa.Column("rejections", sa.Text, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Postgres would try to compress them again.
        op.execute("ALTER TABLE batch_parts ALTER content SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE explanation_bodies ALTER packed SET STORAGE EXTERNAL")


def _by_position(table: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        table,
        sa.Column("job_id", Name, sa.ForeignKey("jobs.id", name=f"{table}_job_id_fkey"), nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        *columns,
        sa.PrimaryKeyConstraint("job_id", "position", name=f"{table}_pkey"),
    )
