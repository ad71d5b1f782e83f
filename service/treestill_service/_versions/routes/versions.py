"""Models, their versions, and a version's tree, its fidelity report and the files that it was made from."""

import itertools
from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field, StringConstraints

from treestill._base import NO_MODEL_FILE
from treestill._report import FidelityReport
from treestill_service._platform.access.guards import MayAdminister, MayDistill, MayRead
from treestill_service._platform.database.files import read_file
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import VERSION_PATH, ModelName, Page, Paging, Ref, RequestBody
from treestill_service._platform.http.routing import answers_with, api_router, json_response, saved_as, service_of
from treestill_service._platform.jobs.queries import Role
from treestill_service._platform.problems import Problem
from treestill_service._versions.catalogue import Catalogue
from treestill_service._versions.live_view import search_models
from treestill_service._versions.queries import lists as model_lists
from treestill_service._versions.queries.standings import standings
from treestill_service._versions.queries.versions import find_version, require_files, version_document
from treestill_service._versions.shapes import (
    Description,
    ModelStanding,
    ModelSummary,
    Tag,
    VersionDocument,
    VersionStanding,
    VersionSummary,
)

router = api_router("versions")

_Text = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00]*$")]
Words = Annotated[_Text, Query(max_length=256, description="Words, each in its name, owner or description.")]
Owner = Annotated[_Text, Query(max_length=256, description="Only this owner's.")]

_BYTES = "application/octet-stream"
_RESPONSES = answers_with(_BYTES, binary=True) | problems(404, 410)


class DescriptionRequest(RequestBody):
    """A field that is left out stays as it is. Null or an empty text clears it."""

    owner: Annotated[_Text, Field(max_length=256)] | None = Field(None, examples=["retail-risk"])
    description: Annotated[_Text, Field(max_length=2000)] | None = None


@router.get("/v1/models")
def list_models(
    request: Request,
    principal: MayRead,
    paging: Paging,
    search: Words = "",
    owner: Owner = "",
    standing: Annotated[ModelStanding | None, Query(description="Of its live version, or else its latest.")] = None,
) -> Page[ModelSummary]:
    """Models, by name."""
    with service_of(request).database.read() as connection:
        return paging.page(search_models(connection, principal, paging, search, owner, standing))


@router.patch("/v1/models/{name:without_verb}", responses=problems(400, 404, 413, 415))
def describe_model(request: Request, principal: MayDistill, name: ModelName, body: DescriptionRequest) -> ModelSummary:
    """Say who owns a model, and what it is for. Neither grants any access."""
    with service_of(request).database.write() as connection:
        return model_lists.describe_model(connection, name, body.model_dump(exclude_unset=True), principal.name)


@router.get("/v1/models/{name}/descriptions", responses=problems(404))
def list_descriptions(request: Request, _: MayRead, name: ModelName, paging: Paging) -> Page[Description]:
    """Every change of a model's owner or description, newest first."""
    with service_of(request).database.read() as connection:
        return paging.page(model_lists.list_descriptions(connection, name, paging))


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
    standing: VersionStanding | None = None,
) -> Page[VersionSummary]:
    """A model's versions."""
    with service_of(request).database.read() as connection:

        def keep(versions: list[VersionSummary]) -> list[VersionSummary]:
            known = standings(connection, [(name, item.version) for item in versions])
            return [item for item in versions if known[name, item.version].matches(str(standing))]

        fetch = partial(model_lists.list_versions, connection, name, newest_first=order == "newest", tag=tag)
        return paging.page(paging.sift(fetch, keep, "version") if standing else fetch(paging))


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


@router.get(f"{VERSION_PATH}/model.onnx", response_class=Response, responses=_RESPONSES)
def download_model(request: Request, _: MayRead, name: ModelName, ref: Ref) -> Response:
    """The black box, as it was uploaded. Its SHA-256 is an explanation's `model_sha256`."""
    return _download(request, name, ref, "model", "model.onnx")


@router.get(f"{VERSION_PATH}/tables/{{role}}", response_class=Response, responses=_RESPONSES)
def download_table(
    request: Request, _: MayAdminister, name: ModelName, ref: Ref, role: Literal["data", "evaluation"]
) -> Response:
    """A table, as it was uploaded. It can hold personal data, so this needs an admin key."""
    return _download(request, name, ref, role, role)


def _download(request: Request, model: str, ref: str, role: Role, suffix: str) -> Response:
    database = service_of(request).database
    with database.read() as connection:
        version = find_version(connection, model, ref)
        if role == "model" and role not in version.files:
            raise Problem(404, "no_model_file", NO_MODEL_FILE)
        if role not in version.files:
            raise Problem(404, "table_not_found", f"Version {version.subject} was made without an evaluation table.")
        require_files(connection, version, [role])
    chunks = read_file(database, version.files[role])
    first = next(chunks)  # While an error can still have a status.
    headers = saved_as(f"{model}-{version.version}-{suffix}")
    return StreamingResponse(itertools.chain([first], chunks), 200, headers, _BYTES)
