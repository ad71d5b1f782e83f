"""Legal holds, and retention periods."""

from typing import Annotated, Self

from fastapi import Query, Request
from pydantic import Field, model_validator

from treestill_service._governance.queries import holds, policies
from treestill_service._governance.shapes import Hold, Retention
from treestill_service._platform.access.guards import MayAdminister, MayRead
from treestill_service._platform.access.principals import Warrant
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import (
    HEADER,
    ModelName,
    Page,
    Paging,
    Reason,
    RecordId,
    RequestBody,
    ShortText,
    idempotency_key,
)
from treestill_service._platform.http.routing import api_router, service_of
from treestill_service._platform.names import NAME_PATTERN
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.versions import require_model

router = api_router("erasure")

_PROBLEMS = problems(400, 404, 413, 415)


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


@router.post("/v1/holds", responses=_PROBLEMS, openapi_extra={"parameters": [HEADER]})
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


@router.post("/v1/holds/{id}/release", responses=_PROBLEMS)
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


@router.put("/v1/models/{name}/retention", responses=_PROBLEMS)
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
