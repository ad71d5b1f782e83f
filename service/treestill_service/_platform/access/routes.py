"""Tells callers who they are taken for."""

from typing import Annotated

from fastapi import Depends

from treestill_service._platform.access.guards import Requires
from treestill_service._platform.access.principals import SCOPES, Principal
from treestill_service._platform.access.shapes import Caller, HeldGrant
from treestill_service._platform.http.routing import api_router

router = api_router("access")


@router.get("/v1/me")
async def get_caller(principal: Annotated[Principal, Depends(Requires("read", SCOPES[1:]))]) -> Caller:
    """The name that records give this key or token, and what it may do."""
    grants = [
        HeldGrant(scopes=sorted(grant.scopes), models=sorted(grant.models or ()) or None) for grant in principal.grants
    ]
    return Caller(name=principal.name, person=principal.person, grants=grants)
