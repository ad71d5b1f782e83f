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

# The config keys that have fields of their own.
_NUMBERS, _LISTS = ("max_leaves", "cutoff"), ("score_columns", "classes", "group_by", "prohibited")
_SETTINGS = ("algorithm", "target", *_NUMBERS, *_LISTS)
_FORM = form_spec(ROLES, ("name", "config", *_SETTINGS))


@router.get("/upload")
async def show_upload_form(request: Request, _: MayRead, __: MayDistill, config: str = "") -> Response:
    """The query fills in the fields, and may add a choice that a failed job offered."""
    entries = dict(request.query_params)
    if (choice := chosen_config(request.query_params)) or config:
        earlier = Form(fields={"config": config.encode()} if config.strip() else {}).json_object("config") or {}
        for key in ("inputs", "levels"):
            if isinstance(choice.get(key), dict) and isinstance(earlier.get(key), dict):
                choice[key] = earlier[key] | choice[key]
        rest = earlier | choice
        for key in rest.keys() & _SETTINGS:  # What its own field cannot spell stays in the JSON.
            text = ", ".join(map(str, rest[key])) if isinstance(rest[key], list) else str(rest[key])
            entries[key] = text if text and _setting(key, text) == rest[key] else ""
        rest = {key: value for key, value in rest.items() if not (key in _SETTINGS and entries[key])}
        entries["config"] = json.dumps(rest, ensure_ascii=False) if rest else ""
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
    config = form.json_object("config") or {}
    chosen = {key: _setting(key, text) for key in _SETTINGS if (text := form.text(key))}
    for key in chosen.keys() & config.keys():
        if chosen[key] != config[key]:
            raise Problem(422, "invalid_config", f"'{key}' has one value in its field and another in the JSON.")
    return config | chosen


def _setting(key: str, text: str) -> Any:
    """Text that is no number is left for the config to refuse."""
    if key in _NUMBERS and re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,20}", text):
        return float(text) if "." in text else int(text)
    return [name.strip() for name in text.split(",") if name.strip()] if key in _LISTS else text.strip()


async def _form_page(request: Request, entries: Entries, problem: Problem | None = None) -> Response:
    return form_page(request, "upload.html", entries, problem, algorithms=get_args(Algorithm))
