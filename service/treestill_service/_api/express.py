"""Takes a request for explanations straight to its route. FastAPI's general way there costs a fifth of it."""

import re
from types import SimpleNamespace

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from treestill_service._api.explanations import ExplanationRequest, create_explanations
from treestill_service._base.names import NAME_PATTERN, REF_PATTERN
from treestill_service._http.access import Requires
from treestill_service._http.json_bodies import read_json
from treestill_service._http.parameters import VERSION_PATH

_ROUTE = SimpleNamespace(path_format=f"{VERSION_PATH}/explanations")
_PATH = re.compile(
    _ROUTE.path_format.format(name=f"(?P<name>{NAME_PATTERN[1:-1]})", ref=f"(?P<ref>{REF_PATTERN[1:-1]})")
)
_GUARD = Requires("explain")


class Express:
    """Any other request goes the usual way. A body that is not valid raises what FastAPI would."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (scope["method"] == "POST" and (match := _PATH.fullmatch(scope["path"]))):
            return await self._app(scope, receive, send)
        scope["route"], scope["path_params"] = _ROUTE, match.groupdict()
        request = Request(scope, receive)
        principal = await _GUARD(request)
        document = await read_json(request)
        if document is None:
            raise RequestValidationError([{"type": "missing", "loc": ("body",)}])
        try:
            body = ExplanationRequest.model_validate(document)
        except ValidationError as error:
            faults = [fault | {"loc": ("body", *fault["loc"])} for fault in error.errors()]
            raise RequestValidationError(faults) from None
        response = await create_explanations(request, principal, match["name"], match["ref"], body)
        return await response(scope, receive, send)
