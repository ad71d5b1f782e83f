"""The schema. Triggers, made by the migrations, refuse to change a record or to delete a permanent one.

Whatever can hold personal data is a row apart from its record, so that it can be erased and leave a tombstone.
`created_by` is the name of the API key that acted, and null on a server without keys.
"""

from typing import Any

import sqlalchemy as sa

from treestill_service._store.columns import Json, Moment, Name, Serial

metadata = sa.MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "ix": "%(table_name)s_%(column_0_N_name)s_idx",
    }
)


def _required(name: str, *definition: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *definition, nullable=False, **options)


def _authorship() -> list[sa.Column[Any]]:
    return [_required("created_at", Moment), sa.Column("created_by", sa.Text)]


def _version_id(**options: Any) -> sa.Column[Any]:
    return _required("version_id", Serial, sa.ForeignKey("versions.id"), **options)


# A file has no hash while it is being written or deleted, and so cannot be found.
files = sa.Table(
    "files",
    metadata,
    _required("id", Name, primary_key=True),
    sa.Column("sha256", Name, unique=True),
    _required("size", sa.BigInteger),
    _required("touched_at", Moment),
)

file_chunks = sa.Table(
    "file_chunks",
    metadata,
    _required("file_id", Name, sa.ForeignKey("files.id"), primary_key=True),
    _required("position", sa.Integer, primary_key=True),
    _required("content", sa.LargeBinary),
)

# `lease` names the one run that may change a running job, and `beats` rises while that run lives.
jobs = sa.Table(
    "jobs",
    metadata,
    _required("id", Name, primary_key=True),
    _required("kind", Name, server_default="distillation"),
    _required("lane", Name, server_default="long"),
    _required("model", Name),
    _required("status", sa.Text),
    _required("progress", sa.Double),
    sa.Column("stage", sa.Text),
    _required("request", Json),
    _required("attempts", sa.Integer),
    sa.Column("lease", sa.Text),
    _required("beats", sa.BigInteger),
    sa.Column("version", sa.Integer),
    sa.Column("outcome", Json),
    sa.Column("error", Json),
    sa.Column("request_id", sa.Text),
    *_authorship(),
    sa.Column("started_at", Moment),
    sa.Column("finished_at", Moment),
    sa.Column("cancelled_by", sa.Text),
    sa.Index(None, "status", "id"),
    sa.Index(None, "model", "id"),
)

# What was uploaded for a job. These rows keep the files only while the job is unfinished.
job_files = sa.Table(
    "job_files",
    metadata,
    _required("job_id", Name, sa.ForeignKey("jobs.id"), primary_key=True),
    _required("role", sa.Text, primary_key=True),
    _required("sha256", Name, index=True),
)

# Publishing locks the model's row, which is what numbers versions without gaps.
models = sa.Table(
    "models",
    metadata,
    _required("name", Name, primary_key=True),
    _required("last_version", sa.Integer),
    *_authorship(),
)

# `fingerprint` is the hash of all that decides the tree: the files, the config and the release.
versions = sa.Table(
    "versions",
    metadata,
    _required("id", Serial, primary_key=True),
    _required("model", Name, sa.ForeignKey("models.name")),
    _required("version", sa.Integer),
    _required("sha256", Name),
    _required("model_sha256", Name),
    _required("data_sha256", Name),
    sa.Column("evaluation_sha256", Name),
    _required("fingerprint", Name),
    _required("summary", Json),
    _required("job_id", Name, sa.ForeignKey("jobs.id"), unique=True),
    *_authorship(),
    sa.UniqueConstraint("model", "version"),
    sa.Index(None, "model", "fingerprint"),
)

# A version without a body has been withdrawn. `tree` is RFC 8785 canonical JSON.
version_bodies = sa.Table(
    "version_bodies",
    metadata,
    _version_id(primary_key=True, autoincrement=False),
    _required("tree", sa.Text),
    _required("fidelity", Json),
    _required("signature", Json),
    _required("config", Json),
    _required("submitted_config", Json),
    _required("provenance", Json),
    _required("warnings", Json),
)

# These rows keep a version's uploads from being collected. `role` is model, data or evaluation.
version_files = sa.Table(
    "version_files",
    metadata,
    _version_id(primary_key=True),
    _required("role", sa.Text, primary_key=True),
    _required("sha256", Name, index=True),
)

# What was derived for a version besides its tree. A `personal` one loses its body when the tables are purged.
artefacts = sa.Table(
    "artefacts",
    metadata,
    _version_id(primary_key=True),
    _required("kind", Name, primary_key=True),
    _required("format", sa.Integer),
    _required("sha256", Name),
    _required("personal", sa.Boolean),
    _required("created_at", Moment),
)

artefact_bodies = sa.Table(
    "artefact_bodies",
    metadata,
    _version_id(primary_key=True),
    _required("kind", Name, primary_key=True),
    _required("content", sa.LargeBinary),
)

# A version's own tags have its `created_at`. Later rows come from jobs that reused it.
version_tags = sa.Table(
    "version_tags",
    metadata,
    _required("id", Serial, primary_key=True),
    _version_id(index=True),
    _required("name", Name),
    _required("value", sa.Text),
    *_authorship(),
)

aliases = sa.Table(
    "aliases",
    metadata,
    _required("model", Name, sa.ForeignKey("models.name"), primary_key=True),
    _required("alias", Name, primary_key=True),
    _required("version", sa.Integer),
    _required("move_id", Serial, sa.ForeignKey("alias_moves.id")),
)

# A null `version` removes the alias.
alias_moves = sa.Table(
    "alias_moves",
    metadata,
    _required("id", Serial, primary_key=True),
    _required("model", Name, sa.ForeignKey("models.name")),
    _required("alias", Name),
    sa.Column("version", sa.Integer),
    sa.Column("previous_version", sa.Integer),
    sa.Column("reason", sa.Text),
    sa.Column("waiver", sa.Text),
    sa.Column("gate_passed", sa.Boolean),
    sa.Column("job_id", Name, sa.ForeignKey("jobs.id")),
    *_authorship(),
    sa.Index(None, "model", "alias", "id"),
)

gate_runs = sa.Table(
    "gate_runs",
    metadata,
    _required("id", Name, primary_key=True),
    _version_id(),
    sa.Column("baseline_version", sa.Integer),
    _required("gate", Json),
    _required("passed", sa.Boolean),
    _required("result", Json),
    sa.Column("job_id", Name, sa.ForeignKey("jobs.id")),
    *_authorship(),
    sa.Index(None, "version_id", "id"),
)

# A result can name groups, so it is deleted when its version is withdrawn.
evaluations = sa.Table(
    "evaluations",
    metadata,
    _required("id", Name, primary_key=True),
    _version_id(),
    _required("data_sha256", Name),
    _required("result", Json),
    *_authorship(),
    sa.Index(None, "version_id", "id"),
)

# Ids sort by time, so each index also serves a time range.
explanations = sa.Table(
    "explanations",
    metadata,
    _required("id", Name, primary_key=True),
    _required("model", Name),
    _required("version", sa.Integer),
    sa.Column("prediction_id", Name),
    *_authorship(),
    sa.Index(None, "prediction_id", "id"),
    sa.Index(None, "model", "id"),
    sa.Index(None, "model", "version", "id"),
)

# `body` is the JSON text that was sent to the client.
explanation_bodies = sa.Table(
    "explanation_bodies",
    metadata,
    _required("id", Name, primary_key=True),
    _required("body", sa.Text),
)

explanation_labels = sa.Table(
    "explanation_labels",
    metadata,
    _required("id", Name, primary_key=True),
    _required("label", Name),
    sa.Index(None, "label", "id"),
)

# `owner` is the API key's name, or empty. `result` says which records the first request made.
idempotency_keys = sa.Table(
    "idempotency_keys",
    metadata,
    _required("owner", Name, primary_key=True),
    _required("key", Name, primary_key=True),
    _required("request_sha256", Name),
    _required("result", Json),
    _required("created_at", Moment),
)

# One act of erasure: who, when, why, and what was asked for.
tombstones = sa.Table(
    "tombstones",
    metadata,
    _required("id", Name, primary_key=True),
    _required("kind", sa.Text),
    sa.Column("model", Name),
    _required("criteria", Json),
    _required("reason", sa.Text),
    *_authorship(),
)

# What a tombstone covers. `subject` is an explanation's id, for a version or its tables "model/number",
# and for the tables of a failed job its id.
erasures = sa.Table(
    "erasures",
    metadata,
    _required("kind", Name, primary_key=True),
    _required("subject", Name, primary_key=True),
    _required("tombstone_id", Name, sa.ForeignKey("tombstones.id"), index=True),
)

# Null `models` means every model. A revoked key keeps its row, so that its name is never used again.
api_keys = sa.Table(
    "api_keys",
    metadata,
    _required("name", Name, primary_key=True),
    _required("sha256", Name, unique=True),
    _required("scopes", Json),
    sa.Column("models", Json),
    _required("created_at", Moment),
    sa.Column("revoked_at", Moment),
)

# A browser's sign-in, by the hash of its cookie.
sessions = sa.Table(
    "sessions",
    metadata,
    _required("sha256", Name, primary_key=True),
    _required("key_name", Name, sa.ForeignKey("api_keys.name")),
    _required("created_at", Moment),
    _required("expires_at", Moment),
)
