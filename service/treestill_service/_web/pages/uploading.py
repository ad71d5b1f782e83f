"""The upload form, and the page that follows a job. Both work without their script, which adds live progress."""

import asyncio
import re
from typing import Any, get_args

import orjson
from fastapi import Request, Response

from treestill._base import Algorithm, TreestillError
from treestill_service._actions.follow_job import cancel_visible_job, visible_job
from treestill_service._actions.submit import admit
from treestill_service._base.names import NAME_PATTERN, NAME_RULE
from treestill_service._base.problems import Problem, problem_of
from treestill_service._http.access import MayDistill, MayRead
from treestill_service._http.multipart import Form, FormSpec, receive_form
from treestill_service._http.parameters import RecordId
from treestill_service._http.routing import json_response, page_router, runtime_of
from treestill_service._http.submitting import submit_form
from treestill_service._store.jobs import Role
from treestill_service._web.layout import accepts_pages, page, redirect

router = page_router()

_FORM = FormSpec(
    files=dict.fromkeys(get_args(Role), ""),
    fields={name: {} for name in ("name", "algorithm", "max_leaves", "score_columns", "config")},
    required=("data",),
)


@router.get("/upload")
def show_upload_form(request: Request, _: MayRead, __: MayDistill, name: str = "") -> Response:
    return _form_page(request, {"name": name})


@router.post("/upload")
async def upload(request: Request, principal: MayRead, _: MayDistill) -> Response:
    entries = {}
    try:
        async with receive_form(request, _FORM) as form:
            entries = {field: form.text(field) or "" for field in _FORM.fields}
            name = entries["name"]
            if not re.fullmatch(NAME_PATTERN, name):
                raise Problem(422, "invalid_request", f"The model cannot be called {name!r:.80}: {NAME_RULE}.")
            principal.require("distill", name)
            last_move_seen = await asyncio.to_thread(admit, runtime_of(request), name)
            as_the_api_takes_it = Form(form.files, {"config": orjson.dumps(_config_of(form))})
            job = await submit_form(request, principal, name, as_the_api_takes_it, last_move_seen)
    except TreestillError as error:
        if not accepts_pages(request):
            raise
        return _form_page(request, entries, problem_of(error))
    return redirect(f"/jobs/{job.id}") if accepts_pages(request) else json_response({"id": job.id}, 202)


@router.get("/jobs/{id}")
def show_job(request: Request, principal: MayRead, job_id: RecordId) -> Response:
    job = visible_job(runtime_of(request).database, principal, job_id)
    if job.status == "succeeded":
        return redirect(f"/models/{job.model}/trees/{job.version}{'?reused=true' if job.reused else ''}")
    return page(request, "job.html", job=job)


@router.post("/jobs/{id}/cancel")
def cancel(request: Request, principal: MayDistill, job_id: RecordId) -> Response:
    return redirect(f"/jobs/{cancel_visible_job(runtime_of(request).database, principal, job_id).id}")


def _config_of(form: Form) -> dict[str, Any]:
    """Join the form's own settings with those given as JSON."""
    config, algorithm, leaves = form.json_object("config") or {}, form.text("algorithm"), form.text("max_leaves")
    chosen: dict[str, Any] = {"algorithm": algorithm} if algorithm else {}
    if leaves:
        chosen["max_leaves"] = int(leaves) if re.fullmatch("[0-9]{1,9}", leaves) else leaves
    if scores := [name.strip() for name in (form.text("score_columns") or "").split(",") if name.strip()]:
        chosen["score_columns"] = scores
    for key in chosen.keys() & config.keys():
        if chosen[key] != config[key]:
            raise Problem(422, "invalid_config", f"'{key}' has one value in its field and another in the JSON.")
    return config | chosen


def _form_page(request: Request, entries: dict[str, str], problem: Problem | None = None) -> Response:
    shown = {"entries": entries, "error": problem and problem.detail, "settings": runtime_of(request).settings}
    return page(request, "upload.html", problem.status if problem else 200, algorithms=get_args(Algorithm), **shown)
