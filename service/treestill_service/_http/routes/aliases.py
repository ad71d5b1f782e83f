"""Aliases: names that move from version to version, and remember where they have been."""

from typing import Annotated

import sqlalchemy as sa
from fastapi import Path, Query, Request
from pydantic import Field

from treestill_service._documents import AliasMove
from treestill_service._http.access import MayDistill, MayRead
from treestill_service._http.errors import problems
from treestill_service._http.paging import Page, Paging
from treestill_service._http.parameters import NAME_PATTERN, ModelName, Reason, RequestBody, VersionNumber, VersionOrRef
from treestill_service._http.routing import api_router, runtime_of
from treestill_service._http.times import Time
from treestill_service._problems import Problem
from treestill_service._storage import aliases as alias_rows
from treestill_service._storage.tables import alias_moves, aliases
from treestill_service._storage.versions import find_version, lock_model, require_model

router = api_router("aliases")

_PATH = "/v1/models/{name}/aliases/{alias}"

Alias = Annotated[str, Path(pattern=NAME_PATTERN, examples=["production"])]


class AliasRequest(RequestBody):
    version: VersionOrRef = Field(description="A number, or a ref to resolve now.", examples=[2])
    expected_version: VersionNumber | None = Field(
        None, description="Move only if the alias points here, or with null, is not set. Leave it out to move anyway."
    )
    reason: Reason | None = None


@router.get("/v1/models/{name}/aliases", responses=problems(404))
def list_aliases(request: Request, _: MayRead, name: ModelName, paging: Paging) -> Page[AliasMove]:
    """A model's aliases by name, each with its last move."""
    in_force = alias_moves.c.id.in_(sa.select(aliases.c.move_id).where(aliases.c.model == name))
    with runtime_of(request).database.read() as connection:
        require_model(connection, name)
        query = sa.select(alias_moves).where(in_force)
        return paging.fetch(connection, query, alias_moves.c.alias, alias_rows.move_document)


@router.put(_PATH, responses=problems(400, 404, 409, 410, 413, 415))
def set_alias(request: Request, principal: MayDistill, name: ModelName, alias: Alias, body: AliasRequest) -> AliasMove:
    """Point an alias at a version. Pointing it where it is already changes nothing."""
    alias_rows.refuse_reserved(alias)
    with runtime_of(request).database.write() as connection:
        lock_model(connection, name)
        version = find_version(connection, name, str(body.version)).version
        if "expected_version" in body.model_fields_set:
            _require_at(connection, name, alias, body.expected_version)
        return alias_rows.move_alias(connection, name, alias, version, created_by=principal.name, reason=body.reason)


@router.get(_PATH, responses=problems(404))
def get_alias(
    request: Request,
    _: MayRead,
    name: ModelName,
    alias: Alias,
    as_of: Annotated[Time | None, Query(description="Where it pointed at this time.")] = None,
) -> AliasMove:
    """Where an alias points, and the move that put it there."""
    with runtime_of(request).database.read() as connection:
        return alias_rows.find_alias(connection, name, alias, as_of)


@router.delete(_PATH, responses=problems(404, 409))
def remove_alias(
    request: Request,
    principal: MayDistill,
    name: ModelName,
    alias: Alias,
    expected_version: Annotated[VersionNumber | None, Query(description="Only if it points here.")] = None,
    reason: Reason | None = None,
) -> AliasMove:
    """Remove an alias. Its history stays."""
    with runtime_of(request).database.write() as connection:
        lock_model(connection, name)
        alias_rows.find_alias(connection, name, alias)
        if expected_version is not None:
            _require_at(connection, name, alias, expected_version)
        return alias_rows.move_alias(connection, name, alias, None, created_by=principal.name, reason=reason)


@router.get(f"{_PATH}/history", responses=problems(404))
def list_alias_moves(request: Request, _: MayRead, name: ModelName, alias: Alias, paging: Paging) -> Page[AliasMove]:
    """Every move of an alias, oldest first."""
    with runtime_of(request).database.read() as connection:
        if alias_rows.last_move(connection, name, alias) is None:
            raise alias_rows.no_such_alias(connection, name, alias)
        return paging.fetch(
            connection, alias_rows.select_moves(name, alias), alias_moves.c.id, alias_rows.move_document
        )


def _require_at(connection: sa.Connection, model: str, alias: str, expected: int | None) -> None:
    current = alias_rows.aliases_of(connection, model).get(alias)
    if current != expected:
        found = "is not set" if current is None else f"points to version {current}"
        detail = f"'{alias}' {found}, which is not what expected_version says, so it was left alone. Read it again."
        raise Problem(409, "alias_moved", detail, {"current_version": current})
