"""What every route does before its own code runs, and how it answers."""

from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from treestill._base import size_in_words
from treestill_service._base.problems import Problem
from treestill_service._http.access import guards_of
from treestill_service._http.errors import problems
from treestill_service._runtime.lifetime import Runtime


def api_router(tag: str) -> APIRouter:
    """Return a router for one group of routes."""
    return APIRouter(
        tags=[tag],
        route_class=_Route,
        responses=problems(401, 403, 422, 503),
        generate_unique_id_function=lambda route: route.name,
    )


def page_router() -> APIRouter:
    """Return a router for pages of the web view, which the OpenAPI spec leaves out."""
    return APIRouter(route_class=_Route, include_in_schema=False)


def runtime_of(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


def json_response(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Send `content` as it is, unchecked. An `orjson.Fragment` in it goes out byte for byte as it was stored."""
    return Response(orjson.dumps(content), status, headers, "application/json")


def declared_length(request: Request) -> int:
    return int(request.headers.get("content-length", 0))


class _Route(APIRoute):
    """Checks access before any of the body is read, and reads a JSON body strictly and within its limit."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        guards = guards_of(self)
        takes_json = getattr(self.body_field and self.body_field.field_info, "media_type", "") == "application/json"

        async def guarded(request: Request) -> Response:
            for guard in guards:
                await guard(request)
            if takes_json:
                await read_json(request)
            return await handle(request)

        return guarded


async def read_json(request: Request) -> Any:
    """Parse the body into the request's own cache, where FastAPI finds it. An empty one is None."""
    limit = runtime_of(request).settings.max_request_bytes
    body = bytearray()
    try:
        if declared_length(request) <= limit:
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    break
    except ClientDisconnect:
        raise Problem(400, "incomplete_request", "The connection closed before the body had arrived.") from None
    if max(len(body), declared_length(request)) > limit:
        cure = "Send fewer instances at a time, or raise TREESTILL_MAX_REQUEST_BYTES."
        raise Problem(413, "limit_exceeded", f"The body is larger than the limit of {size_in_words(limit)}. {cure}")
    request._body = bytes(body)  # noqa: SLF001
    if body:
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise Problem(415, "unsupported_media_type", "Send the body with 'Content-Type: application/json'.")
        request._json = parse_json(await request.body(), "The body")  # noqa: SLF001
    return await request.json() if body else None


def parse_json(text: bytes, what: str) -> Any:
    try:
        return orjson.loads(text.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        hint = "JSON is UTF-8, quotes its names, and has null where Python has NaN."
        raise Problem(422, "invalid_json", f"{what} is not valid JSON: {error}. {hint}") from None
