"""The counts behind drift. They start empty, and are filled when drift is asked for."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "drift_cursors",
        _version_of("drift_cursors"),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("version_id", name="drift_cursors_pkey"),
    )
    op.create_table(
        "drift_blocks",
        _version_of("drift_blocks"),
        sa.Column("hour", sa.Integer, nullable=False),
        sa.Column("first_seq", sa.BigInteger, nullable=False),
        sa.Column("last_seq", sa.BigInteger, nullable=False),
        sa.Column("first_id", Name, nullable=False),
        sa.Column("last_id", Name, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("left_out", sa.Integer, nullable=False),
        sa.Column("tally", sa.LargeBinary),
        sa.PrimaryKeyConstraint("version_id", "hour", "first_seq", name="drift_blocks_pkey"),
    )


def _version_of(table: str) -> sa.Column[Any]:
    reference = sa.ForeignKey("versions.id", name=f"{table}_version_id_fkey")
    return sa.Column("version_id", Serial, reference, nullable=False, autoincrement=False)
