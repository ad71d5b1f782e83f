"""Style sheets, scripts and the API docs. They are the same on every installation, so they need no key."""

from functools import cache
from importlib.resources import files
from pathlib import PurePath

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from treestill_service._platform.http.routing import page_router
from treestill_service._platform.web.layout import page

router = page_router()

_FILES = {
    **{file.name: file for file in (files("treestill_service._platform.web") / "static").iterdir()},
    **{name: files("fastapi_swagger.resources") / name for name in ("swagger-ui.css", "swagger-ui-bundle.js")},
    "report.css": files("treestill._render") / "templates" / "report.css",
}
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@router.get("/static/{file}")
def get_asset(request: Request, file: str) -> Response:
    """Pages put the release in the query, so an upgrade is never met by an old copy. A script's import has none."""
    if file not in _FILES:
        raise HTTPException(404)
    headers = {"Cache-Control": "max-age=3600" if request.url.query else "no-cache"}
    return Response(_content_of(file), headers=headers, media_type=_MEDIA_TYPES[PurePath(file).suffix])


@router.get("/docs")
def show_api_docs(request: Request) -> Response:
    return page(request, "api_docs.html")


@cache
def _content_of(file: str) -> bytes:
    return _FILES[file].read_bytes()
