"""Trading a key for a session cookie, and giving the cookie back."""

import asyncio
import re
from typing import Annotated

from fastapi import Query, Request, Response

from treestill_service._platform.access.guards import SESSION_COOKIE, holder_of
from treestill_service._platform.access.origins import refuse_other_sites
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.access.queries import close_session, open_session
from treestill_service._platform.access.trust import Claims
from treestill_service._platform.http.routing import page_router, service_of
from treestill_service._platform.problems import Problem
from treestill_service._platform.web.forms import read_fields
from treestill_service._platform.web.layout import page, redirect

router = page_router()

Destination = Annotated[str, Query(alias="next")]
FORM_BYTES = 2**14
# Browsers read "//host" and "/\host" as another site, drop tabs and line ends first, and leave a prefix by "..".
_OWN_PATH = re.compile(r"(?![^?]*[/\\](\.|%2e){2})/(?![/\\])[!-~]*", re.IGNORECASE | re.ASCII)


@router.get("/sign-in")
async def show_sign_in(request: Request, destination: Destination = "/") -> Response:
    keyring = service_of(request).keyring
    await keyring.refresh()
    return sign_in_page(request, destination) if keyring.required else redirect("/")


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    keyring = service_of(request).keyring
    refuse_other_sites(request)
    fields = await read_fields(request, FORM_BYTES)
    destination = fields.get("next", "")
    await keyring.refresh()
    try:
        principal = holder_of(keyring, fields.get("key", ""))
        principal.require("read")
    except Problem as problem:
        return sign_in_page(request, destination, problem)
    # Behind a proxy that ends TLS, only the browser's Origin tells that the page came over HTTPS.
    return await let_in(request, principal, None, destination, request.headers.get("origin", request.scope["scheme"]))


def sign_in_page(request: Request, destination: str, problem: Problem | None = None) -> Response:
    request.scope["problem_code"] = problem and problem.code
    issuers = [issuer.trust.url for issuer in service_of(request).keyring.issuers if issuer.trust.client_id]
    shown = {"error": problem and problem.detail, "issuers": issuers, "forget": "forget" in request.query_params}
    status = 200 if problem is None else problem.status if problem.passing else 403
    return page(request, "sign_in.html", status, destination=destination, **shown)


async def let_in(
    request: Request, principal: Principal, claims: Claims | None, destination: str, origin: str
) -> Response:
    request.scope["principal"], prefix = principal, request.scope["prefix"]
    key_name = None if claims else principal.name
    secret = await asyncio.to_thread(open_session, service_of(request).database, key_name, claims)
    destination = destination.removeprefix(prefix) if destination.startswith(f"{prefix}/") else destination
    response = redirect(destination if _OWN_PATH.fullmatch(destination) else "/")
    response.set_cookie(SESSION_COOKIE, secret, path=prefix or "/", secure=origin.startswith("https"), httponly=True)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    refuse_other_sites(request)
    if secret := request.cookies.get(SESSION_COOKIE):
        close_session(service_of(request).database, secret)
    prefix = request.scope["prefix"]
    response = redirect("/sign-in?forget" if prefix else "/sign-in")
    response.delete_cookie(SESSION_COOKIE, path=prefix or "/")
    if not prefix:  # This drops the drafts of rows, and all else that the host has stored.
        response.headers["Clear-Site-Data"] = '"storage"'
    return response
