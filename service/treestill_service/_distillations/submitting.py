"""Turns a distillation form, be it the API's or the upload page's, into a queued job."""

import asyncio
import re
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from fastapi import Request

from treestill._base import Config, check_model_or_scores
from treestill._gate import Gate
from treestill_service._distillations.job import DISTILLATION, JobRequest
from treestill_service._governance.queries.moves import refuse_reserved
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.database.connections import Connection
from treestill_service._platform.database.files import Upload
from treestill_service._platform.http.multipart import Form, missing_file
from treestill_service._platform.jobs.queries import Role
from treestill_service._platform.jobs.shapes import Job
from treestill_service._platform.jobs.submitting import queue_job, refuse_if_full
from treestill_service._platform.names import NAME_PATTERN, NAME_RULE, REF_PATTERN
from treestill_service._platform.problems import Problem
from treestill_service._platform.service import Service
from treestill_service._versions.queries.aliases import aliases_of, last_move_id
from treestill_service._versions.queries.versions import LATEST, find_version, require_files

_MOST_TAGS = 50
_TAG_NAME = r"[^=\x00-\x1f]{1,100}"
_TAG_VALUE = r"[^\x00]{0,1000}"


@dataclass(frozen=True, kw_only=True)
class Orders:
    """What a form asks for besides its files and config. `base` and `baseline` are refs."""

    base: str | None = None
    keep_shape: bool = False
    inputs: dict[str, Any] | None = None
    tags: dict[str, str] = field(default_factory=dict)
    gate: Gate | None = None
    promote: str | None = None
    baseline: str | None = None
    last_move_seen: int = 0


def admit(service: Service, model: str) -> int:
    """Refuse what can be refused before the files are received, and return the id of the newest alias move."""
    if model == LATEST:
        raise Problem(422, "invalid_request", f"The name '{LATEST}' is reserved. Give the model another.")
    with service.database.read() as connection:
        refuse_if_full(connection, service.settings.max_queued_jobs)
        return last_move_id(connection, model)


def _plan(
    connection: Connection, model: str, uploads: dict[Role, Upload], config: dict[str, Any] | None, orders: Orders
) -> tuple[JobRequest, dict[Role, str]]:
    """Resolve the refs, and take what was left out from the base."""
    files = {role: upload.sha256 for role, upload in uploads.items()}
    names = {role: upload.name for role, upload in uploads.items()}
    own_inputs = (config or {}).get("inputs")
    if orders.base is not None:
        base = find_version(connection, model, orders.base)
        inherited = [role for role in base.files if role not in files and (role != "evaluation" or "data" not in files)]
        config = base.submitted_config if config is None else config
        if config.get("score_columns"):
            inherited = [role for role in inherited if role != "model"]
        require_files(connection, base, inherited)
        files |= {role: base.files[role] for role in inherited}
        names |= {role: base.provenance["file_names"][role] for role in inherited}
    if orders.keep_shape:
        config = {**(config or {}), "keep_shape": True}
    if orders.inputs and not own_inputs:
        config = {**(config or {}), "inputs": orders.inputs}
    parsed = Config.parse(config or {})
    check_model_or_scores("model" in files, parsed)
    keeps_shape = parsed.keep_shape and orders.base is not None
    if orders.baseline is not None:
        baseline: int | None = find_version(connection, model, orders.baseline).version
    else:
        baseline = aliases_of(connection, model).get(orders.promote) if orders.promote else None
    request = JobRequest(
        config=config or {},
        file_names=names,
        tags=orders.tags,
        gate=orders.gate,
        promote=orders.promote,
        baseline_version=baseline,
        base_version=None if orders.base is None else base.version,
        shape_from=base.version if keeps_shape else None,
        last_move_seen=orders.last_move_seen,
    )
    return request, files


async def submit_form(request: Request, principal: Principal, model: str, form: Form, last_move_seen: int) -> Job:
    """Queue the job that a received form asks for. `last_move_seen` is what `admit` returned."""
    gate = form.json_object("gate")
    orders = Orders(
        base=_named(form, "base", REF_PATTERN),
        keep_shape=_is_set(form, "keep_shape"),
        inputs=form.json_object("inputs"),
        baseline=_named(form, "baseline", REF_PATTERN),
        promote=_named(form, "promote", NAME_PATTERN),
        gate=None if gate is None else Gate.parse(gate),
        tags=_tags(form.json_object("tags") or {}),
        last_move_seen=last_move_seen,
    )
    if orders.promote is not None:
        refuse_reserved(orders.promote)
    config = form.json_object("config")
    for role in ("model", "data"):
        is_needed = role == "data" or "score_columns" not in (config or {})
        if is_needed and role not in form.files and orders.base is None:
            raise missing_file(role)
    plan = partial(_plan, model=model, uploads=cast(dict[Role, Upload], form.files), config=config, orders=orders)
    return await asyncio.to_thread(queue_job, request, principal, DISTILLATION, model, form, plan)


def _named(form: Form, field: str, pattern: str) -> str | None:
    text = form.text(field)
    if text is not None and not re.fullmatch(pattern, text):
        raise Problem(422, "invalid_request", f"The field '{field}' cannot be {text!r:.80}: {NAME_RULE}.")
    return text


def _is_set(form: Form, field: str) -> bool:
    if (text := form.text(field)) not in (None, "true", "false"):
        raise Problem(422, "invalid_request", f"The field '{field}' must be true or false, not {text!r:.80}.")
    return text == "true"


def _tags(given: dict[str, Any]) -> dict[str, str]:
    """A build number is kept as text, as it would be from a command line."""
    tags = {name: str(value) if type(value) is int else value for name, value in given.items()}
    if len(tags) > _MOST_TAGS:
        raise Problem(422, "invalid_request", f"There are {len(tags)} tags, and the limit is {_MOST_TAGS}.")
    for name, value in tags.items():
        if not (re.fullmatch(_TAG_NAME, name) and isinstance(value, str) and re.fullmatch(_TAG_VALUE, value)):
            rule = "its name needs 1 to 100 characters and no '=', and its value must be text of at most 1,000"
            raise Problem(422, "invalid_request", f"The tag {name!r:.60} cannot be kept: {rule}.")
    return tags
