"""What was last found of a version's drift, for lists that cannot wait to measure it."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("drift_cursors", sa.Column("finding", sa.Text))
    op.add_column("drift_cursors", sa.Column("found_at", sa.DateTime(timezone=True)))
