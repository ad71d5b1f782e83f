"""Calls the busiest routes without FastAPI's general solver, which costs about as much as an explanation."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from treestill_service._http.access import guards_of

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


def with_shortcut(route: APIRoute, handle: Handler) -> Handler:
    """Suits a coroutine that takes only the request, its principal, path parameters and a JSON `body`.

    Any other route is left to `handle`, and so is any request that is not valid, so errors have one source.
    """
    endpoint, needs, body_field = route.endpoint, route.dependant, route.body_field
    signature = inspect.signature(endpoint)
    principals = [needed.name for needed in needs.dependencies if needed.name]
    supplied = {"request", "body", *principals, *(field.name for field in needs.path_params)}
    if not (
        body_field
        and inspect.iscoroutinefunction(endpoint)
        and signature.return_annotation is Response
        and signature.parameters.keys() == supplied
        and len(guards_of(route)) == len(needs.dependencies)
    ):
        return handle

    async def call(request: Request) -> Response:
        if not await request.body():
            return await handle(request)
        checked = {field.name: field.validate(request.path_params[field.alias]) for field in needs.path_params}
        checked["body"] = body_field.validate(await request.json())
        if any(errors for _, errors in checked.values()):
            return await handle(request)
        arguments = {name: value for name, (value, _) in checked.items()}
        response: Response = await endpoint(
            request=request, **arguments, **dict.fromkeys(principals, request.scope["principal"])
        )
        return response

    return call
