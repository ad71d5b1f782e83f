"""Turns a form into a queued batch, pinned to the version and the reason codes of this moment."""

import asyncio
from typing import Any

from fastapi import Request
from pydantic import ValidationError

from treestill._base import Config, DataError, listed
from treestill._tree import Label
from treestill_service._batches.job import BATCH_KIND, BatchRequest
from treestill_service._batches.queries import members_of
from treestill_service._batches.shapes import Batch, BatchOptions
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.http.multipart import Form
from treestill_service._platform.http.routing import service_of
from treestill_service._platform.jobs.shapes import Job
from treestill_service._platform.jobs.submitting import Planned, queue_job, require_room
from treestill_service._platform.problems import Problem
from treestill_service._versions.catalogue import Catalogue, ServedVersion


def _checked(version: ServedVersion, options: BatchOptions) -> BatchOptions:
    """Refuse what the version cannot do, and spell classes as it does."""
    Config.parse(options.model_dump(include={"encoding", "decimal", "sheet"}))
    scores, names = _score_column(version, options), version.tree.feature_names
    if unknown := [name for name in options.accept_columns or () if name not in names]:
        detail = f"'accept_columns' cannot have {unknown[0]!r:.60}. The model's columns are {listed(names, 50)}."
        raise Problem(422, "invalid_request", detail)
    only = None if options.only is None else _class_named(version, options.only)
    # A row that only production declined must not get the reasons for its approval.
    subject = only if options.reasons_for is None else version.resolve(options.reasons_for)
    return options.model_copy(update={"score_column": scores, "only": only, "reasons_for": subject})


def _score_column(version: ServedVersion, options: BatchOptions) -> str | list[str] | None:
    """A version with no model file reads its own score columns by their names, as it did in its table."""
    signature, given = version.signature, options.score_columns
    own, outputs = signature.score_columns, signature.output_names
    if not given:
        return own if own and options.only is not None else None
    if sorted(map(str.casefold, given)) == sorted(map(str.casefold, own)):
        return own
    if own and not signature.has_plain_scores:
        detail = f"This version reads its scores from {listed(own)}, and others could mean something else."
        raise Problem(422, "invalid_request", f"{detail} Name the file's columns so, and leave 'score_column' out.")
    if len(given) != len(outputs) and not (len(given) == 1 and version.tree.task == "binary"):
        detail = f"'score_column' needs a column for each of {listed(outputs)}, in that order."
        raise Problem(422, "invalid_request", detail)
    return options.score_column


def _class_named(version: ServedVersion, name: Label) -> Label:
    if not (classes := version.tree.classes):
        raise Problem(422, "invalid_request", "'only' names a class, and this model has none. Leave it out.")
    try:
        return version.resolve(name)
    except DataError:
        detail = f"'only' cannot be {name!r:.60}. The classes are {listed(classes, 50)}."
        raise Problem(422, "invalid_request", detail) from None


async def admit_batch(request: Request, model: str, ref: str) -> None:
    """Refuse what can be refused before the file is received."""
    await service_of(request)[Catalogue].find(model, ref)
    await asyncio.to_thread(require_room, service_of(request))


async def submit_batch_form(
    request: Request, principal: Principal, model: str, ref: str, form: Form, options: dict[str, Any]
) -> Job:
    data, parsed = form.files["data"], _parsed(options)
    version, _, _, table, _, stamp = await service_of(request)[Catalogue].find_explaining(model, ref)
    checked = _checked(version, parsed)
    outputs = version.signature.output_names
    asked = BatchRequest(
        version_id=version.stored.id,
        reason_codes_sha256=table and table.sha256,
        stamp=stamp,
        options=checked,
        score_output=next((index for index, name in enumerate(outputs) if name == checked.reasons_for), 0),
    )
    plan: Planned = asked, {"data": data.sha256}
    columns = {"version": version.stored.version, "outcome": members_of(Batch(file_name=data.name, options=checked))}
    return await asyncio.to_thread(queue_job, request, principal, BATCH_KIND, model, form, lambda _: plan, **columns)


def _parsed(options: dict[str, Any]) -> BatchOptions:
    if unknown := [name for name in options if name not in BatchOptions.model_fields]:
        detail = f"A batch has no option {unknown[0]!r:.60}. Its options are: {', '.join(BatchOptions.model_fields)}."
        raise Problem(422, "invalid_request", detail)
    try:
        return BatchOptions.model_validate(options)
    except ValidationError as error:
        fault = error.errors()[0]
        raise Problem(422, "invalid_request", f"The option '{fault['loc'][0]}': {fault['msg']}.") from None
