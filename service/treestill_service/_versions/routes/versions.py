"""Models, their versions, and a version's tree and fidelity report."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response

from treestill._report import FidelityReport
from treestill_service._platform.access.guards import MayRead
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import VERSION_PATH, ModelName, Page, Paging, Ref
from treestill_service._platform.http.routing import api_router, json_response, service_of
from treestill_service._versions.catalogue import Catalogue
from treestill_service._versions.queries import lists as model_lists
from treestill_service._versions.queries.versions import version_document
from treestill_service._versions.shapes import ModelSummary, Tag, VersionDocument, VersionSummary

router = api_router("versions")


@router.get("/v1/models")
def list_models(request: Request, principal: MayRead, paging: Paging) -> Page[ModelSummary]:
    """Models, by name."""
    with service_of(request).database.read() as connection:
        return paging.page(model_lists.list_models(connection, principal, paging))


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
    with service_of(request).database.read() as connection:
        return paging.page(model_lists.list_versions(connection, name, paging, newest_first=order == "newest", tag=tag))


@router.get(VERSION_PATH, response_model=VersionDocument, responses=problems(404, 410))
async def get_version(request: Request, _: MayRead, name: ModelName, ref: Ref) -> Response:
    """A version's tree, with how it was made."""
    served = await service_of(request)[Catalogue].find(name, ref)
    return json_response(version_document(served.stored))


@router.get(f"{VERSION_PATH}/fidelity", response_model=FidelityReport, responses=problems(404, 410))
async def get_fidelity(request: Request, _: MayRead, name: ModelName, ref: Ref) -> Response:
    """How closely the tree follows the black box: overall, per leaf and per group."""
    served = await service_of(request)[Catalogue].find(name, ref)
    return json_response(served.report)


@router.get(f"{VERSION_PATH}/tags", responses=problems(404, 410))
def list_tags(request: Request, _: MayRead, name: ModelName, ref: Ref, paging: Paging) -> Page[Tag]:
    """The tags of every job that published or reused a version, oldest first."""
    with service_of(request).database.read() as connection:
        return paging.page(model_lists.list_tags(connection, name, ref, paging))
