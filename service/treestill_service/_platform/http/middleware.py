"""Gives each request an id, a line in the log and a place in the metrics, answers HEAD, and lets no error escape."""

import random
import re
import time

import structlog
from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treestill_service._platform.callers import Callers, current_callers
from treestill_service._platform.http.errors import answer_error
from treestill_service._platform.logs import log, log_failure
from treestill_service._platform.metrics import REQUEST_SECONDS

_USABLE_ID = re.compile(rb"[A-Za-z0-9_.:-]{1,100}")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_PROBES = ("/healthz", "/readyz", "/metrics")


class Observer:
    """It also puts the `prefix` that a proxy strips before each Location, so that routes need not know of it."""

    def __init__(self, app: ASGIApp, prefix: str = "") -> None:
        self._app, self._prefix = app, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status, method = time.perf_counter(), 0, scope["method"]
        if method == "HEAD":
            scope, send = {**scope, "method": "GET"}, _headers_only(send)
        request_id = scope["request_id"] = _request_id(scope)
        scope["prefix"] = self._prefix
        current_callers.set(Callers([scope["caller"]]) if "caller" in scope else None)
        structlog.contextvars.bind_contextvars(request_id=request_id)

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                marks = [(b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]
                message["headers"] = [*message.get("headers", ()), *marks]
                if self._prefix and (headers := MutableHeaders(scope=message)).get("location", "").startswith("/"):
                    headers["location"] = self._prefix + headers["location"]
            await send(message)

        try:
            await self._app(scope, receive, send_marked)
        except Exception as error:
            if status:
                # Left unfinished, the response is cut off, so the client cannot take a part for the whole.
                log_failure("response_broken_off", error)
            else:
                response = await answer_error(Request(scope), error)
                await response(scope, receive, send_marked)
        finally:
            _observe(scope, method, status, time.perf_counter() - started)


def _headers_only(send: Send) -> Send:
    """End the response at once, which also stops one that streams."""

    async def send_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            await send(message)
            await send({"type": "http.response.body"})

    return send_headers


def _request_id(scope: Scope) -> str:
    given = next((value for name, value in scope["headers"] if name == b"x-request-id"), b"")
    return given.decode() if _USABLE_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"


def _observe(scope: Scope, method: str, status: int, seconds: float) -> None:
    """Record the route's template and never the URL, whose query can hold feature values."""
    route = getattr(scope.get("route"), "path_format", "unmatched")
    method = method if method in _METHODS else "OTHER"
    REQUEST_SECONDS.labels(method, route, status).observe(seconds)
    facts = {
        "model": scope.get("path_params", {}).get("name") if status < 400 else None,
        "key": getattr(scope.get("principal"), "name", None),
        "code": scope.get("problem_code"),
    }
    write = log.debug if route in _PROBES and status < 400 else log.info
    known = {name: value for name, value in facts.items() if value}
    write("request", method=method, route=route, status=status, ms=round(seconds * 1000, 1), **known)
