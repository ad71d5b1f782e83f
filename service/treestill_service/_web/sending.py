"""What the forms that send files, and so start a job, have in common."""

import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import Request, Response
from starlette.datastructures import MutableHeaders

from treestill._base import TreestillError
from treestill_service._base.documents import Job
from treestill_service._base.problems import Problem, problem_of
from treestill_service._http.multipart import Form, FormSpec, receive_form
from treestill_service._http.routing import json_response, runtime_of
from treestill_service._web.layout import accepts_pages, page, redirect
from treestill_service._web.messages import for_people

Entries = dict[str, str]


def form_spec(files: tuple[str, ...], fields: tuple[str, ...]) -> FormSpec:
    parts: dict[str, dict[str, Any]] = {name: {} for name in (*fields, "token")}
    return FormSpec(files=dict.fromkeys(files, ""), fields=parts, required=("data",))


def form_page(request: Request, template: str, entries: Entries, problem: Problem | None, **values: Any) -> Response:
    shown = {"entries": entries, "error": problem and for_people(problem), "token": secrets.token_hex(16)}
    status = problem.status if problem else 200
    return page(request, template, status, settings=runtime_of(request).settings, **shown, **values)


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
