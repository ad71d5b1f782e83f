"""Keeps other sites' pages from acting through a user's browser, and a server without keys on this machine."""

import re

from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from treestill_service._platform.access.keyring import FIRST_KEY, Keyring
from treestill_service._platform.problems import Problem

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)


def require_own_page(request: Request) -> None:
    """Let a cookie change something only when the browser says that one of this server's pages asked."""
    headers = request.headers
    if request.method not in _SAFE_METHODS and not ("origin" in headers or "sec-fetch-site" in headers):
        raise _cross_site()
    refuse_other_sites(request)


def refuse_other_sites(request: Request) -> None:
    """Prefer Sec-Fetch-Site, sent over HTTPS and to loopback: Origin is compared with Host, which proxies change."""
    if request.method not in _SAFE_METHODS:
        site = request.headers.get("sec-fetch-site")
        if site != "same-origin" if site else _has_foreign_origin(request.headers):
            raise _cross_site()


class LocalOnly:
    """Without keys, answers only to this machine's names. A foreign one means a proxy, or DNS rebinding."""

    def __init__(self, app: ASGIApp, keyring: Keyring) -> None:
        self._app, self._keyring = app, keyring

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._keyring.required:
            try:
                _require_local(Request(scope))
            except Problem:
                await self._keyring.refresh()
                if not self._keyring.required:
                    raise
        await self._app(scope, receive, send)


def _require_local(request: Request) -> None:
    if not _LOOPBACK_HOST.fullmatch(request.headers.get("host", "")):
        detail = f"This server has no API key, so it answers only as localhost, 127.0.0.1 or [::1]. {FIRST_KEY}"
        raise Problem(403, "foreign_host", detail)
    if _has_foreign_origin(request.headers):
        raise _cross_site()
    refuse_other_sites(request)


def _has_foreign_origin(headers: Headers) -> bool:
    origin, host = headers.get("origin"), headers.get("host", "").lower()
    return origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")


def _cross_site() -> Problem:
    cure = "Use Treestill's own pages, or call the API from a program. A proxy must pass on the Host header."
    return Problem(403, "foreign_origin", f"The request did not come from one of this server's pages. {cure}")
