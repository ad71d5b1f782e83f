"""What every route does before its own code runs, and how it answers."""

from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from starlette.convertors import StringConvertor, register_url_convertor

from treestill_service._platform.access.guards import guards_of
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.json_bodies import read_json
from treestill_service._platform.problems import Problem
from treestill_service._platform.service import Service

_MARKS_OF_A_LIST = {"limit", "since", "format"}
# What a form leaves in the address of the page that follows it.
_NOTES_TO_A_PAGE = ("moved", "resume")


class _WithoutVerb(StringConvertor):
    """Keeps `loans:explain` from being taken for a model's name."""

    regex = "[^/:]+"


register_url_convertor("without_verb", _WithoutVerb())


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


def answers_with(*media_types: str, binary: bool = False) -> dict[int | str, dict[str, Any]]:
    """Describe an answer that is a file, for a route's `responses=`."""
    schema = {"type": "string", "format": "binary"} if binary else {"type": "string"}
    return {200: {"content": {media_type: {"schema": schema} for media_type in media_types}}}


def saved_as(name: str, disposition: str = "attachment") -> dict[str, str]:
    return {"Content-Disposition": f'{disposition}; filename="{name}"'}


class _Route(APIRoute):
    """Checks access before any of the body is read, and reads a JSON body strictly and within its limit."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        guards = guards_of(self)
        takes_json = getattr(self.body_field and self.body_field.field_info, "media_type", "") == "application/json"
        asked = [field.alias for field in get_flat_params(self.dependant) if isinstance(field.field_info, params.Query)]
        is_list = not _MARKS_OF_A_LIST.isdisjoint(asked)
        passed_over = () if self.include_in_schema else _NOTES_TO_A_PAGE

        async def guarded(request: Request) -> Response:
            for guard in guards:
                await guard(request)
            if is_list:
                _refuse_unknown_filters(request, asked, passed_over)
            if takes_json:
                await read_json(request, needs_media_type=self.strict_content_type is not False)
            return await handle(request)

        return guarded


def _refuse_unknown_filters(request: Request, known: list[str], passed_over: tuple[str, ...]) -> None:
    """Ignored, a misspelt filter would pass other records off as the ones asked for."""
    for name in request.query_params:
        if name not in known and name not in passed_over:
            raise Problem(422, "invalid_request", f"Unknown parameter {name!r:.60}. They are: {', '.join(known)}.")
        if len(request.query_params.getlist(name)) > 1:
            raise Problem(422, "invalid_request", f"The parameter '{name}' is given twice. Ask for one at a time.")
