"""The journal's tree and keys, approvals, policies, holds, and look-up by label."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Moment = sa.DateTime(timezone=True)


def upgrade() -> None:
    _create_seals()
    _create_controls()
    op.add_column("alias_moves", sa.Column("waiver", sa.Text))
    op.add_column("alias_moves", sa.Column("gate_passed", sa.Boolean))
    _table("explanation_labels", {"id": Name, "label": Name}, index=["label", "id"], refused=["UPDATE"])


def _create_seals() -> None:
    _table("journal_nodes", {"position": Serial, "sha256": sa.LargeBinary})
    _table("signing_keys", {"id": Name, "pem": sa.Text, "created_at": Moment})
    head = {"id": Serial, "size": sa.BigInteger, "root": Name, "created_at": Moment}
    _table("checkpoints", head, {"key_id": Name, "signature": sa.Text}, index=["size", "id"])


def _create_controls() -> None:
    when, who = {"created_at": Moment}, {"created_by": sa.Text}
    _table(
        "approvals",
        {"id": Name, "version_id": Serial, "position": sa.Integer, "decision": sa.Text, **when},
        {"comment": sa.Text, "expires_at": Moment, **who},
        index=["version_id", "position"],
        refers={"version_id": "versions.id"},
    )
    _table(
        "alias_policies",
        {"id": Serial, "model": Name, "alias": Name, "require_gate": sa.Boolean, "require_approval": sa.Boolean} | when,
        {"gate": sa.Text, **who},
        index=["model", "alias", "id"],
    )
    days = {"explanation_days": sa.Double, **who}
    _table("retention_policies", {"id": Serial, "model": Name, **when}, days, index=["model", "id"])
    _table("holds", {"id": Name, "reason": sa.Text, **when}, {"model": Name, "prediction_id": Name, **who})
    _table("hold_releases", {"id": Name, **when}, {"reason": sa.Text, **who}, refers={"id": "holds.id"})


def _table(
    table: str,
    required: dict[str, Any],
    optional: dict[str, Any] | None = None,
    *,
    index: list[str] | None = None,
    refers: dict[str, str] | None = None,
    refused: list[str] | None = None,
) -> None:
    """The first column is the key. Unless `refused` says otherwise, the rows are permanent."""
    op.create_table(
        table,
        *(sa.Column(name, kind, nullable=False) for name, kind in required.items()),
        *(sa.Column(name, kind) for name, kind in (optional or {}).items()),
        sa.PrimaryKeyConstraint(next(iter(required)), name=f"{table}_pkey"),
        *(sa.ForeignKeyConstraint([own], [to], name=f"{table}_{own}_fkey") for own, to in (refers or {}).items()),
    )
    if index:
        op.create_index(f"{table}_{'_'.join(index)}_idx", table, index)
    for event in refused or ["UPDATE", "DELETE"]:
        name = f"{table}_refuse_{event.lower()}"
        if op.get_bind().dialect.name == "postgresql":
            event, action = event.replace("DELETE", "DELETE OR TRUNCATE"), "EXECUTE FUNCTION treestill_refuse_change()"
        else:
            action = f"BEGIN SELECT RAISE(ABORT, 'The rows of {table} are immutable.'); END"
        op.execute(f"CREATE TRIGGER {name} BEFORE {event} ON {table} {action}")
