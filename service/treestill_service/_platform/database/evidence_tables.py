"""The rest of the schema: the journal, approvals, policies and holds. No row of these can be deleted."""

import sqlalchemy as sa

from treestill_service._platform.database.columns import (
    Json,
    Moment,
    Name,
    Serial,
    authorship,
    required,
    version_reference,
)
from treestill_service._platform.database.tables import table

# Spelt out, since a partial index serves only a query that repeats its words.
IS_HISTORY = sa.text("kind IN ('alias_move', 'gate_run', 'approval')")

# One entry per record. Each hash is of a salt and a part of the record, so the body's says nothing once its salt is
# erased. `seq` is given once, after the entry's commit, and is the order to read in. Nothing else in a row can change.
journal = table(
    "journal",
    required("id", Serial, primary_key=True),
    sa.Column("seq", sa.BigInteger),
    required("kind", Name),
    required("subject", Name),
    sa.Column("model", Name),
    sa.Column("version", sa.Integer),
    sa.Column("summary", Json),
    required("record_sha256", Name),
    required("salt", Name),
    sa.Column("body_sha256", Name),
    sa.Column("body_salt", Name),
    required("entered_later", sa.Boolean),
    *authorship(),
    sa.Index(None, "subject"),
    sa.Index(None, "model", postgresql_where=IS_HISTORY, sqlite_where=IS_HISTORY),
    *(
        sa.Index(None, column, unique=True, postgresql_where=sa.text(rows), sqlite_where=sa.text(rows))
        for column, rows in {"seq": "seq IS NOT NULL", "id": "seq IS NULL"}.items()
    ),
)

# The Merkle tree's wider nodes.
journal_nodes = table(
    "journal_nodes", required("position", Serial, primary_key=True), required("sha256", sa.LargeBinary)
)

checkpoints = table(
    "checkpoints",
    required("id", Serial, primary_key=True),
    required("size", sa.BigInteger),
    required("root", Name),
    required("created_at", Moment),
    sa.Column("key_id", Name),
    sa.Column("signature", sa.Text),
    sa.Index(None, "size", "id"),
)

# Only the public halves.
signing_keys = table(
    "signing_keys",
    required("id", Name, primary_key=True),
    required("pem", sa.Text),
    required("created_at", Moment),
)

# `position` counts a version's decisions from 1.
approvals = table(
    "approvals",
    required("id", Name, primary_key=True),
    version_reference(),
    required("position", sa.Integer),
    required("decision", sa.Text),
    sa.Column("comment", sa.Text),
    sa.Column("expires_at", Moment),
    *authorship(),
    sa.Index(None, "version_id", "position"),
)

alias_policies = table(
    "alias_policies",
    required("id", Serial, primary_key=True),
    required("model", Name),
    required("alias", Name),
    required("require_gate", sa.Boolean),
    required("require_approval", sa.Boolean),
    sa.Column("gate", Json),
    *authorship(),
    sa.Index(None, "model", "alias", "id"),
)

retention_policies = table(
    "retention_policies",
    required("id", Serial, primary_key=True),
    required("model", Name),
    sa.Column("explanation_days", sa.Double),
    *authorship(),
    sa.Index(None, "model", "id"),
)

descriptions = table(
    "descriptions",
    required("id", Serial, primary_key=True),
    required("model", Name, index=True),
    sa.Column("owner", sa.Text),
    sa.Column("description", sa.Text),
    *authorship(),
)

holds = table(
    "holds",
    required("id", Name, primary_key=True),
    sa.Column("model", Name),
    sa.Column("prediction_id", Name),
    required("reason", sa.Text),
    *authorship(),
)

# A release has its hold's id.
hold_releases = table(
    "hold_releases",
    required("id", Name, sa.ForeignKey("holds.id"), primary_key=True),
    sa.Column("reason", sa.Text),
    *authorship(),
)
