"""The upload form. It works without its script, which adds live progress and keeps the chosen files."""

import asyncio
import json
import re
from functools import partial
from typing import Any, get_args

import orjson
from fastapi import Request, Response

from treestill._base import Algorithm
from treestill_service._distillations.submitting import admit, submit_form
from treestill_service._platform.access.guards import MayDistill, MayRead
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.http.multipart import Form
from treestill_service._platform.http.routing import page_router, service_of
from treestill_service._platform.jobs.queries import ROLES
from treestill_service._platform.jobs.shapes import Job
from treestill_service._platform.names import NAME_PATTERN, NAME_RULE
from treestill_service._platform.problems import Problem
from treestill_service._platform.web.forms import Entries, form_page, form_spec, start_job
from treestill_service._platform.web.hints import chosen_config

router = page_router()

_FORM = form_spec(ROLES, ("name", "algorithm", "max_leaves", "score_columns", "config"))


@router.get("/upload")
async def show_upload_form(request: Request, _: MayRead, __: MayDistill, config: str = "") -> Response:
    """The query fills in the fields, and may add a choice that a failed job offered."""
    entries = dict(request.query_params)
    if choice := chosen_config(request.query_params):
        earlier = Form(fields={"config": config.encode()} if config.strip() else {}).json_object("config") or {}
        for key in ("inputs", "levels"):
            if isinstance(choice.get(key), dict) and isinstance(earlier.get(key), dict):
                choice[key] = earlier[key] | choice[key]
        entries["config"] = json.dumps(earlier | choice, ensure_ascii=False)
    return await _form_page(request, entries)


@router.post("/upload")
async def upload(request: Request, principal: MayRead, _: MayDistill) -> Response:
    return await start_job(request, _FORM, partial(_submit, principal), partial(_form_page, request))


async def _submit(principal: Principal, request: Request, form: Form) -> Job:
    name = form.text("name") or ""
    if not re.fullmatch(NAME_PATTERN, name):
        raise Problem(422, "invalid_request", f"The model cannot be called {name!r:.80}: {NAME_RULE}.")
    principal.require("distill", name)
    config = _config_of(form)
    if "model" not in form.files and "score_columns" not in config:
        raise Problem(422, "missing_file", "Choose a model file, or name the table’s score columns.")
    last_move_seen = await asyncio.to_thread(admit, service_of(request), name)
    # The name is in no path here, so it must be part of what the idempotency key stands for.
    as_the_api_takes_it = Form(form.files, {"config": orjson.dumps(config), "name": name.encode()})
    return await submit_form(request, principal, name, as_the_api_takes_it, last_move_seen)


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


async def _form_page(request: Request, entries: Entries, problem: Problem | None = None) -> Response:
    return form_page(request, "upload.html", entries, problem, algorithms=get_args(Algorithm))
