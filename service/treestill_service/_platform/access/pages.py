"""Trading a key for a session cookie, and giving the cookie back."""

import asyncio
import re
from typing import Annotated

from fastapi import Query, Request, Response

from treestill_service._platform.access.guards import SESSION_COOKIE, holder_of
from treestill_service._platform.access.origins import refuse_other_sites
from treestill_service._platform.access.queries import close_session, open_session
from treestill_service._platform.http.routing import page_router, service_of
from treestill_service._platform.problems import Problem
from treestill_service._platform.web.forms import read_fields
from treestill_service._platform.web.layout import page, redirect

router = page_router()

_FORM_BYTES = 2**14
# Browsers read "//host" and "/\host" as another site, drop tabs and line ends first, and leave a prefix by "..".
_OWN_PATH = re.compile(r"(?![^?]*[/\\](\.|%2e){2})/(?![/\\])[!-~]*", re.IGNORECASE | re.ASCII)


@router.get("/sign-in")
async def show_sign_in(request: Request, destination: Annotated[str, Query(alias="next")] = "/") -> Response:
    keyring = service_of(request).keyring
    await keyring.refresh()
    shown = {"destination": destination, "error": None, "forget": "forget" in request.query_params}
    return page(request, "sign_in.html", **shown) if keyring.required else redirect("/")


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    service = service_of(request)
    refuse_other_sites(request)
    fields = await read_fields(request, _FORM_BYTES)
    destination = fields.get("next", "")
    await service.keyring.refresh()
    try:
        principal = holder_of(service.keyring, fields.get("key", ""))
        principal.require("read")
    except Problem as problem:
        request.scope["problem_code"] = problem.code
        return page(request, "sign_in.html", 403, destination=destination, error=problem.detail)
    request.scope["principal"] = principal
    secret = await asyncio.to_thread(open_session, service.database, str(principal.name))
    prefix = service.settings.root_path
    destination = destination.removeprefix(prefix) if destination.startswith(f"{prefix}/") else destination
    response = redirect(destination if _OWN_PATH.fullmatch(destination) else "/")
    # Behind a proxy that ends TLS, only the browser's Origin tells that the page came over HTTPS.
    secure = request.headers.get("origin", request.scope["scheme"]).startswith("https")
    response.set_cookie(SESSION_COOKIE, secret, path=prefix or "/", secure=secure, httponly=True, samesite="lax")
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
