"""Who is asking, and whether they may. Every route names the scope that it needs."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request

from treestill_service._platform.access.issuers import invalid_token, issuer_named
from treestill_service._platform.access.keyring import Keyring
from treestill_service._platform.access.origins import require_own_page
from treestill_service._platform.access.principals import LOCAL_USER, Principal, Scope
from treestill_service._platform.access.queries import SESSION_PREFIX, find_session, hash_secret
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
        return await _bearer(request, secret.strip())
    if cookie := request.cookies.get(SESSION_COOKIE):
        require_own_page(request)
        return await _in_session(request, cookie)
    cure = "Send it as 'Authorization: Bearer KEY'"
    if keyring.issuers:
        raise Problem(401, "missing_key", f"This server needs a token or a key. {cure}, or run `treestill login`.")
    raise Problem(401, "missing_key", f"This server needs a key. {cure}.")


async def _bearer(request: Request, secret: str) -> Principal:
    keyring: Keyring = request.app.state.service.keyring
    if secret.startswith(SESSION_PREFIX):
        return await _in_session(request, secret)
    if "." not in secret or not keyring.issuers:
        return holder_of(keyring, secret)
    if (issuer := keyring.issuer(issuer_named(secret))) is None:
        raise invalid_token("this server does not trust its issuer")
    return issuer.trust.principal(issuer.trust.relevant(await issuer.verify(secret, issuer.trust.audience)))


async def _in_session(request: Request, secret: str) -> Principal:
    """A person's grants are worked out again each time, so a change to the operator's file reaches open sessions."""
    service = request.app.state.service
    keyring: Keyring = service.keyring
    if session := await asyncio.to_thread(find_session, service.database, secret):
        if principal := keyring.by_name.get(session.key_name):
            return principal
        if session.claims and (issuer := keyring.issuer(session.claims["iss"])):
            return issuer.trust.principal(session.claims)
    raise Problem(401, "session_ended", "Your session has ended. Sign in again, on the pages or by `treestill login`.")


def holder_of(keyring: Keyring, secret: str) -> Principal:
    if principal := keyring.by_hash.get(hash_secret(secret.strip())):
        return principal
    detail = "That key is unknown or has been revoked, or it has expired. `treestill keys create` makes one."
    raise Problem(401, "invalid_key", detail)


@dataclass(frozen=True)
class Requires:
    """A dependency that checks a scope, and the model in the path's `{name}` if there is one."""

    scope: Scope
    alternatives: tuple[Scope, ...] = ()

    async def __call__(self, request: Request) -> Principal:
        if "principal" not in request.scope:
            request.scope["principal"] = await authenticate(request)
        scopes, model = (self.scope, *self.alternatives), request.path_params.get("name")
        principal: Principal = request.scope["principal"].needing(scopes, model)
        request.scope["principal"] = principal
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
