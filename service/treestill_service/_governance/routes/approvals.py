"""Approving a version, and what an alias asks of one."""

from fastapi import Request
from pydantic import Field

from treestill._gate import Gate
from treestill_service._governance.promoting import decide
from treestill_service._governance.queries import decisions as approvals
from treestill_service._governance.queries import policies
from treestill_service._governance.queries.decisions import refuse_reserved
from treestill_service._governance.routes.aliases import ALIAS_PATH, Alias
from treestill_service._governance.shapes import AliasPolicy, Approval, Decision
from treestill_service._platform.access.guards import MayAdminister, MayApprove, MayRead
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import (
    HEADER,
    VERSION_PATH,
    ModelName,
    Page,
    Paging,
    Reason,
    Ref,
    RequestBody,
    Time,
    idempotency_key,
)
from treestill_service._platform.http.routing import api_router, service_of
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.versions import resolve

router = api_router("approvals")


class ApprovalRequest(RequestBody):
    decision: Decision
    comment: Reason | None = Field(None, description="It is kept for good, and goes into bundles.")
    expires_at: Time | None = Field(None, description="From then on, the approval no longer lets an alias move.")


class PolicyRequest(RequestBody):
    require_gate: bool = Field(False, description="The version's last gate run must have passed.")
    require_approval: bool = Field(False, description="The last decision on it must be an approval that still holds.")
    gate: dict[str, object] | None = Field(
        None,
        description="A gate, as `{checks}`. Only its runs then count. Without it, no easier gate than before does.",
    )


@router.post(
    f"{VERSION_PATH}/approvals", responses=problems(400, 404, 410, 413, 415), openapi_extra={"parameters": [HEADER]}
)
def create_approval(
    request: Request, principal: MayApprove, name: ModelName, ref: Ref, body: ApprovalRequest
) -> Approval:
    """Approve or reject a version. The key or person that made it cannot approve it."""
    key = idempotency_key(request, principal, body.model_dump())
    return decide(service_of(request).database, principal, name, ref, body.decision, body.expires_at, body.comment, key)


@router.get(f"{VERSION_PATH}/approvals", responses=problems(404, 410))
def list_approvals(request: Request, _: MayRead, name: ModelName, ref: Ref, paging: Paging) -> Page[Approval]:
    """Every decision on a version, oldest first."""
    with service_of(request).database.read() as connection:
        return paging.page(approvals.list_approvals(connection, resolve(connection, name, ref), paging))


@router.put(f"{ALIAS_PATH}/policy", responses=problems(400, 404, 413, 415))
def set_alias_policy(
    request: Request, principal: MayAdminister, name: ModelName, alias: Alias, body: PolicyRequest
) -> AliasPolicy:
    """Say what a version needs before the alias may move to it. The alias need not be set yet."""
    refuse_reserved(alias)
    if body.gate is not None and not body.require_gate:
        raise Problem(422, "invalid_request", "A policy's 'gate' needs 'require_gate' to be true.")
    gate = None if body.gate is None else Gate.parse(body.gate).model_dump(mode="json", exclude_none=True)
    policy = AliasPolicy(model=name, alias=alias, created_by=principal.name, **dict(body) | {"gate": gate})
    with service_of(request).database.write() as connection:
        return policies.set_alias_policy(connection, policy)


@router.get(f"{ALIAS_PATH}/policy", responses=problems(404))
def get_alias_policy(request: Request, _: MayRead, name: ModelName, alias: Alias) -> AliasPolicy:
    """What the alias asks of a version. One without a policy asks nothing."""
    with service_of(request).database.read() as connection:
        return policies.alias_policy(connection, name, alias)
