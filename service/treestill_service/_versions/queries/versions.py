"""Publishing a version, and finding one by its ref."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import orjson
import sqlalchemy as sa

from treestill_service._journal.queries.entries import enter, place_of
from treestill_service._journal.queries.tombstones import gone
from treestill_service._platform.database.connections import Database, upsert
from treestill_service._platform.database.evidence_tables import alias_policies, approvals
from treestill_service._platform.database.tables import (
    alias_moves,
    aliases,
    erasures,
    gate_runs,
    models,
    tombstones,
    version_bodies,
    version_files,
    version_tags,
    versions,
)
from treestill_service._platform.ids import now, timestamp
from treestill_service._platform.jobs.queries import ROLES, Role, Run
from treestill_service._platform.names import DEFAULT_REF
from treestill_service._platform.problems import Problem
from treestill_service._versions.shapes import VersionDocument
from treestill_service._versions.standing import live_alias

LATEST = "latest"
_MODEL = sa.bindparam("model", type_=sa.Text)
_REVISION = sa.select(models.c.revision).where(models.c.name == _MODEL)
_FOUND = sa.select(versions.c.id, versions.c.version, version_bodies.c.version_id).outerjoin(version_bodies)

_REF: sa.BindParameter[Any] = sa.bindparam("ref")
_ALIASED = sa.select(aliases.c.version).where(aliases.c.model == _MODEL, aliases.c.alias == _REF).scalar_subquery()
_BY_NUMBER = _FOUND.where(versions.c.model == _MODEL, versions.c.version == _REF)
_BY_ALIAS = _FOUND.where(versions.c.model == _MODEL, versions.c.version == _ALIASED)
_NEWEST = _FOUND.where(versions.c.model == _MODEL).order_by(versions.c.version.desc()).limit(1)
_LATEST = _NEWEST.where(version_bodies.c.version_id.is_not(None))


@dataclass(frozen=True, kw_only=True)
class VersionBody:
    """What a distillation made. `tree` is canonical JSON, and `config` has every default written out."""

    tree: str
    fidelity: dict[str, Any]
    signature: dict[str, Any]
    config: dict[str, Any]
    submitted_config: dict[str, Any]
    provenance: dict[str, Any]
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Version(VersionBody):
    """A published version. `id` is the row's key, and `version` its number within the model."""

    id: int
    model: str
    version: int
    sha256: str
    model_sha256: str  # Empty if it was distilled from scores.
    data_sha256: str
    evaluation_sha256: str | None
    fingerprint: str
    summary: dict[str, Any]
    job_id: str
    created_at: datetime
    created_by: str | None
    tags: dict[str, str]

    @property
    def files(self) -> dict[Role, str]:
        """The hashes of what it was made from, whether or not that is still stored."""
        return {role: sha256 for role in ROLES if (sha256 := getattr(self, f"{role}_sha256"))}

    @property
    def subject(self) -> str:
        return f"{self.model}/{self.version}"


def lock_model(connection: sa.Connection, model: str) -> None:
    """Make publishing, gate runs, alias moves and withdrawal take turns, until the transaction ends."""
    connection.execute(models.update().where(models.c.name == model).values(revision=secrets.token_hex(8)))


def revision_of(connection: sa.Connection, model: str) -> str | None:
    """Return a token that changes whenever the model's lock is taken."""
    return connection.scalar(_REVISION, {"model": model})


def create_model(connection: sa.Connection, run: Run) -> None:
    """Give a model its row, unless it has one. Publish its first version in the same transaction."""
    row = upsert(connection, models).values(name=run.model, last_version=0, created_at=now(), created_by=run.created_by)
    connection.execute(row.on_conflict_do_nothing())


def insert_version(
    connection: sa.Connection,
    run: Run,
    body: VersionBody,
    *,
    sha256: str,
    fingerprint: str,
    summary: dict[str, Any],
    tags: dict[str, str],
) -> Version:
    """Give the model its next version."""
    last = connection.scalar(sa.select(sa.func.max(versions.c.created_at)).where(versions.c.model == run.model))
    moment = max(now(), last) if last else now()  # `as_of` needs their times in order, whatever the clocks say.
    counted = models.update().where(models.c.name == run.model).values(last_version=models.c.last_version + 1)
    number = connection.execute(counted.returning(models.c.last_version)).scalar_one()
    record = versions.insert().values(
        model=run.model,
        version=number,
        sha256=sha256,
        fingerprint=fingerprint,
        summary=summary,
        job_id=run.job_id,
        created_at=moment,
        created_by=run.created_by,
        **{f"{role}_sha256": file for role, file in ({"model": ""} | run.files).items()},
    )
    version_id = connection.execute(record.returning(versions.c.id)).scalar_one()
    parts = {part.name: getattr(body, part.name) for part in fields(VersionBody)}
    connection.execute(version_bodies.insert().values(version_id=version_id, **parts))
    links = [{"version_id": version_id, "role": role, "sha256": file} for role, file in run.files.items()]
    connection.execute(version_files.insert(), links)
    enter(connection, "version", f"{run.model}/{number}")
    append_tags(connection, version_id, tags, moment, run.created_by)
    return load_version(connection, version_id)


def append_tags(
    connection: sa.Connection, version_id: int, tags: dict[str, str], moment: datetime, created_by: str | None
) -> None:
    shared = {"version_id": version_id, "created_at": moment, "created_by": created_by}
    if tags:
        rows = [{"name": name, "value": tags[name], **shared} for name in tags]
        enter(connection, "tag", *sorted(connection.scalars(version_tags.insert().returning(version_tags.c.id), rows)))


def published_tags(connection: sa.Connection, version_id: int) -> dict[str, str]:
    """Return the tags that a version was made with. Those of later jobs are its history, and do not change it."""
    original = sa.and_(versions.c.id == version_id, versions.c.created_at == version_tags.c.created_at)
    query = sa.select(version_tags.c.name, version_tags.c.value).join(versions).where(original)
    return dict(connection.execute(query.order_by(version_tags.c.id)).all())


def find_twin(connection: sa.Connection, model: str, fingerprint: str) -> Version | None:
    """Return the version that was made from the same inputs, unless any part of it has been erased."""
    alike = sa.select(versions.c.id).join(version_bodies).filter(versions.c.model == model)
    for version_id in connection.scalars(alike.where(versions.c.fingerprint == fingerprint)).all():
        version = load_version(connection, version_id)
        if _stored_roles(connection, version) == version.files.keys():
            return version
    return None


def require_files(connection: sa.Connection, version: Version, roles: Iterable[Role]) -> None:
    """Raise 410 if one of these files of the version has been purged."""
    if not _stored_roles(connection, version).issuperset(roles):
        raise gone(connection, "table", version.subject)


def resolve(connection: sa.Connection, model: str, ref: str) -> int:
    """Return the id of the version that a number, `latest` or an alias names now. Raises 404 or 410."""
    if ref == DEFAULT_REF:
        ref = require_default_ref(connection, model)
    if ref == LATEST:
        named = {"model": model}
        found = connection.execute(_LATEST, named).first() or connection.execute(_NEWEST, named).first()
    elif ref.isdigit():
        found = connection.execute(_BY_NUMBER, {"model": model, "ref": int(ref)}).first()
    else:
        found = connection.execute(_BY_ALIAS, {"model": model, "ref": ref}).first()
    if found is None:
        require_model(connection, model)
        if ref.isdigit():
            cure = f"GET /v1/models/{model}/trees lists its versions."
            raise Problem(404, "version_not_found", f"Model '{model}' has no version {ref}.", cure=cure)
        cure = f"PUT /v1/models/{model}/aliases/{ref} sets it."
        raise Problem(
            404,
            "alias_not_found",
            f"Model '{model}' has no alias '{ref}'. Use a version number or 'latest'.",
            cure=cure,
        )
    if found.version_id is None:
        raise gone(connection, "version", f"{model}/{found.version}")
    return int(found.id)


def require_default_ref(connection: sa.Connection, model: str, as_of: datetime | None = None) -> str:
    """Raises 404 if no version will do, or 410 if all have been withdrawn."""
    if ref := default_ref(connection, model, as_of):
        return ref
    resolve(connection, model, LATEST)
    state = "has" if as_of is None else f"had at {timestamp(as_of)}"
    cause = f"Model '{model}' {state} no live version, and none that has neither failed its gate nor been rejected."
    raise Problem(404, "no_default_version", f"{cause} Name a version, or '{LATEST}'.")


def load_version(connection: sa.Connection, version_id: int) -> Version:
    body = [column for column in version_bodies.c if column is not version_bodies.c.version_id]
    row = connection.execute(
        sa.select(versions, *body).outerjoin(version_bodies).where(versions.c.id == version_id)
    ).one()
    if row.tree is None:
        raise gone(connection, "version", f"{row.model}/{row.version}")
    return Version(**row._asdict(), tags=published_tags(connection, version_id))


def find_version(connection: sa.Connection, model: str, ref: str) -> Version:
    return load_version(connection, resolve(connection, model, ref))


def withdrawn_among(database: Database, version_ids: set[int]) -> set[int]:
    key = version_bodies.c.version_id
    with database.read() as connection:
        return version_ids - set(connection.scalars(sa.select(key).where(key.in_(version_ids))))


def require_model(connection: sa.Connection, model: str) -> None:
    if connection.scalar(sa.select(models.c.name).where(models.c.name == model)) is None:
        cause = f"There is no model '{model}'. A model exists once its first distillation has succeeded."
        raise Problem(404, "model_not_found", cause, cure="GET /v1/models lists them.")


def _stored_roles(connection: sa.Connection, version: Version) -> set[Role]:
    return set(connection.scalars(sa.select(version_files.c.role).where(version_files.c.version_id == version.id)))


def version_document(stored: Version) -> dict[str, Any]:
    """Return a `VersionDocument` for `json_response`. Its tree is the stored text, which is what was hashed."""
    document = {name: getattr(stored, name) for name in VersionDocument.model_fields if hasattr(stored, name)}
    return document | {"created_at": timestamp(stored.created_at), "tree": orjson.Fragment(stored.tree)}


def default_ref(connection: sa.Connection, model: str, as_of: datetime | None = None) -> str | None:
    """Return the live alias or a version's number, now or at `as_of`. None if no version will do."""
    moves = _last_of_each_alias(alias_moves, model, as_of)
    pointing = connection.scalars(moves.where(alias_moves.c.version.is_not(None))).all()
    if pointing and (alias := live_alias(pointing, protected_aliases(connection, model, as_of))):
        return alias
    decision = sa.select(approvals.c.decision).where(approvals.c.version_id == versions.c.id, _by(approvals, as_of))
    last = decision.order_by(approvals.c.position.desc()).limit(1).scalar_subquery()
    for version in connection.execute(_newest_first(model, as_of).where(last.is_distinct_from("rejected"))).all():
        if not _has_failed(connection, version.id, as_of):
            return str(version.version)
    return None


def _has_failed(connection: sa.Connection, version_id: int, as_of: datetime | None) -> bool:
    """Drift is a fault of the rows. If it counted, finding it would turn the next look to a version without any."""
    own = sa.select(gate_runs.c.result).where(gate_runs.c.version_id == version_id, _by(gate_runs, as_of))
    for result in connection.scalars(own.order_by(place_of("gate_run", gate_runs.c.id).desc())).all():
        if statuses := [check["status"] for check in result["checks"] if not check["metric"].startswith("drift.")]:
            return "failed" in statuses
    return False


def protected_aliases(connection: sa.Connection, model: str, as_of: datetime | None = None) -> list[str]:
    asks = alias_policies.c.require_gate | alias_policies.c.require_approval
    return list(connection.scalars(_last_of_each_alias(alias_policies, model, as_of).where(asks)))


def newest_version(connection: sa.Connection, model: str, as_of: datetime) -> int | None:
    return connection.scalar(_newest_first(model, as_of).limit(1))


def _newest_first(model: str, as_of: datetime | None) -> sa.Select[Any]:
    """Select the versions that had been published, and not withdrawn."""
    subject = versions.c.model + "/" + sa.cast(versions.c.version, sa.Text)
    withdrawn = sa.select(erasures).join(tombstones).where(erasures.c.kind == "version", erasures.c.subject == subject)
    kept = sa.select(versions.c.version, versions.c.id).where(
        versions.c.model == model, _by(versions, as_of), ~withdrawn.where(_by(tombstones, as_of)).exists()
    )
    return kept.order_by(versions.c.version.desc())


def _last_of_each_alias(table: sa.Table, model: str, as_of: datetime | None) -> sa.Select[Any]:
    last = sa.select(sa.func.max(table.c.id)).where(table.c.model == model, _by(table, as_of)).group_by(table.c.alias)
    return sa.select(table.c.alias).where(table.c.id.in_(last))


def _by(table: sa.Table, as_of: datetime | None) -> sa.ColumnElement[bool]:
    return sa.true() if as_of is None else table.c.created_at <= as_of
