"""Signing in and out: with a key, or at an issuer, a browser by the code flow and the command by the device flow.

The server runs both flows, and ends each in a session of its own. So the client's secret and the tokens stay here.
"""

import asyncio
import base64
import hashlib
import re
import secrets
from typing import Annotated
from urllib.parse import parse_qsl, urlencode, urljoin

import httpx
from fastapi import Query, Request, Response

from treestill_service._platform.access.guards import SESSION_COOKIE, holder_of
from treestill_service._platform.access.issuers import Issuer, refused
from treestill_service._platform.access.origins import refuse_other_sites
from treestill_service._platform.access.principals import SCOPES, Principal
from treestill_service._platform.access.queries import close_session, open_session
from treestill_service._platform.access.trust import Claims
from treestill_service._platform.http.routing import json_response, page_router, service_of
from treestill_service._platform.problems import Problem
from treestill_service._platform.web.forms import read_fields
from treestill_service._platform.web.layout import page, redirect

router = page_router()

Destination = Annotated[str, Query(alias="next")]
_FORM_BYTES = 2**14
# Browsers read "//host" and "/\host" as another site, drop tabs and line ends first, and leave a prefix by "..".
_OWN_PATH = re.compile(r"(?![^?]*[/\\](\.|%2e){2})/(?![/\\])[!-~]*", re.IGNORECASE | re.ASCII)

_CALLBACK = "/sign-in/callback"
_FLOW_SECONDS = 900
_LONGEST_DESTINATION = 1000  # It has to fit in a cookie.


@router.get("/sign-in")
async def show_sign_in(request: Request, destination: Destination = "/") -> Response:
    keyring = service_of(request).keyring
    await keyring.refresh()
    return _sign_in_page(request, destination) if keyring.required else redirect("/")


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    keyring = service_of(request).keyring
    refuse_other_sites(request)
    fields = await read_fields(request, _FORM_BYTES)
    destination = fields.get("next", "")
    await keyring.refresh()
    try:
        principal = holder_of(keyring, fields.get("key", ""))
        principal.require("read")
    except Problem as problem:
        return _sign_in_page(request, destination, problem)
    # Behind a proxy that ends TLS, only the browser's Origin tells that the page came over HTTPS.
    return await _let_in(request, principal, None, destination, request.headers.get("origin", request.scope["scheme"]))


def _sign_in_page(request: Request, destination: str, problem: Problem | None = None) -> Response:
    request.scope["problem_code"] = problem and problem.code
    issuers = [issuer.trust.url for issuer in service_of(request).keyring.issuers if issuer.trust.client_id]
    shown = {"error": problem and problem.detail, "issuers": issuers, "forget": "forget" in request.query_params}
    status = 200 if problem is None else problem.status if problem.passing else 403
    return page(request, "sign_in.html", status, destination=destination, **shown)


async def _let_in(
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


@router.get("/sign-in/start")
async def start_in_a_browser(request: Request, issuer: str = "", destination: Destination = "/") -> Response:
    try:
        chosen, client = _client(request, issuer, on_a_device=False)
        endpoint = httpx.URL(await chosen.address_of("authorization_endpoint"))
    except Problem as problem:
        return _sign_in_page(request, destination, problem)
    state, nonce, verifier = (secrets.token_urlsafe(32) for _ in range(3))
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    path = request.scope["prefix"] + _CALLBACK
    back = urljoin(_own_address(request), path)
    flow = {"issuer": chosen.trust.url, "nonce": nonce, "verifier": verifier, "back": back}
    flow["next"] = destination if len(destination) < _LONGEST_DESTINATION else "/"
    asked = {"response_type": "code", "client_id": client, "redirect_uri": back, "scope": await chosen.scope()}
    asked |= {"state": state, "nonce": nonce, "code_challenge": challenge, "code_challenge_method": "S256"}
    response = redirect(str(endpoint.copy_merge_params(asked)))
    secure = back.startswith("https")
    response.set_cookie(f"treestill_{state}", urlencode(flow), _FLOW_SECONDS, path=path, secure=secure, httponly=True)
    return response


@router.get(_CALLBACK)
async def finish_in_a_browser(request: Request, state: str = "", code: str = "") -> Response:
    """The state names a cookie, so only the browser that began can finish, and each of its tabs can."""
    flow = dict(parse_qsl(request.cookies.get(f"treestill_{state}", "")))
    try:
        if not flow.keys() >= {"issuer", "nonce", "verifier", "back"}:
            raise Problem(403, "sign_in_failed", "This sign-in is too old, or began in another browser. Try again.")
        chosen, client = _client(request, flow["issuer"], on_a_device=False)
        if "error" in request.query_params:
            raise refused(request.query_params)
        if not chosen.trust.is_for(request.query_params.get("iss", flow["issuer"])):
            raise Problem(403, "sign_in_failed", "Another issuer answered than the one that was asked.")
        proof = {"code": code, "code_verifier": flow["verifier"], "redirect_uri": flow["back"]}
        claims = await chosen.redeem(client, flow["nonce"], grant_type="authorization_code", **proof)
        principal = chosen.trust.principal(claims)
        principal.require("read")
    except Problem as problem:
        return _sign_in_page(request, flow.get("next", "/"), problem)
    response = await _let_in(request, principal, claims, flow.get("next", "/"), flow["back"])
    response.delete_cookie(f"treestill_{state}", path=request.scope["prefix"] + _CALLBACK)
    return response


@router.post("/sign-in/device")
async def sign_in_a_device(request: Request) -> Response:
    """Start the flow or, given its `device_code`, ask whether the person has confirmed it."""
    fields = await read_fields(request, _FORM_BYTES)
    chosen, client = _client(request, fields.get("issuer", ""), on_a_device=True)
    if not (code := fields.get("device_code")):
        return json_response(await chosen.post("device_authorization_endpoint", client, scope=await chosen.scope()))
    claims = await chosen.redeem(
        client, None, grant_type="urn:ietf:params:oauth:grant-type:device_code", device_code=code
    )
    principal = request.scope["principal"] = chosen.trust.principal(claims).needing(SCOPES, None)
    secret = await asyncio.to_thread(open_session, service_of(request).database, None, claims)
    return json_response({"session": secret, "name": principal.name}, headers={"Cache-Control": "no-store"})


@router.post("/sign-out/device")
def sign_out_a_device(request: Request) -> Response:
    close_session(service_of(request).database, request.headers.get("authorization", "").partition(" ")[2])
    return json_response({})


def _client(request: Request, url: str, *, on_a_device: bool) -> tuple[Issuer, str]:
    """Return the issuer with this address, or else the first that signs people in, and our id there."""
    for issuer in service_of(request).keyring.issuers:
        client = (issuer.trust.device_client_id if on_a_device else None) or issuer.trust.client_id
        if client and (not url or issuer.trust.is_for(url)):
            return issuer, client
    raise Problem(404, "issuer_not_found", "This server has no such issuer to sign in with. Use a key or a token.")


def _own_address(request: Request) -> str:
    """Our own page's address is right whatever a proxy changes. The issuer checks it against those that it knows."""
    headers = request.headers
    if headers.get("sec-fetch-site") == "same-origin" and "referer" in headers:
        return headers["referer"]
    return f"{headers.get('x-forwarded-proto', request.url.scheme).partition(',')[0]}://{request.url.netloc}"
