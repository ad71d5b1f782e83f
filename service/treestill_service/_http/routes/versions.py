"""Models, their versions, and a version's tree and fidelity report."""

from functools import partial
from typing import Annotated, Any, Literal

import orjson
import sqlalchemy as sa
from fastapi import Query, Request, Response

from treestill._fidelity.shapes import FidelityReport
from treestill_service._documents import ModelSummary, Tag, VersionDocument, VersionSummary
from treestill_service._http.access import MayRead
from treestill_service._http.errors import problems
from treestill_service._http.paging import Page, Paging
from treestill_service._http.parameters import VERSION_PATH, ModelName, Ref
from treestill_service._http.routing import api_router, json_response, runtime_of
from treestill_service._ids import timestamp
from treestill_service._storage.aliases import aliases_of
from treestill_service._storage.tables import models, version_bodies, version_tags, versions
from treestill_service._storage.versions import Version, published_tags, require_model, resolve

router = api_router("versions")


def version_document(stored: Version) -> dict[str, Any]:
    """Return a `VersionDocument` for `json_response`. Its tree is the stored text, which is what was hashed."""
    document = {name: getattr(stored, name) for name in VersionDocument.model_fields if hasattr(stored, name)}
    return document | {"created_at": timestamp(stored.created_at), "tree": orjson.Fragment(stored.tree)}


@router.get("/v1/models")
def list_models(request: Request, principal: MayRead, paging: Paging) -> Page[ModelSummary]:
    """Models, by name."""
    latest = sa.select(sa.func.max(versions.c.version)).join(version_bodies).where(versions.c.model == models.c.name)
    query = sa.select(models, latest.scalar_subquery().label("latest_version")).where(principal.visible(models.c.name))
    with runtime_of(request).database.read() as connection:
        return paging.fetch(connection, query, models.c.name, partial(_model_summary, connection))


@router.get("/v1/models/{name}/trees", responses=problems(404))
def list_versions(
    request: Request,
    _: MayRead,
    name: ModelName,
    paging: Paging,
    order: Annotated[Literal["oldest", "newest"], Query(description="Which come first.")] = "oldest",
    tag: Annotated[
        str | None,
        Query(pattern=r"^[^=\x00]+=[^\x00]*$", description="Only those sent with this tag, as NAME=VALUE."),
    ] = None,
) -> Page[VersionSummary]:
    """A model's versions."""
    withdrawn = version_bodies.c.version_id.is_(None).label("withdrawn")
    query = sa.select(versions, withdrawn).outerjoin(version_bodies).where(versions.c.model == name)
    if tag is not None:
        tag_name, _equals, value = tag.partition("=")
        query = query.where(
            versions.c.id.in_(sa.select(version_tags.c.version_id).filter_by(name=tag_name, value=value))
        )
    with runtime_of(request).database.read() as connection:
        require_model(connection, name)
        present = partial(_version_summary, connection, aliases_of(connection, name))
        return paging.fetch(connection, query, versions.c.version, present, descending=order == "newest")


@router.get(VERSION_PATH, response_model=VersionDocument, responses=problems(404, 410))
async def get_version(request: Request, _: MayRead, name: ModelName, ref: Ref) -> Response:
    """A version's tree, with how it was made."""
    served = await runtime_of(request).catalogue.find(name, ref)
    return json_response(version_document(served.stored))


@router.get(f"{VERSION_PATH}/fidelity", response_model=FidelityReport, responses=problems(404, 410))
async def get_fidelity(request: Request, _: MayRead, name: ModelName, ref: Ref) -> Response:
    """How closely the tree follows the black box: overall, per leaf and per group."""
    served = await runtime_of(request).catalogue.find(name, ref)
    return json_response(served.report)


@router.get(f"{VERSION_PATH}/tags", responses=problems(404, 410))
def list_tags(request: Request, _: MayRead, name: ModelName, ref: Ref, paging: Paging) -> Page[Tag]:
    """The tags of every job that published or reused a version, oldest first."""
    with runtime_of(request).database.read() as connection:
        query = sa.select(version_tags).where(version_tags.c.version_id == resolve(connection, name, ref))
        return paging.fetch(connection, query, version_tags.c.id, lambda row: Tag.model_validate(row._asdict()))


def _model_summary(connection: sa.Connection, row: sa.Row[Any]) -> ModelSummary:
    return ModelSummary(**row._asdict(), aliases=aliases_of(connection, row.name))


def _version_summary(connection: sa.Connection, aliases: dict[str, int], row: sa.Row[Any]) -> VersionSummary:
    own = [alias for alias, version in aliases.items() if version == row.version]
    return VersionSummary(**row._asdict(), **row.summary, tags=published_tags(connection, row.id), aliases=own)
