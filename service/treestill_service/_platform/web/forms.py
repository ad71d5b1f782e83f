"""What the pages' forms have in common: reading one, telling when it is sent twice, and starting a job."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl

from fastapi import Request, Response
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect

from treestill._base import TreestillError, size_in_words
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.http.json_bodies import declared_length, too_long
from treestill_service._platform.http.multipart import Form, FormSpec, receive_form
from treestill_service._platform.http.routing import json_response, service_of
from treestill_service._platform.jobs.shapes import Job
from treestill_service._platform.problems import Problem, problem_of
from treestill_service._platform.web.layout import accepts_pages, for_people, page, redirect

ROW_FORM_BYTES = 4 * 2**20
_FIELDS_PER_COLUMN = 20
_WHOLE_ROWS = ("row", "offer", "searched")
Entries = dict[str, str]


async def read_fields(request: Request, most_bytes: int) -> dict[str, str]:
    """A browser always declares a form's length, so nothing need be read to refuse one."""
    if "transfer-encoding" in request.headers or declared_length(request) > most_bytes:
        limit = size_in_words(most_bytes)
        raise Problem(413, "limit_exceeded", f"The form must declare its length, which is at most {limit}.")
    try:
        return parse_fields(request, (await request.body()).decode(errors="replace"))
    except ClientDisconnect:
        raise Problem(400, "incomplete_request", "The connection closed before the form had arrived.") from None


def parse_fields(request: Request, text: str) -> dict[str, str]:
    settings = service_of(request).settings
    most = _FIELDS_PER_COLUMN * settings.max_table_columns
    if text.count("&") >= most:
        raise Problem(413, "limit_exceeded", f"The form is past the limit of {most:,} fields.")
    fields = dict(parse_qsl(text, keep_blank_values=True))
    for name, value in fields.items():
        if len(value) > settings.max_text_characters and name not in _WHOLE_ROWS:
            raise too_long("One of the form's fields", len(value), settings.max_text_characters)
    return fields


def sent_once(principal: Principal, posted: Mapping[str, str], content: Any) -> IdempotencyKey | None:
    """A form with a `token` that is sent twice with the same content makes one record."""
    if not (token := posted.get("token")):
        return None
    digest = IdempotencyKey.of(principal.identity, "", [token, content]).request_sha256
    return IdempotencyKey(principal.identity or "", f"form {digest}", digest)


def form_spec(files: tuple[str, ...], fields: tuple[str, ...]) -> FormSpec:
    parts: dict[str, dict[str, Any]] = {name: {} for name in (*fields, "token")}
    return FormSpec(files=dict.fromkeys(files, ""), fields=parts, required=("data",))


def form_page(request: Request, template: str, entries: Entries, problem: Problem | None, **values: Any) -> Response:
    shown = {"entries": entries, "error": problem and for_people(problem)}
    status = problem.status if problem else 200
    return page(request, template, status, settings=service_of(request).settings, **shown, **values)


async def start_job(
    request: Request,
    spec: FormSpec,
    submit: Callable[[Request, Form], Awaitable[Job]],
    show_form: Callable[[Entries, Problem], Awaitable[Response]],
) -> Response:
    """Receive the form and lead on to its job. A refusal comes with the form, or to the page's script as a problem."""
    entries = {}
    try:
        async with receive_form(request, spec) as form:
            entries = {field: form.text(field) or "" for field in spec.fields}
            job = await submit(_keyed(request, entries["token"]), form)
    except TreestillError as error:
        problem = problem_of(error)
        if accepts_pages(request):
            return await show_form(entries, problem)
        raise Problem(problem.status, problem.code, for_people(problem)) from None
    return redirect(f"/jobs/{job.id}") if accepts_pages(request) else json_response({"id": job.id}, 202)


def _keyed(request: Request, token: str) -> Request:
    """A form cannot set a header, so its token stands in for the Idempotency-Key."""
    scope = dict(request.scope)
    if token:
        MutableHeaders(scope=scope)["Idempotency-Key"] = token.encode().decode("latin-1")
    return Request(scope)
