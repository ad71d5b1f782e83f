"""Who is asking, and whether they may. Every route names the scope that it needs."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request

from treestill_service._platform.access.keyring import Keyring
from treestill_service._platform.access.origins import require_own_page
from treestill_service._platform.access.principals import LOCAL_USER, Principal, Scope
from treestill_service._platform.access.queries import hash_secret, session_key_name
from treestill_service._platform.database.connections import DatabaseError
from treestill_service._platform.problems import Problem

SESSION_COOKIE = "treestill_session"


async def authenticate(request: Request) -> Principal:
    """Go by the Authorization header if there is one, and otherwise by a browser's session."""
    service = request.app.state.service
    keyring: Keyring = service.keyring
    try:
        await keyring.refresh()
    except DatabaseError:
        # The metrics report the outage, so they go by the keys as last seen.
        if request.scope["path"] != "/metrics":
            raise
    if not keyring.required:
        return LOCAL_USER
    if header := request.headers.get("authorization"):
        scheme, _, secret = header.partition(" ")
        if scheme.lower() != "bearer":
            raise Problem(401, "invalid_key", "Send the key as 'Authorization: Bearer KEY'.")
        return holder_of(keyring, secret)
    if cookie := request.cookies.get(SESSION_COOKIE):
        require_own_page(request)
        key_name = await asyncio.to_thread(session_key_name, service.database, cookie)
        if principal := keyring.by_name.get(key_name or ""):
            return principal
        raise Problem(401, "session_ended", "Your session has ended. Sign in again.")
    raise Problem(401, "missing_key", "This server needs a key. Send it as 'Authorization: Bearer KEY'.")


def holder_of(keyring: Keyring, secret: str) -> Principal:
    if principal := keyring.by_hash.get(hash_secret(secret.strip())):
        return principal
    raise Problem(401, "invalid_key", "That key is unknown or has been revoked. `treestill keys create` makes one.")


@dataclass(frozen=True)
class Requires:
    """A dependency that checks a scope, and the model in the path's `{name}` if there is one."""

    scope: Scope
    alternatives: tuple[Scope, ...] = ()

    async def __call__(self, request: Request) -> Principal:
        if "principal" not in request.scope:
            request.scope["principal"] = await authenticate(request)
        principal: Principal = request.scope["principal"]
        scope = next(filter(principal.may, self.alternatives), self.scope)
        principal.require(scope, request.path_params.get("name"))
        return principal


def guards_of(route: Any) -> list[Requires]:
    return [needed.call for needed in route.dependant.dependencies if isinstance(needed.call, Requires)]


MayRead = Annotated[Principal, Depends(Requires("read"))]
MayExplain = Annotated[Principal, Depends(Requires("explain"))]
MayDistill = Annotated[Principal, Depends(Requires("distill"))]
MayApprove = Annotated[Principal, Depends(Requires("approve"))]
MayAdminister = Annotated[Principal, Depends(Requires("admin"))]
# A key with only `explain` gets no further than its own batches.
MayFollowJobs = Annotated[Principal, Depends(Requires("read", ("distill", "explain")))]
MayCancelJobs = Annotated[Principal, Depends(Requires("distill", ("explain",)))]
MayFetchBatches = Annotated[Principal, Depends(Requires("read", ("explain",)))]
