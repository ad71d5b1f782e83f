"""The form that explains one row."""

import asyncio
from collections.abc import Mapping
from typing import Annotated

import orjson
from fastapi import Query, Request, Response

from treestill._base import TreestillError
from treestill_service._actions.explain import explain
from treestill_service._base.problems import Problem, problem_of
from treestill_service._http.access import MayExplain, MayRead
from treestill_service._http.parameters import ModelName, Ref, ShortText
from treestill_service._http.routing import page_router, runtime_of
from treestill_service._serving.catalogue import ServedVersion
from treestill_service._serving.explaining import Question
from treestill_service._store.explanations import read_explanation
from treestill_service._web import row_form
from treestill_service._web.forms import read_fields
from treestill_service._web.layout import page, redirect

router = page_router()

_PATH = "/models/{name}/trees/{ref}/explain"
_FORM_BYTES = 4 * 2**20


@router.get(_PATH)
async def show_row_form(
    request: Request,
    principal: MayRead,
    _: MayExplain,
    name: ModelName,
    ref: Ref,
    earlier: Annotated[ShortText | None, Query(alias="from")] = None,
) -> Response:
    """Start from typical values, or from the row of an earlier explanation."""
    served = await runtime_of(request).catalogue.find(name, ref)
    if earlier is None:
        return _form(request, served, row_form.typical_entries(served), typical=True)
    stored = await asyncio.to_thread(read_explanation, runtime_of(request).database, earlier, principal.may_see)
    return _form(request, served, row_form.entries_of(served, stored["instance"]))


@router.post(_PATH)
async def explain_row(request: Request, principal: MayRead, _: MayExplain, name: ModelName, ref: Ref) -> Response:
    runtime = runtime_of(request)
    served = await runtime.catalogue.find(name, ref)
    entries = await read_fields(request, _FORM_BYTES)
    try:
        question = Question(
            instances=[row_form.instance_of(served, entries)],
            asked_by=principal.name,
            prediction_ids=[_prediction_id(entries)],
        )
        (stored,) = await explain(runtime, name, str(served.stored.version), question)
    except TreestillError as error:
        return _form(request, served, entries, problem_of(error))
    return redirect(f"/explanations/{orjson.loads(stored)['id']}")


def _prediction_id(entries: Mapping[str, str]) -> str | None:
    text = entries.get("prediction_id", "").strip()
    if len(text) > 256 or "\x00" in text:
        raise Problem(422, "invalid_request", "A prediction id has at most 256 characters, and no NUL.")
    return text or None


def _form(
    request: Request,
    served: ServedVersion,
    entries: Mapping[str, str],
    problem: Problem | None = None,
    typical: bool = False,
) -> Response:
    error = problem and problem.detail.removeprefix("instances[0]: ")
    shown = {"fields": row_form.row_fields(served, entries), "entries": entries, "error": error, "typical": typical}
    return page(request, "explain.html", problem.status if problem else 200, version=served.stored, **shown)
