"""An index of which explanation supersedes which."""

import contextlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

_MARKED = sa.text("SELECT id, body FROM explanation_bodies WHERE id > :last AND body LIKE :mark ORDER BY id LIMIT 500")
_MARK = '%"supersedes":"%'


def upgrade() -> None:
    links = op.create_table(
        "explanation_links",
        sa.Column("id", Name, nullable=False),
        sa.Column("supersedes", Name, nullable=False),
        sa.PrimaryKeyConstraint("id", name="explanation_links_pkey"),
    )
    op.create_index("explanation_links_supersedes_idx", "explanation_links", ["supersedes"])
    connection, last = op.get_bind(), ""
    while rows := connection.execute(_MARKED, {"last": last, "mark": _MARK}).all():
        for last, body in rows:
            with contextlib.suppress(ValueError, AttributeError):  # A damaged record must not stop an upgrade.
                if isinstance(earlier := json.loads(body).get("supersedes"), str):
                    connection.execute(links.insert(), {"id": last, "supersedes": earlier})
