"""The form that has every row of a file explained."""

import asyncio
import re
from functools import partial
from typing import Any

from fastapi import Request, Response

from treestill._base import MOST_ATTRIBUTION_CALLS
from treestill._explain import DIRECTIONS
from treestill_service._batches.routes import admit_batch, submit_batch_form
from treestill_service._batches.shapes import BatchOptions
from treestill_service._platform.access.guards import MayExplain, MayRead
from treestill_service._platform.http.multipart import Form
from treestill_service._platform.http.parameters import ModelName, Ref
from treestill_service._platform.http.routing import page_router, service_of
from treestill_service._platform.jobs.shapes import Job
from treestill_service._platform.problems import Problem
from treestill_service._platform.web.forms import Entries, form_page, form_spec, start_job
from treestill_service._platform.web.hints import chosen_config
from treestill_service._versions.catalogue import Catalogue, ServedVersion
from treestill_service._versions.live_view import place_of

router = page_router()

_PATH = "/models/{name}/trees/{ref}/explain-file"
_FORM = form_spec(("data",), tuple(BatchOptions.model_fields))


@router.get(_PATH)
async def show_file_form(request: Request, _: MayRead, __: MayExplain, name: ModelName, ref: Ref) -> Response:
    """The query fills in the fields, and may add a choice that a failed batch offered."""
    served = await service_of(request)[Catalogue].find(name, ref)
    return await _form_page(request, served, ref, dict(request.query_params) | chosen_config(request.query_params))


@router.post(_PATH)
async def explain_file(request: Request, principal: MayRead, _: MayExplain, name: ModelName, ref: Ref) -> Response:
    served = await service_of(request)[Catalogue].find(name, ref)

    async def submit(keyed: Request, form: Form) -> Job:
        await admit_batch(keyed, name, ref)
        return await submit_batch_form(keyed, principal, name, ref, form, _options_of(form, served))

    return await start_job(request, _FORM, submit, partial(_form_page, request, served, ref))


def _options_of(form: Form, served: ServedVersion) -> dict[str, Any]:
    options: dict[str, Any] = {name: text for name in BatchOptions.model_fields if (text := form.text(name))}
    for name in options.keys() & {"only", "reasons_for", "sheet"}:  # Their own names may start or end with a space.
        options[name] = form.fields[name].decode()
    if re.fullmatch("[0-9]{1,9}", options.get("calls", "")):
        options["calls"] = int(options["calls"])
    if "score_column" in options and _has_several_scores(served):
        options["score_column"] = [column.strip() for column in options["score_column"].split(",")]
    if accepted := options.get("accept_columns"):
        is_one = accepted in served.tree.feature_names
        options["accept_columns"] = [accepted] if is_one else [column.strip() for column in accepted.split(",")]
    return options


def _has_several_scores(served: ServedVersion) -> bool:
    return served.tree.task != "binary" and len(served.signature.output_names) > 1


async def _form_page(
    request: Request, served: ServedVersion, ref: str, entries: Entries, problem: Problem | None = None
) -> Response:
    tree, signature = served.tree, served.signature
    subjects = tree.classes or [*DIRECTIONS, *(tree.document["outputs"] if _has_several_scores(served) else ())]
    return form_page(
        request,
        "explain_file.html",
        entries,
        problem,
        version=served.stored,
        ref=ref,
        signature=signature,
        classes=[str(label) for label in tree.classes or ()],
        subjects=[str(subject) for subject in subjects],
        several_scores=_has_several_scores(served),
        most_calls=MOST_ATTRIBUTION_CALLS,
        **await asyncio.to_thread(place_of, service_of(request).database, served.stored),
    )
