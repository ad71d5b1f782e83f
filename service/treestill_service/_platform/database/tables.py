"""The schema. Triggers, made by the migrations, refuse to change a record or to delete a permanent one.

Whatever can hold personal data is a row apart from its record, so that it can be erased and leave a tombstone.
`created_by` names the API key or the person that acted, and null on a server without keys.
"""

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

metadata = sa.MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "ix": "%(table_name)s_%(column_0_N_name)s_idx",
    }
)


def table(name: str, *parts: sa.schema.SchemaItem) -> sa.Table:
    return sa.Table(name, metadata, *parts)


# A file has no hash while it is being written or deleted, and so cannot be found.
files = table(
    "files",
    required("id", Name, primary_key=True),
    sa.Column("sha256", Name, unique=True),
    required("size", sa.BigInteger),
    required("touched_at", Moment),
)

file_chunks = table(
    "file_chunks",
    required("file_id", Name, sa.ForeignKey("files.id"), primary_key=True),
    required("position", sa.Integer, primary_key=True),
    required("content", sa.LargeBinary),
)

# `lease` names the one run that may change a running job, and `beats` rises while that run lives.
# A job with a `parent_id` is another worker's share in that job, and is never shown.
jobs = table(
    "jobs",
    required("id", Name, primary_key=True),
    required("kind", Name, server_default="distillation"),
    required("lane", Name, server_default="long"),
    required("model", Name),
    required("status", sa.Text),
    required("progress", sa.Double),
    sa.Column("stage", sa.Text),
    required("request", Json),
    required("attempts", sa.Integer),
    sa.Column("lease", sa.Text),
    required("beats", sa.BigInteger),
    sa.Column("version", sa.Integer),
    sa.Column("outcome", Json),
    sa.Column("error", Json),
    sa.Column("request_id", sa.Text),
    *authorship(),
    sa.Column("started_at", Moment),
    sa.Column("finished_at", Moment),
    sa.Column("person", sa.Text),
    sa.Column("cancelled_by", sa.Text),
    sa.Column("parent_id", Name),
    sa.Column("last_fruitful_attempt", sa.Integer),
    sa.Index(None, "status", "id"),
    sa.Index(None, "model", "id"),
)

# What was uploaded for a job. These rows keep the files only while the job is unfinished.
# A batch's row goes once its file has been read, since the hash would confirm a guess at an erased cell.
job_files = table(
    "job_files",
    required("job_id", Name, sa.ForeignKey("jobs.id"), primary_key=True),
    required("role", sa.Text, primary_key=True),
    required("sha256", Name, index=True),
)

# The rows of a batch's file that wait to be explained. A part is deleted as its explanations are stored.
batch_parts = table(
    "batch_parts",
    required("job_id", Name, sa.ForeignKey("jobs.id"), primary_key=True),
    required("position", sa.Integer, primary_key=True),
    required("claims", sa.Integer),
    required("content", sa.LargeBinary),
    sa.Index(None, "job_id", "claims", "position"),
)

# The prediction ids that were erased while a batch was unfinished, and that it must not store.
batch_erasures = table(
    "batch_erasures",
    required("job_id", Name, sa.ForeignKey("jobs.id"), primary_key=True),
    required("prediction_id", Name, primary_key=True),
)

# What became of a part. Its explanations' ids run on from `first_id`, one for each of `row_numbers`.
batch_results = table(
    "batch_results",
    required("job_id", Name, sa.ForeignKey("jobs.id"), primary_key=True),
    required("position", sa.Integer, primary_key=True),
    sa.Column("first_id", Name, index=True),
    required("row_numbers", Json),
    required("rejections", Json),
)

# Publishing locks the model's row, which is what numbers versions without gaps.
models = table(
    "models",
    required("name", Name, primary_key=True),
    required("last_version", sa.Integer),
    *authorship(),
    sa.Column("revision", Name),  # Random, and new whenever the lock is taken: what a ref means is cached under it.
)

# `fingerprint` is the hash of all that decides the tree: the files, the config and the release.
versions = table(
    "versions",
    required("id", Serial, primary_key=True),
    required("model", Name, sa.ForeignKey("models.name")),
    required("version", sa.Integer),
    required("sha256", Name),
    required("model_sha256", Name),
    required("data_sha256", Name),
    sa.Column("evaluation_sha256", Name),
    required("fingerprint", Name),
    required("summary", Json),
    required("job_id", Name, sa.ForeignKey("jobs.id"), unique=True),
    *authorship(),
    sa.UniqueConstraint("model", "version"),
    sa.Index(None, "model", "fingerprint"),
)

# A version without a body has been withdrawn. `tree` is RFC 8785 canonical JSON.
version_bodies = table(
    "version_bodies",
    version_reference(primary_key=True, autoincrement=False),
    required("tree", sa.Text),
    required("fidelity", Json),
    required("signature", Json),
    required("config", Json),
    required("submitted_config", Json),
    required("provenance", Json),
    required("warnings", Json),
)

# These rows keep a version's uploads from being collected. `role` is model, data or evaluation.
version_files = table(
    "version_files",
    version_reference(primary_key=True),
    required("role", sa.Text, primary_key=True),
    required("sha256", Name, index=True),
)

# What was derived for a version besides its tree. A `personal` one loses its body when the tables are purged.
artefacts = table(
    "artefacts",
    version_reference(primary_key=True),
    required("kind", Name, primary_key=True),
    required("format", sa.Integer),
    required("sha256", Name),
    required("personal", sa.Boolean),
    required("created_at", Moment),
)

artefact_bodies = table(
    "artefact_bodies",
    version_reference(primary_key=True),
    required("kind", Name, primary_key=True),
    required("content", sa.LargeBinary),
)

# A version's own tags have its `created_at`. Later rows come from jobs that reused it.
version_tags = table(
    "version_tags",
    required("id", Serial, primary_key=True),
    version_reference(index=True),
    required("name", Name),
    required("value", sa.Text),
    *authorship(),
)

aliases = table(
    "aliases",
    required("model", Name, sa.ForeignKey("models.name"), primary_key=True),
    required("alias", Name, primary_key=True),
    required("version", sa.Integer),
    required("move_id", Serial, sa.ForeignKey("alias_moves.id")),
)

# A null `version` removes the alias.
alias_moves = table(
    "alias_moves",
    required("id", Serial, primary_key=True),
    required("model", Name, sa.ForeignKey("models.name")),
    required("alias", Name),
    sa.Column("version", sa.Integer),
    sa.Column("previous_version", sa.Integer),
    sa.Column("reason", sa.Text),
    sa.Column("waiver", sa.Text),
    sa.Column("gate_passed", sa.Boolean),
    sa.Column("job_id", Name, sa.ForeignKey("jobs.id")),
    *authorship(),
    sa.Index(None, "model", "alias", "id"),
)

gate_runs = table(
    "gate_runs",
    required("id", Name, primary_key=True),
    version_reference(),
    sa.Column("baseline_version", sa.Integer),
    required("gate", Json),
    required("passed", sa.Boolean),
    required("result", Json),
    sa.Column("job_id", Name, sa.ForeignKey("jobs.id")),
    *authorship(),
    sa.Index(None, "version_id", "id"),
)

reason_tables = table(
    "reason_tables",
    required("id", Serial, primary_key=True),
    required("model", Name, sa.ForeignKey("models.name")),
    required("sha256", Name),
    required("document", Json),
    *authorship(),
    sa.Index(None, "model", "id"),
)

# A result can name groups, so it is deleted when its version is withdrawn. `position` counts a version's from 1.
evaluations = table(
    "evaluations",
    required("id", Name, primary_key=True),
    version_reference(),
    required("data_sha256", Name),
    required("result", Json),
    *authorship(),
    required("position", sa.Integer, server_default="0"),
    sa.Index(None, "version_id", "id"),
)

# Ids sort by time, so each index also serves a time range.
explanations = table(
    "explanations",
    required("id", Name, primary_key=True),
    required("model", Name),
    required("version", sa.Integer),
    sa.Column("prediction_id", Name),
    *authorship(),
    sa.Index(None, "prediction_id", "id"),
    sa.Index(None, "model", "id"),
    sa.Index(None, "model", "version", "id"),
)

# What was sent to the client: in `packed` if `body` is empty. Read it through `bodies.py`.
explanation_bodies = table(
    "explanation_bodies",
    required("id", Name, primary_key=True),
    required("body", sa.Text),
    sa.Column("packed", sa.LargeBinary),
)

# What the bodies of a version, under one table of reason codes, share. `key` is the start of the hash of `context`.
wordings = table(
    "wordings",
    required("key", Name, primary_key=True),
    required("version_id", Serial, sa.ForeignKey("versions.id")),
    required("context", sa.LargeBinary),
)

explanation_labels = table(
    "explanation_labels",
    required("id", Name, primary_key=True),
    required("label", Name),
    sa.Index(None, "label", "id"),
)

# An index of the bodies' `supersedes`. The body is the record, so a link counts only while its body says the same.
explanation_links = table(
    "explanation_links",
    required("id", Name, primary_key=True),
    required("supersedes", Name, index=True),
)

# `owner` is a key's name, a person, or empty. `key` is the hash of the client's, which salts `request_sha256`.
# `result` says which records the first request made. When any is erased, the tombstone takes the hash's place.
idempotency_keys = table(
    "idempotency_keys",
    required("owner", Name, primary_key=True),
    required("key", Name, primary_key=True),
    sa.Column("request_sha256", Name),
    required("result", Json),
    required("created_at", Moment),
    required("first_id", Name, index=True),
    sa.Column("tombstone_id", Name),
)

# A receiver has had the journal up to `seq`.
webhook_cursors = table("webhook_cursors", required("name", Name, primary_key=True), required("seq", sa.BigInteger))

# Unlogged on Postgres, so that taking one waits for no disk.
leases = table(
    "leases",
    required("name", Name, primary_key=True),
    required("holder", sa.Text),
    required("held_until", Moment),
    required("asked", sa.BigInteger),
)

# One act of erasure: who, when, why, and what was asked for.
tombstones = table(
    "tombstones",
    required("id", Name, primary_key=True),
    required("kind", sa.Text),
    sa.Column("model", Name),
    required("criteria", Json),
    required("reason", sa.Text),
    *authorship(),
)

# What a tombstone covers. `subject` is an explanation's id, for a version or its tables "model/number",
# and for the tables of a failed job its id.
erasures = table(
    "erasures",
    required("kind", Name, primary_key=True),
    required("subject", Name, primary_key=True),
    required("tombstone_id", Name, sa.ForeignKey("tombstones.id"), index=True),
)

# Null `models` means every model. A revoked key keeps its row, so that its name is never used again.
# `selves` are those of the person whose key it is, as in `Principal`.
api_keys = table(
    "api_keys",
    required("name", Name, primary_key=True),
    required("sha256", Name, unique=True),
    required("scopes", Json),
    sa.Column("models", Json),
    required("created_at", Moment),
    sa.Column("revoked_at", Moment),
    sa.Column("expires_at", Moment),
    sa.Column("selves", Json),
)

# A sign-in, by the hash of its secret. It has a key's name, or a person's claims.
sessions = table(
    "sessions",
    required("sha256", Name, primary_key=True),
    sa.Column("key_name", Name, sa.ForeignKey("api_keys.name")),
    sa.Column("claims", Json),
    required("created_at", Moment),
    required("expires_at", Moment),
)
