"""The rest of the schema: the journal, approvals, policies and holds. No row of these can be deleted."""

import sqlalchemy as sa

from treestill_service._store.columns import Json, Moment, Name, Serial
from treestill_service._store.tables import _authorship, _required, _version_id, metadata

# One entry per record. Each hash is of a salt and a part of the record, so the body's says nothing once its salt is
# erased. `seq` is given once, after the entry's commit, and is the order to read in. Nothing else in a row can change.
journal = sa.Table(
    "journal",
    metadata,
    _required("id", Serial, primary_key=True),
    sa.Column("seq", sa.BigInteger),
    _required("kind", Name),
    _required("subject", Name),
    sa.Column("model", Name),
    sa.Column("version", sa.Integer),
    sa.Column("summary", Json),
    _required("record_sha256", Name),
    _required("salt", Name),
    sa.Column("body_sha256", Name),
    sa.Column("body_salt", Name),
    _required("entered_later", sa.Boolean),
    *_authorship(),
    sa.Index(None, "subject"),
    *(
        sa.Index(None, column, unique=True, postgresql_where=sa.text(rows), sqlite_where=sa.text(rows))
        for column, rows in {"seq": "seq IS NOT NULL", "id": "seq IS NULL"}.items()
    ),
)

# The Merkle tree's wider nodes.
journal_nodes = sa.Table(
    "journal_nodes", metadata, _required("position", Serial, primary_key=True), _required("sha256", sa.LargeBinary)
)

checkpoints = sa.Table(
    "checkpoints",
    metadata,
    _required("id", Serial, primary_key=True),
    _required("size", sa.BigInteger),
    _required("root", Name),
    _required("created_at", Moment),
    sa.Column("key_id", Name),
    sa.Column("signature", sa.Text),
    sa.Index(None, "size", "id"),
)

# Only the public halves.
signing_keys = sa.Table(
    "signing_keys",
    metadata,
    _required("id", Name, primary_key=True),
    _required("pem", sa.Text),
    _required("created_at", Moment),
)

# `position` counts a version's decisions from 1.
approvals = sa.Table(
    "approvals",
    metadata,
    _required("id", Name, primary_key=True),
    _version_id(),
    _required("position", sa.Integer),
    _required("decision", sa.Text),
    sa.Column("comment", sa.Text),
    sa.Column("expires_at", Moment),
    *_authorship(),
    sa.Index(None, "version_id", "position"),
)

alias_policies = sa.Table(
    "alias_policies",
    metadata,
    _required("id", Serial, primary_key=True),
    _required("model", Name),
    _required("alias", Name),
    _required("require_gate", sa.Boolean),
    _required("require_approval", sa.Boolean),
    sa.Column("gate", Json),
    *_authorship(),
    sa.Index(None, "model", "alias", "id"),
)

retention_policies = sa.Table(
    "retention_policies",
    metadata,
    _required("id", Serial, primary_key=True),
    _required("model", Name),
    sa.Column("explanation_days", sa.Double),
    *_authorship(),
    sa.Index(None, "model", "id"),
)

holds = sa.Table(
    "holds",
    metadata,
    _required("id", Name, primary_key=True),
    sa.Column("model", Name),
    sa.Column("prediction_id", Name),
    _required("reason", sa.Text),
    *_authorship(),
)

# A release has its hold's id.
hold_releases = sa.Table(
    "hold_releases",
    metadata,
    _required("id", Name, sa.ForeignKey("holds.id"), primary_key=True),
    sa.Column("reason", sa.Text),
    *_authorship(),
)
