"""Reads a distillation form, be it the API's or the upload page's."""

import asyncio
import re
from typing import Any, cast

from fastapi import Request

from treestill._assess import Gate
from treestill_service._actions.submit import Orders, submit
from treestill_service._base.documents import Job
from treestill_service._base.names import NAME_PATTERN, NAME_RULE, REF_PATTERN
from treestill_service._base.principals import Principal
from treestill_service._base.problems import Problem
from treestill_service._http.idempotency import idempotency_key
from treestill_service._http.multipart import Form, missing_file
from treestill_service._http.routing import runtime_of
from treestill_service._store.aliases import refuse_reserved
from treestill_service._store.files import Upload
from treestill_service._store.jobs import Role

_MOST_TAGS = 50
_TAG_NAME = r"[^=\x00-\x1f]{1,100}"
_TAG_VALUE = r"[^\x00]{0,1000}"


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
    return await asyncio.to_thread(
        submit,
        runtime_of(request),
        model,
        cast(dict[Role, Upload], form.files),
        config,
        orders,
        created_by=principal.name,
        request_id=request.scope["request_id"],
        key=idempotency_key(request, principal, form.content()),
    )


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
