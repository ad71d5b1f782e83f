"""Erasing personal data: on request and by retention periods, the holds that stop it, and the tombstones it leaves."""

from typing import Annotated, Self

from fastapi import Query, Request
from pydantic import BaseModel, Field, model_validator

from treestill_service._explanations.queries.lookup import Search
from treestill_service._governance import erasing as erase
from treestill_service._governance.erasure_requests import Erasure, request_erasure
from treestill_service._governance.queries import holds, policies
from treestill_service._governance.shapes import Hold, Retention, Tombstone
from treestill_service._journal.queries import tombstones
from treestill_service._platform.access.guards import MayAdminister, MayRead
from treestill_service._platform.access.principals import Warrant
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import (
    HEADER,
    VERSION_PATH,
    ModelName,
    Page,
    Paging,
    Reason,
    RecordId,
    Ref,
    RequestBody,
    ShortText,
    Time,
    VersionNumber,
    idempotency_key,
)
from treestill_service._platform.http.routing import api_router, service_of
from treestill_service._platform.names import DEFAULT_REF, NAME_PATTERN
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.versions import LATEST, require_model

router = api_router("erasure")

_PROBLEMS = problems(400, 404, 409, 410, 413, 415)


class RemovalRequest(RequestBody):
    reason: Reason = Field(description="Why. It is kept for good, so put no personal data in it.")


class ErasureRequest(RemovalRequest):
    """An explanation is erased if it matches all that is given."""

    prediction_id: ShortText | None = Field(None, examples=["loan-1042"])
    id: ShortText | None = Field(None, description="One explanation's own id.")
    before: Time | None = Field(None, description="Stored before this time.")
    model: str | None = Field(
        None, pattern=NAME_PATTERN, description="Needed if several models have the prediction id."
    )
    version: VersionNumber | None = None
    dry_run: bool = Field(False, description="Only count them.")
    skip_held: bool = Field(False, description="Let a sweep by age pass over what is under a legal hold.")

    @model_validator(mode="after")
    def _refuse_to_erase_everything(self) -> Self:
        if self.prediction_id is None and self.id is None and self.before is None:
            raise ValueError("say which explanations to erase, with 'prediction_id', 'id' or 'before'")
        if self.version is not None and self.model is None:
            raise ValueError("'version' needs 'model'")
        return self


class Removal(BaseModel):
    versions: list[str] = Field(description="The versions that it affected.", examples=[["loans/1", "loans/2"]])
    tombstone: Tombstone


class JobPurge(BaseModel):
    jobs: list[str] = Field(description="The ids of the failed jobs that had the same table, this one among them.")
    tombstone: Tombstone


@router.post("/v1/erasures", response_model_exclude_defaults=True, responses=problems(400, 404, 409, 413, 415))
def erase_explanations(request: Request, principal: MayAdminister, body: ErasureRequest) -> Erasure:
    """Erase explanations for good, by prediction id or by age. Each answers 410 afterwards."""
    database = service_of(request).database
    if body.model is not None:
        principal.require("admin", body.model)
        with database.read() as connection:
            require_model(connection, body.model)
    exact = body.model_dump(include={"id", "prediction_id", "model", "version"})
    search = Search(principal=principal, until=body.before, **exact)
    criteria = body.model_dump(mode="json", include={"id", "prediction_id", "before", "version"}, exclude_none=True)
    warrant, manner = Warrant(principal.name, body.reason), body.model_dump(include={"dry_run", "skip_held"})
    return request_erasure(service_of(request), search, criteria, warrant, **manner)


@router.post(f"{VERSION_PATH}/purge", responses=_PROBLEMS)
def purge_tables(
    request: Request, principal: MayAdminister, name: ModelName, ref: Ref, body: RemovalRequest
) -> Removal:
    """Delete a version's reference and evaluation tables, from every version that has them. The trees go on serving."""
    warrant = Warrant(principal.name, body.reason)
    affected, stone = erase.purge_tables(service_of(request).database, name, ref, principal.may_see, warrant)
    return Removal(versions=affected, tombstone=stone)


@router.post(f"{VERSION_PATH}/withdraw", responses=_PROBLEMS)
def withdraw_version(
    request: Request, principal: MayAdminister, name: ModelName, ref: Ref, body: RemovalRequest
) -> Removal:
    """Delete a version that no alias points to. Its number is never used again, and its explanations stay."""
    if ref in (LATEST, DEFAULT_REF):  # Sent twice, this would withdraw two versions.
        raise Problem(422, "invalid_request", f"Name the version to withdraw by its number, not as '{ref}'.")
    warrant = Warrant(principal.name, body.reason)
    affected, stone = erase.withdraw_version(service_of(request).database, name, ref, warrant)
    return Removal(versions=affected, tombstone=stone)


@router.post("/v1/jobs/{id}/purge", responses=problems(400, 404, 409, 413, 415))
def purge_job(request: Request, principal: MayAdminister, job_id: RecordId, body: RemovalRequest) -> JobPurge:
    """Delete a failed job's error, and its tables unless a version or another job uses them."""
    warrant = Warrant(principal.name, body.reason)
    purged, stone = erase.purge_job(service_of(request).database, principal, job_id, warrant)
    return JobPurge(jobs=purged, tombstone=stone)


@router.get("/v1/tombstones")
def list_tombstones(request: Request, principal: MayRead, paging: Paging) -> Page[Tombstone]:
    """Every act of erasure, oldest first."""
    with service_of(request).database.read() as connection:
        return paging.page(tombstones.list_tombstones(connection, principal, paging))


class HoldRequest(RequestBody):
    model: str | None = Field(None, pattern=NAME_PATTERN, description="Alone, it holds all that the model has.")
    prediction_id: ShortText | None = Field(None, description="Its explanations, later ones too, and their versions.")
    reason: Reason = Field(description="Why. It is kept for good, so put no personal data in it.")

    @model_validator(mode="after")
    def _require_a_subject(self) -> Self:
        if self.model is None and self.prediction_id is None:
            raise ValueError("say what to hold, with 'model', 'prediction_id' or both")
        return self


class ReleaseRequest(RequestBody):
    reason: Reason | None = None


class RetentionRequest(RequestBody):
    explanation_days: float | None = Field(gt=0, le=365_000, description="Null keeps them for good.", examples=[730])


@router.post("/v1/holds", responses=problems(400, 404, 413, 415), openapi_extra={"parameters": [HEADER]})
def place_hold(request: Request, principal: MayAdminister, body: HoldRequest) -> Hold:
    """Keep a model, or a prediction's explanations, from being deleted."""
    principal.require("admin", body.model)
    if body.model is None and principal.models is not None:
        raise Problem(403, "forbidden", "This key is limited to named models, so give 'model' too.")
    key = idempotency_key(request, principal, body.model_dump())
    with service_of(request).database.write() as connection:
        if body.model is not None:
            require_model(connection, body.model)
        return holds.place_hold(connection, body.model, body.prediction_id, Warrant(principal.name, body.reason), key)


@router.post("/v1/holds/{id}/release", responses=problems(400, 404, 413, 415))
def release_hold(
    request: Request, principal: MayAdminister, hold_id: RecordId, body: ReleaseRequest | None = None
) -> Hold:
    """End a hold. Releasing it twice is harmless."""
    with service_of(request).database.write() as connection:
        return holds.release_hold(
            connection, principal, hold_id, Warrant(principal.name, body.reason if body else None)
        )


@router.get("/v1/holds")
def list_holds(
    request: Request,
    principal: MayRead,
    paging: Paging,
    active: Annotated[bool | None, Query(description="Only those in force, or only those released.")] = None,
) -> Page[Hold]:
    """Holds, oldest first."""
    with service_of(request).database.read() as connection:
        return paging.page(holds.list_holds(connection, principal, paging, active=active))


@router.get("/v1/holds/{id}", responses=problems(404))
def get_hold(request: Request, principal: MayRead, hold_id: RecordId) -> Hold:
    """A hold, with its release if it has one."""
    with service_of(request).database.read() as connection:
        return holds.find_hold(connection, principal, hold_id)


@router.put("/v1/models/{name}/retention", responses=problems(400, 404, 413, 415))
def set_retention(request: Request, principal: MayAdminister, name: ModelName, body: RetentionRequest) -> Retention:
    """Have explanations erased once they are this old, unless they are held. It starts within seconds."""
    retention = Retention(model=name, explanation_days=body.explanation_days, created_by=principal.name)
    with service_of(request).database.write() as connection:
        return policies.set_retention(connection, retention)


@router.get("/v1/models/{name}/retention", responses=problems(404))
def get_retention(request: Request, _: MayRead, name: ModelName) -> Retention:
    """How long the model's explanations are kept."""
    with service_of(request).database.read() as connection:
        return policies.retention_of(connection, name)
