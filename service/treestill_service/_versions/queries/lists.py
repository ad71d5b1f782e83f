"""Lists of models, of a model's versions, and of a version's tags."""

from collections.abc import Collection
from functools import partial
from typing import Any

import sqlalchemy as sa

from treestill_service._journal.queries.entries import append
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.database.columns import visible_to
from treestill_service._platform.database.evidence_tables import descriptions
from treestill_service._platform.database.paging import Part, Window
from treestill_service._platform.database.tables import models, version_bodies, version_tags, versions
from treestill_service._versions.queries.aliases import aliases_of
from treestill_service._versions.queries.standings import Numbered, standings
from treestill_service._versions.queries.versions import lock_model, published_tags, require_model, resolve
from treestill_service._versions.shapes import Description, ModelSummary, Tag, VersionSummary

_LATEST = sa.select(sa.func.max(versions.c.version)).join(version_bodies).where(versions.c.model == models.c.name)
_ANY = descriptions.alias()
_IN_FORCE = descriptions.c.id == sa.select(sa.func.max(_ANY.c.id)).filter_by(model=models.c.name).scalar_subquery()
_OWNER = descriptions.c.owner
_MODELS = sa.select(models, _OWNER, descriptions.c.description, _LATEST.scalar_subquery().label("latest_version"))
_MODELS = _MODELS.outerjoin_from(models, descriptions, _IN_FORCE)


def list_models(connection: sa.Connection, principal: Principal, owner: str, window: Window) -> Part[ModelSummary]:
    query = _MODELS.where(visible_to(principal, models.c.name), descriptions.c.owner == owner if owner else sa.true())
    return window.fetch(connection, query, models.c.name, partial(_model_summary, connection))


def list_owners(connection: sa.Connection, principal: Principal) -> list[str]:
    query = _MODELS.with_only_columns(_OWNER).where(visible_to(principal, models.c.name), _OWNER.is_not(None))
    return sorted(connection.scalars(query.distinct()), key=str.casefold)


def describe_model(
    connection: sa.Connection, model: str, texts: dict[str, str | None], created_by: str | None
) -> ModelSummary:
    """Each change is a record, and the last holds."""
    lock_model(connection, model)
    before = find_model(connection, model).model_dump(include={"owner", "description"})
    if (after := before | {name: text or None for name, text in texts.items()}) != before:
        append(connection, "description", model=model, created_by=created_by, **after)
    return find_model(connection, model)


def list_descriptions(connection: sa.Connection, model: str, window: Window) -> Part[Description]:
    require_model(connection, model)
    query = sa.select(descriptions).filter_by(model=model)
    return window.fetch(connection, query, descriptions.c.id, Description.model_validate, descending=True)


def find_model(connection: sa.Connection, model: str) -> ModelSummary:
    require_model(connection, model)
    return _model_summary(connection, connection.execute(_MODELS.where(models.c.name == model)).one())


def version_rows(connection: sa.Connection, wanted: Collection[Numbered]) -> dict[Numbered, sa.Row[Any]]:
    query = sa.select(versions).where(sa.tuple_(versions.c.model, versions.c.version).in_(list(wanted)))
    return {(row.model, row.version): row for row in connection.execute(query)}


def list_versions(
    connection: sa.Connection, model: str, window: Window, *, newest_first: bool, tag: str | None = None
) -> Part[VersionSummary]:
    """`tag` is NAME=VALUE."""
    require_model(connection, model)
    withdrawn = version_bodies.c.version_id.is_(None).label("withdrawn")
    query = sa.select(versions, withdrawn).outerjoin(version_bodies).where(versions.c.model == model)
    if tag is not None:
        name, _, value = tag.partition("=")
        query = query.where(versions.c.id.in_(sa.select(version_tags.c.version_id).filter_by(name=name, value=value)))
    present = partial(_version_summary, connection, aliases_of(connection, model))
    part = window.fetch(connection, query, versions.c.version, present, descending=newest_first)
    known = standings(connection, [(model, item.version) for item in part.items])
    for item in part.items:
        item.concerns = [concern.words for concern in known[model, item.version].concerns]
    return part


def list_tags(connection: sa.Connection, model: str, ref: str, window: Window) -> Part[Tag]:
    query = sa.select(version_tags).where(version_tags.c.version_id == resolve(connection, model, ref))
    return window.fetch(connection, query, version_tags.c.id, Tag.model_validate)


def _model_summary(connection: sa.Connection, row: sa.Row[Any]) -> ModelSummary:
    return ModelSummary(**row._asdict(), aliases=aliases_of(connection, row.name))


def _version_summary(connection: sa.Connection, aliases: dict[str, int], row: sa.Row[Any]) -> VersionSummary:
    own = [alias for alias, version in aliases.items() if version == row.version]
    return VersionSummary(**row._asdict(), **row.summary, tags=published_tags(connection, row.id), aliases=own)
