"""Aliases: names that move from version to version, and remember where they have been."""

from typing import Annotated

from fastapi import Path, Query, Request
from pydantic import Field

from treestill_service._governance.promoting import ANYWHERE, point_alias
from treestill_service._platform.access.guards import MayDistill, MayRead
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import (
    ModelName,
    Page,
    Paging,
    Reason,
    RequestBody,
    Time,
    VersionNumber,
    VersionOrRef,
)
from treestill_service._platform.http.routing import api_router, service_of
from treestill_service._platform.names import NAME_PATTERN
from treestill_service._versions.queries import aliases as alias_rows
from treestill_service._versions.shapes import AliasMove

router = api_router("aliases")

ALIAS_PATH = "/v1/models/{name}/aliases/{alias}"

Alias = Annotated[str, Path(pattern=NAME_PATTERN, examples=["production"])]


class AliasRequest(RequestBody):
    version: VersionOrRef = Field(description="A number, or a ref to resolve now.", examples=[2])
    expected_version: VersionNumber | None = Field(
        None, description="Move only if the alias points here, or with null, is not set. Leave it out to move anyway."
    )
    reason: Reason | None = None
    waiver: Reason | None = Field(None, description="Why to move it although its policy is not met. Only for an admin.")


@router.get("/v1/models/{name}/aliases", responses=problems(404))
def list_aliases(request: Request, _: MayRead, name: ModelName, paging: Paging) -> Page[AliasMove]:
    """A model's aliases by name, each with its last move."""
    with service_of(request).database.read() as connection:
        return paging.page(alias_rows.list_aliases(connection, name, paging))


@router.put(ALIAS_PATH, responses=problems(400, 404, 409, 410, 413, 415))
def set_alias(request: Request, principal: MayDistill, name: ModelName, alias: Alias, body: AliasRequest) -> AliasMove:
    """Point an alias at a version. Pointing it where it is already changes nothing."""
    expected = body.expected_version if "expected_version" in body.model_fields_set else ANYWHERE
    database = service_of(request).database
    return point_alias(database, principal, name, alias, str(body.version), expected, body.reason, body.waiver)


@router.get(ALIAS_PATH, responses=problems(404))
def get_alias(
    request: Request,
    _: MayRead,
    name: ModelName,
    alias: Alias,
    as_of: Annotated[Time | None, Query(description="Where it pointed at this time.")] = None,
) -> AliasMove:
    """Where an alias points, and the move that put it there."""
    with service_of(request).database.read() as connection:
        return alias_rows.find_alias(connection, name, alias, as_of)


@router.delete(ALIAS_PATH, responses=problems(404, 409))
def remove_alias(
    request: Request,
    principal: MayDistill,
    name: ModelName,
    alias: Alias,
    expected_version: Annotated[VersionNumber | None, Query(description="Only if it points here.")] = None,
    reason: Reason | None = None,
) -> AliasMove:
    """Remove an alias. Its history and its policy stay. One with a policy needs an admin."""
    return point_alias(service_of(request).database, principal, name, alias, None, expected_version or ANYWHERE, reason)


@router.get(f"{ALIAS_PATH}/history", responses=problems(404))
def list_alias_moves(request: Request, _: MayRead, name: ModelName, alias: Alias, paging: Paging) -> Page[AliasMove]:
    """Every move of an alias, oldest first."""
    with service_of(request).database.read() as connection:
        return paging.page(alias_rows.list_moves(connection, name, alias, paging))
