"""The form that explains one row, and stores it as a decision."""

import asyncio
from typing import Annotated, Any

import orjson
from fastapi import Query, Request, Response

from treestill._base import TreestillError
from treestill_service._actions.explain import explain
from treestill_service._base.problems import problem_of
from treestill_service._http.access import MayExplain, MayRead
from treestill_service._http.parameters import ModelName, Ref, ShortText
from treestill_service._http.routing import page_router, runtime_of
from treestill_service._serving.catalogue import ServedVersion
from treestill_service._serving.explaining import Question
from treestill_service._store.explanations import read_explanation
from treestill_service._web.decision_id import DecisionId, decision_id
from treestill_service._web.forms import ROW_FORM_BYTES, new_token, read_fields, sent_once
from treestill_service._web.layout import page, redirect
from treestill_service._web.live_view import place_of
from treestill_service._web.row_entries import pasted_entries, posted_entries, typical_entries
from treestill_service._web.row_form import RowForm, row_form
from treestill_service._web.score_form import score_form

router = page_router()

_PATH = "/models/{name}/trees/{ref}/explain"


@router.get(_PATH)
async def show_row_form(
    request: Request,
    principal: MayRead,
    _: MayExplain,
    name: ModelName,
    ref: Ref,
    paste: bool = False,
    earlier: Annotated[ShortText | None, Query(alias="from")] = None,
) -> Response:
    """Show the fields, or the box for JSON. Never both, so that what is visible is what is sent."""
    served = await runtime_of(request).catalogue.find(name, ref)
    if earlier is not None:
        stored = await asyncio.to_thread(read_explanation, runtime_of(request).database, earlier, principal.may_see)
        return redirect(f"/explanations/{stored['id']}/what-if")
    if paste:
        return page(request, "paste.html", version=served.stored, pasted="", error=None)
    return await _form(request, served, row_form(served, typical_entries(served)), DecisionId(), origin="typical")


@router.post(_PATH)
async def explain_row(request: Request, principal: MayRead, _: MayExplain, name: ModelName, ref: Ref) -> Response:
    runtime = runtime_of(request)
    served = await runtime.catalogue.find(name, ref)
    posted = await read_fields(request, ROW_FORM_BYTES)
    if "row" in posted:
        return await _filled_in(request, served, posted["row"])
    form = await asyncio.to_thread(row_form, served, posted_entries(served, posted))
    named = await asyncio.to_thread(decision_id, runtime.database, served, form.instance, posted)
    given = score_form(served, posted)
    if form.instance is None or named.question or any(field.question for field in given.fields):
        return await _form(request, served, form, named, 422, given=given)
    question = Question(
        instances=[form.instance],
        asked_by=principal.name,
        prediction_ids=[named.text or None],
        production_scores=[given.scores] if given.scores else None,
        supersedes=[named.supersedes] if named.supersedes else None,
    )
    key = sent_once(principal, posted, [name, served.stored.version, form.instance, named.text, given.scores])
    try:
        (stored,) = await explain(runtime, name, str(served.stored.version), question, key=key)
    except TreestillError as error:
        problem = problem_of(error)
        detail = problem.detail.removeprefix("instances[0]: ")
        return await _form(request, served, form, named, problem.status, error=detail, given=given)
    return redirect(f"/explanations/{orjson.loads(stored)['id']}")


async def _filled_in(request: Request, served: ServedVersion, pasted: str) -> Response:
    try:
        entries, left_out = await asyncio.to_thread(pasted_entries, served, pasted)
    except TreestillError as error:
        problem = problem_of(error)
        return page(request, "paste.html", problem.status, version=served.stored, pasted=pasted, error=problem.detail)
    form = await asyncio.to_thread(row_form, served, entries)
    return await _form(request, served, form, DecisionId(), origin="pasted", left_out=left_out)


async def _form(
    request: Request, served: ServedVersion, form: RowForm, named: DecisionId, status: int = 200, **shown: Any
) -> Response:
    shown = {
        "error": None,
        "origin": None,
        "left_out": [],
        "token": new_token(),
        "given": score_form(served, {}),
    } | shown
    shown |= await asyncio.to_thread(place_of, runtime_of(request).database, served.stored)
    return page(request, "explain.html", status, version=served.stored, fields=form.fields, named=named, **shown)
