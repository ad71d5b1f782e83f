"""Models, their versions, and a version's tree and fidelity report."""

from typing import Annotated, Any, Literal

import orjson
import sqlalchemy as sa
from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from treestill._fidelity.shapes import FidelityReport
from treestill._tree.document import TaskKind, TreeDocument
from treestill_service._http.access import MayRead
from treestill_service._http.errors import problems
from treestill_service._http.paging import Page, Paging
from treestill_service._http.parameters import VERSION_PATH, ModelName, Ref, Timestamp
from treestill_service._http.routing import api_router, json_response, runtime_of
from treestill_service._ids import timestamp
from treestill_service._storage.tables import models, version_bodies, versions
from treestill_service._storage.versions import Version, require_model

router = api_router("versions")


class ModelSummary(BaseModel):
    name: str = Field(examples=["loans"])
    latest_version: int | None = Field(description="Null if every version has been withdrawn.", examples=[3])
    created_at: Timestamp
    created_by: str | None


class VersionRecord(BaseModel):
    model: str = Field(examples=["loans"])
    version: int = Field(examples=[1])
    sha256: str = Field(description="The SHA-256 of `tree` as RFC 8785 canonical JSON.")
    created_at: Timestamp
    created_by: str | None = Field(description="The name of the key that submitted it.")
    job_id: str


class VersionSummary(VersionRecord):
    algorithm: str = Field(examples=["auto"])
    task: TaskKind
    leaves: int = Field(examples=[8])
    holdout_r2: float | None = Field(examples=[0.97])
    grade: str = Field(description="The fidelity report's verdict.", examples=["good"])
    withdrawn: bool


class VersionDocument(VersionRecord):
    """An immutable version."""

    config: dict[str, Any] = Field(description="Every setting, with defaults and inferred values written out.")
    submitted_config: dict[str, Any] = Field(examples=[{"max_leaves": 8}])
    provenance: dict[str, Any] = Field(description="Hashes of the files, the seed, libraries, and what was inferred.")
    warnings: list[str]
    tree: TreeDocument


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
        return paging.fetch(connection, query, models.c.name, lambda row: ModelSummary(**row._asdict()))


@router.get("/v1/models/{name}/trees", responses=problems(404))
def list_versions(
    request: Request,
    _: MayRead,
    name: ModelName,
    paging: Paging,
    order: Annotated[Literal["oldest", "newest"], Query(description="Which come first.")] = "oldest",
) -> Page[VersionSummary]:
    """A model's versions."""
    withdrawn = version_bodies.c.version_id.is_(None).label("withdrawn")
    query = sa.select(versions, withdrawn).outerjoin(version_bodies).where(versions.c.model == name)
    with runtime_of(request).database.read() as connection:
        require_model(connection, name)
        return paging.fetch(connection, query, versions.c.version, _summary, descending=order == "newest")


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


def _summary(row: sa.Row[Any]) -> VersionSummary:
    return VersionSummary(**row._asdict(), **row.summary)
