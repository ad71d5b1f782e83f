"""Reads a batch's form, be it the API's or the page's."""

import asyncio
from typing import Any

from fastapi import Request
from pydantic import ValidationError

from treestill_service._actions.submit import admit
from treestill_service._actions.submit_batch import submit_batch
from treestill_service._base.batches import BatchOptions
from treestill_service._base.documents import Job
from treestill_service._base.principals import Principal
from treestill_service._base.problems import Problem
from treestill_service._http.idempotency import idempotency_key
from treestill_service._http.multipart import Form
from treestill_service._http.routing import runtime_of


async def admit_batch(request: Request, model: str, ref: str) -> None:
    """Refuse what can be refused before the file is received."""
    await runtime_of(request).catalogue.find(model, ref)
    await asyncio.to_thread(admit, runtime_of(request), model)


async def submit_batch_form(
    request: Request, principal: Principal, model: str, ref: str, form: Form, options: dict[str, Any]
) -> Job:
    return await submit_batch(
        runtime_of(request),
        model,
        ref,
        form.files["data"],
        _parsed(options),
        created_by=principal.name,
        request_id=request.scope["request_id"],
        key=idempotency_key(request, principal, form.content()),
    )


def _parsed(options: dict[str, Any]) -> BatchOptions:
    if unknown := [name for name in options if name not in BatchOptions.model_fields]:
        detail = f"A batch has no option {unknown[0]!r:.60}. Its options are: {', '.join(BatchOptions.model_fields)}."
        raise Problem(422, "invalid_request", detail)
    try:
        return BatchOptions.model_validate(options)
    except ValidationError as error:
        fault = error.errors()[0]
        raise Problem(422, "invalid_request", f"The option '{fault['loc'][0]}': {fault['msg']}.") from None
