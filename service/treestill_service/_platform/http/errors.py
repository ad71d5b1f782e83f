"""Sends every error as an RFC 9457 problem document, or to a person at a browser as a page."""

from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from treestill_service._platform.names import NAME_RULE
from treestill_service._platform.problems import Problem, problem_of

MEDIA_TYPE = "application/problem+json"
# Marks a route, in its `openapi_extra`, whose errors are also spelt as that protocol has them.
KSERVE = "x-kserve-protocol"

_MEANINGS = {
    400: "The request is malformed or incomplete.",
    401: "The request has no valid key or token.",
    403: "The key or token may not do this.",
    404: "There is no such thing.",
    409: "The request is at odds with the current state.",
    410: "It has been erased. `tombstone` says by whom, when and why.",
    413: "The request is past a limit.",
    415: "The body has the wrong media type.",
    422: "The request cannot be used. `detail` names the cause and the cure.",
    429: "Too much is waiting. Try again after `Retry-After` seconds.",
    503: "The database or the black box is not answering. Try again after `Retry-After` seconds.",
    507: "The server's disk is full.",
}
_RETRY_AFTER = {429: "10", 503: "2"}
_PATTERN_MEANINGS = {"name": NAME_RULE, "alias": NAME_RULE, "ref": "use a version number, 'latest' or an alias"}


class ProblemDocument(BaseModel):
    """An RFC 9457 problem document."""

    model_config = ConfigDict(extra="allow")

    type: str = "about:blank"
    title: str = Field(examples=["Not Found"])
    status: int = Field(examples=[404])
    code: str = Field(description="Stable: branch on this.", examples=["model_not_found"])
    detail: str = Field(description="The cause and the cure.", examples=["There is no model 'loans'."])
    request_id: str | None = Field(description="Finds this request in the server's log.")


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe a route's error responses, for its `responses=`."""
    content = {MEDIA_TYPE: {"schema": {"$ref": f"#/components/schemas/{ProblemDocument.__name__}"}}}
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses}


async def answer_error(request: Request, error: Exception) -> Response:
    """The handler of every exception."""
    problem = _translate(request, error)
    headers, path = {}, request.scope["path"]
    if problem.code == "route_not_found" and path.endswith("/") and _methods_at(request, path.rstrip("/")):
        # Without a scheme or a host, which only a proxy in front knows.
        query = request.scope["query_string"].decode("latin-1")
        return RedirectResponse(quote(path.rstrip("/"), safe="/:") + (f"?{query}" if query else ""))
    if problem.status == HTTPStatus.METHOD_NOT_ALLOWED:
        headers["Allow"] = ", ".join(sorted(_methods_at(request, path)))
    if problem.passing:
        headers["Retry-After"] = _RETRY_AFTER[problem.status]
    if problem.status == HTTPStatus.UNAUTHORIZED:
        headers["WWW-Authenticate"] = "Bearer"
    request.scope["problem_code"] = problem.code
    if page := request.app.state.error_page(request, problem, headers):
        return page
    document = ProblemDocument(
        title=HTTPStatus(problem.status).phrase,
        status=problem.status,
        code=problem.code,
        detail=problem.detail,
        request_id=request.scope.get("request_id"),
        **problem.extra,
    )
    content, media_type = document.model_dump(), MEDIA_TYPE
    if KSERVE in (getattr(request.scope.get("route"), "openapi_extra", None) or ()):
        content["error"] = problem.detail
        # KServe's client reads an error only as plain JSON. Other programs keep the media type that they were promised.
        if "content-type" not in request.headers or request.headers.get("accept") == "application/json":
            media_type = "application/json"
    return Response(orjson.dumps(content), problem.status, headers, media_type)


def _methods_at(request: Request, path: str) -> set[str]:
    routes = (route for route in iter_route_contexts(request.app.routes) if route.path_regex.match(path))
    methods = {method for route in routes for method in route.methods or ()}
    return methods | {"HEAD"} if "GET" in methods else methods


def _translate(request: Request, error: Exception) -> Problem:
    if isinstance(error, RequestValidationError):
        return Problem(422, "invalid_request", " ".join(dict.fromkeys(map(_describe, error.errors()[:5]))))
    if not isinstance(error, HTTPException):
        return problem_of(error)
    asked = f"{request.method} {request.scope['path']:.200}"
    if error.status_code == HTTPStatus.NOT_FOUND:
        return Problem(404, "route_not_found", f"There is no route {asked}. /docs lists the routes.")
    if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
        return Problem(405, "method_not_allowed", f"{asked} is not offered. The Allow header lists the methods.")
    return Problem(error.status_code, "invalid_request", str(error.detail))


def _describe(fault: dict[str, Any]) -> str:
    source, *steps = fault["loc"]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step:.60}" for step in steps).lstrip(".")
    subject = f"'{place}' in the {source}" if place else f"The {source}"
    if fault["type"] == "missing":
        return f"{subject} is required."
    if fault["type"] == "extra_forbidden":
        return f"{subject} is not a known field. /docs lists the fields."
    if fault["type"] == "string_pattern_mismatch" and place in _PATTERN_MEANINGS:
        return f"{subject} cannot be {fault['input']!r:.80}: {_PATTERN_MEANINGS[place]}."
    return f"{subject}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}."
