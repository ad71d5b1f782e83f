"""Takes a valid request for explanations straight to its route. FastAPI's general way there costs a fifth of it."""

import re
from types import SimpleNamespace

from fastapi import Request
from pydantic import ValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treestill_service._api.explanations import ExplanationRequest, create_explanations
from treestill_service._base.names import NAME_PATTERN, REF_PATTERN
from treestill_service._http.access import Requires
from treestill_service._http.parameters import VERSION_PATH
from treestill_service._http.routing import read_json

_ROUTE = SimpleNamespace(path=f"{VERSION_PATH}/explanations")
_PATH = re.compile(_ROUTE.path.format(name=f"(?P<name>{NAME_PATTERN[1:-1]})", ref=f"(?P<ref>{REF_PATTERN[1:-1]})"))
_GUARD = Requires("explain")


class Express:
    """Any other request, and one whose body is not valid, goes the usual way, so that errors have one source."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (scope["method"] == "POST" and (match := _PATH.fullmatch(scope["path"]))):
            return await self._app(scope, receive, send)
        scope["route"], scope["path_params"] = _ROUTE, match.groupdict()
        request = Request(scope, receive)
        principal = await _GUARD(request)
        try:
            body = ExplanationRequest.model_validate(await read_json(request))
        except ValidationError:
            return await self._app(scope, _again(await request.body(), receive), send)
        response = await create_explanations(request, principal, match["name"], match["ref"], body)
        return await response(scope, receive, send)


def _again(body: bytes, receive: Receive) -> Receive:
    unsent: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unsent.pop() if unsent else await receive()

    return replay
