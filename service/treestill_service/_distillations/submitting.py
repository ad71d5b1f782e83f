"""Turns a distillation form, be it the API's or the upload page's, into a queued job."""

import asyncio
import re
from functools import partial
from typing import Any, cast

from fastapi import Request

from treestill._base import Config, check_model_or_scores
from treestill._gate import Gate
from treestill_service._distillations.job import DISTILLATION, JobRequest
from treestill_service._governance.queries.decisions import refuse_reserved
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.database.connections import Connection
from treestill_service._platform.database.files import Upload
from treestill_service._platform.http.multipart import Form, missing_file
from treestill_service._platform.jobs.queries import Role, refuse_if_full
from treestill_service._platform.jobs.shapes import Job
from treestill_service._platform.jobs.submitting import queue_job
from treestill_service._platform.names import NAME_PATTERN, NAME_RULE, REF_PATTERN
from treestill_service._platform.problems import Problem
from treestill_service._platform.service import Service
from treestill_service._versions.queries.aliases import aliases_of, last_move_id
from treestill_service._versions.queries.versions import LATEST, find_version, require_files

_MOST_TAGS = 50
_TAG_NAME = r"[^=\x00-\x1f]{1,100}"
_TAG_VALUE = r"[^\x00]{0,1000}"


def admit(service: Service, model: str) -> int:
    """Refuse what can be refused before the files are received, and return the id of the newest alias move."""
    if model == LATEST:
        raise Problem(422, "invalid_request", f"The name '{LATEST}' is reserved. Give the model another.")
    with service.database.read() as connection:
        refuse_if_full(connection, service.settings.max_queued_jobs)
        return last_move_id(connection, model)


async def submit_form(request: Request, principal: Principal, model: str, form: Form, last_move_seen: int) -> Job:
    """Queue the job that a received form asks for. `last_move_seen` is what `admit` returned."""
    plan = partial(_plan, model=model, form=form, last_move_seen=last_move_seen)
    return await asyncio.to_thread(queue_job, request, principal, DISTILLATION, model, form, plan)


def _plan(connection: Connection, model: str, form: Form, last_move_seen: int) -> tuple[JobRequest, dict[Role, str]]:
    """Check the form, resolve its refs, and take what was left out from the base."""
    base_ref, baseline_ref = _named(form, "base", REF_PATTERN), _named(form, "baseline", REF_PATTERN)
    keep_shape, inputs, config = _is_set(form, "keep_shape"), form.json_object("inputs"), form.json_object("config")
    gate = None if (checks := form.json_object("gate")) is None else Gate.parse(checks)
    tags = _tags(form.json_object("tags") or {})
    if promote := _named(form, "promote", NAME_PATTERN):
        refuse_reserved(promote)
    for role in ("data",) if "score_columns" in (config or {}) else ("model", "data"):
        if role not in form.files and base_ref is None:
            raise missing_file(role)
    uploads = cast(dict[Role, Upload], form.files)
    files = {role: upload.sha256 for role, upload in uploads.items()}
    names = {role: upload.name for role, upload in uploads.items()}
    own_inputs = (config or {}).get("inputs")
    if base := find_version(connection, model, base_ref) if base_ref else None:
        inherited = [role for role in base.files if role not in files and (role != "evaluation" or "data" not in files)]
        config = base.submitted_config if config is None else config
        if config.get("score_columns"):
            inherited = [role for role in inherited if role != "model"]
        require_files(connection, base, inherited)
        files |= {role: base.files[role] for role in inherited}
        names |= {role: base.provenance["file_names"][role] for role in inherited}
    config = dict(config or {})
    if keep_shape:
        config["keep_shape"] = True
    if inputs and not own_inputs:
        config["inputs"] = inputs
    parsed = Config.parse(config)
    check_model_or_scores("model" in files, parsed)
    if baseline_ref is not None:
        baseline: int | None = find_version(connection, model, baseline_ref).version
    else:
        baseline = aliases_of(connection, model).get(promote) if promote else None
    request = JobRequest(
        config=config,
        file_names=names,
        tags=tags,
        gate=gate,
        promote=promote,
        baseline_version=baseline,
        base_version=base.version if base else None,
        shape_from=base.version if base and parsed.keep_shape else None,
        last_move_seen=last_move_seen,
    )
    return request, files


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
