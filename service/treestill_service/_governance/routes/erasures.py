"""Erasing personal data, and the tombstones that it leaves."""

from typing import Self

from fastapi import Request
from pydantic import BaseModel, Field, model_validator

from treestill_service._explanations.queries.lookup import Search
from treestill_service._governance import erasing as erase
from treestill_service._governance.erasure_requests import Erasure, request_erasure
from treestill_service._governance.shapes import Tombstone
from treestill_service._journal.queries import tombstones
from treestill_service._platform.access.guards import MayAdminister, MayRead
from treestill_service._platform.access.principals import Warrant
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import (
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
