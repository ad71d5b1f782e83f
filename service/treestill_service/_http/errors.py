"""Sends every error as an RFC 9457 problem document, or to a person at a browser as a page."""

from http import HTTPStatus
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from treestill_service._base.names import NAME_RULE
from treestill_service._base.problems import Problem, problem_of

MEDIA_TYPE = "application/problem+json"

_MEANINGS = {
    400: "The request is malformed or incomplete.",
    401: "The request has no valid key.",
    403: "The key may not do this.",
    404: "There is no such thing.",
    409: "The request is at odds with the current state.",
    410: "It has been erased. `tombstone` says by whom, when and why.",
    413: "The request is past a limit.",
    415: "The body has the wrong media type.",
    422: "The request cannot be used. `detail` names the cause and the cure.",
    429: "Too much is waiting. Try again after `Retry-After` seconds.",
    503: "The database is not answering. Try again after `Retry-After` seconds.",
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
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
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
    return Response(orjson.dumps(document.model_dump()), problem.status, headers, MEDIA_TYPE)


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
