"""Turns a template or an error into a page, with the headers that every page sends."""

import contextlib
import re
import secrets
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import FileSystemLoader

from treestill._base import listed, size_in_words
from treestill._render import template_environment, value_words
from treestill_service._platform.problems import Problem
from treestill_service._platform.web.hints import hint_in

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # With "no-referrer", a browser would send our own forms with a null Origin.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_FOR_PROGRAMS = ("/v1/", "/healthz", "/readyz", "/metrics")
# Signing in leads back with a GET, which these forms' own addresses do not take.
_PAGES_OF_FORMS = {
    **dict.fromkeys(("approvals", "promotions"), "/models/{name}?version={ref}&resume#review"),
    "description": "/models/{name}?resume#about",
    "cancel": "/jobs/{id}",
}
# Templates write paths from the root. Users' text cannot match, since its quotes and brackets are escaped.
_BEFORE_A_PATH = re.compile(r'(\s(?:href|src|action|formaction|data-(?:live|page|embed))=")(?=/[^<>]*>)')
_WHOLE_MESSAGES = {
    "route_not_found": "There is no page at this address.",
    "method_not_allowed": "This address cannot be opened in that way. Go back, and use the page’s own buttons.",
    "unsupported_media_type": "The form did not arrive as its page sends it. Load the page again.",
    "idempotency_key_reused": (
        "This form has already been sent with other files or values, and that was accepted. "
        "Send it again if you want both."
    ),
}


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    asked = {"principal": request.scope.get("principal"), "method": request.method}
    html = _templates.get_template(template).render(asked, **values)
    if prefix := request.scope.get("prefix"):
        html = _BEFORE_A_PATH.sub(rf"\g<1>{prefix}", html)
    return HTMLResponse(html, status, _HEADERS)


def redirect(path: str) -> Response:
    return RedirectResponse(path, HTTPStatus.SEE_OTHER)


def accepts_pages(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def error_page(request: Request, problem: Problem, headers: dict[str, str]) -> Response | None:
    """Return None where a problem document is due. Some HTTP libraries ask for HTML too, so the API sends none."""
    path = request.scope["path"]
    is_opened_in_a_browser = request.headers.get("sec-fetch-dest") == "document"
    is_page = is_opened_in_a_browser or (accepts_pages(request) and not path.startswith(_FOR_PROGRAMS))
    if problem.status == HTTPStatus.UNAUTHORIZED and is_page:
        query = request.scope["query_string"].decode("latin-1")
        wanted = request.scope["prefix"] + quote(path) + (f"?{query}" if query else "")
        if request.method == "POST" and (back := _PAGES_OF_FORMS.get(path.rpartition("/")[2])):
            with contextlib.suppress(KeyError):
                wanted = request.scope["prefix"] + quote(back.format_map(request.path_params), safe="/?=&#")
        elif request.method == "POST" and "draft" in request.query_params:
            wanted += "&resume"
        return redirect("/sign-in?" + urlencode({"next": wanted}))
    if not is_page:
        return None
    title, request_id = HTTPStatus(problem.status).phrase, request.scope.get("request_id")
    title = problem.code.replace("_", " ").capitalize() if "tombstone" in problem.extra else title
    shown = {"title": title, "problem": problem, "request_id": request_id, "model": request.path_params.get("name")}
    response = page(request, "error.html", problem.status, **shown)
    response.headers.update(headers)
    return response


def for_people(problem: Problem) -> str:
    """Leave out the advice that only a program can follow. A config can be typed into a form, so that stays."""
    cause = problem.detail if "choices" in problem.extra else problem.extra.get("cause", problem.detail)
    return _WHOLE_MESSAGES.get(problem.code, cause).removeprefix("instances[0]: ")  # A form has only one row.


def _moment(moment: datetime | str) -> str:
    known = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return f"{known.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


_templates = template_environment(FileSystemLoader(sorted(Path(__file__).parents[2].glob("_*/**/templates"))))
_templates.filters |= {"listed": listed, "moment": _moment, "size": size_in_words, "value": value_words}
_templates.filters |= {"for_people": for_people, "hint_in": hint_in}
_templates.globals |= {"RELEASE": version("treestill"), "new_token": partial(secrets.token_hex, 16)}
