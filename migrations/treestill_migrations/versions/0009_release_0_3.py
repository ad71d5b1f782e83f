"""Release 0.3: evaluations are numbered."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_NUMBER_EVALUATIONS = """
UPDATE evaluations SET position = numbered.place
FROM (SELECT id, row_number() OVER (PARTITION BY version_id ORDER BY {}) AS place FROM evaluations) AS numbered
WHERE numbered.id = evaluations.id
"""


def upgrade() -> None:
    _number_evaluations()
    _index_histories()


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
