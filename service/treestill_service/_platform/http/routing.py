"""What every route does before its own code runs, and how it answers."""

from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from treestill_service._platform.access.guards import guards_of
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.json_bodies import read_json
from treestill_service._platform.service import Service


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


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def json_response(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Send `content` as it is, unchecked. An `orjson.Fragment` in it goes out byte for byte as it was stored."""
    return Response(orjson.dumps(content), status, headers, "application/json")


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
                await read_json(request, needs_media_type=self.strict_content_type is not False)
            return await handle(request)

        return guarded
