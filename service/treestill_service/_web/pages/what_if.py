"""Trying other values on a stored decision's row. Nothing here is stored."""

import asyncio
from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response

from treestill._base import TreestillError
from treestill._explain import changed_row, counterfactual_words
from treestill._tree import clean_row
from treestill_service._actions.what_if import what_if
from treestill_service._base.principals import Principal
from treestill_service._base.problems import problem_of
from treestill_service._http.access import MayExplain, MayRead
from treestill_service._http.parameters import RecordId
from treestill_service._http.routing import page_router, runtime_of
from treestill_service._serving.catalogue import ServedVersion
from treestill_service._store.explanations import read_explanation
from treestill_service._web.answer_view import answer_words, before_and_after, was_searched
from treestill_service._web.forms import ROW_FORM_BYTES, parse_fields, read_fields
from treestill_service._web.layout import page
from treestill_service._web.row_entries import as_posted, entries_of, posted_entries
from treestill_service._web.row_form import RowForm, row_form
from treestill_service._web.wish_form import Wish, first_wish, posted_wish

router = page_router()

_PATH = "/explanations/{id}/what-if"


@router.get(_PATH)
async def show_what_if(request: Request, principal: MayRead, _: MayExplain, explanation_id: RecordId) -> Response:
    decision, served = await _decision(request, principal, explanation_id)
    _served, codes = await runtime_of(request).catalogue.find_with_codes(decision["model"], str(decision["version"]))
    fixed = [*(served.stored.config.get("prohibited") or ()), *(codes.hidden if codes else ())]
    wish = first_wish(served.tree, decision["black_box"] or decision["surrogate"], fixed)
    form = row_form(served, entries_of(served, decision["instance"]))
    return await _page(request, decision, served, form, wish, offered=decision)


@router.post(_PATH)
async def try_values(request: Request, principal: MayRead, _: MayExplain, explanation_id: RecordId) -> Response:
    """The button that was pressed says what to do: try the fields, take an `offer`, or `search` for some."""
    decision, served = await _decision(request, principal, explanation_id)
    posted = await read_fields(request, ROW_FORM_BYTES)
    entries = posted_entries(served, parse_fields(request, posted.get("offer", "")) or posted)
    form, wish = await asyncio.to_thread(row_form, served, entries), posted_wish(served.tree, posted)
    if form.instance is None:
        return await _page(request, decision, served, form, wish, status=422)
    try:
        sought = wish.request() if "search" in posted else None
        tried = await what_if(runtime_of(request), served, decision["instance"], form.instance, sought)
    except TreestillError as error:
        problem = problem_of(error)
        detail = problem.detail.removeprefix("instances[0]: ")
        return await _page(request, decision, served, form, wish, status=problem.status, error=detail)
    return await _page(request, decision, served, form, wish, tried=tried, offered=tried)


async def _decision(request: Request, principal: Principal, id_: str) -> tuple[dict[str, Any], ServedVersion]:
    runtime = runtime_of(request)
    decision = await asyncio.to_thread(read_explanation, runtime.database, id_, principal.may_see)
    return decision, await runtime.catalogue.find(decision["model"], str(decision["version"]))


async def _page(
    request: Request,
    decision: Mapping[str, Any],
    served: ServedVersion,
    form: RowForm,
    wish: Wish,
    *,
    tried: Mapping[str, Any] | None = None,
    offered: Mapping[str, Any] | None = None,
    status: int = 200,
    error: str | None = None,
) -> Response:
    attributor = (await runtime_of(request).catalogue.proxies.explainer(served)).attributor
    offers = None
    if attributor and offered and was_searched(offered):
        row = served.reader.read([offered["instance"]]).rows[0]
        offers = [
            {
                "changes": counterfactual_words(offer),
                "answer": answer_words(served.tree, offer["black_box"]),
                "fields": as_posted(served, changed_row(attributor.proxy.groups, row, offer["changes"])),
            }
            for offer in offered["counterfactuals"]
        ]
    return page(
        request,
        "what_if.html",
        status,
        e=decision,
        fields=form.fields,
        changes=_changes(served, decision["instance"], form.instance) if form.instance else {},
        answers=before_and_after(served.tree, decision, tried),
        tried=tried,
        offers=offers,
        wish=wish if attributor and served.stored.model_sha256 else None,
        error=error,
    )


def _changes(served: ServedVersion, before: Any, after: Any) -> dict[str, tuple[Any, Any]]:
    """Return both values of each feature that differs, as the model reads them."""
    old, new = (clean_row(served.tree.features, served.reader.read([row]).rows[0]) for row in (before, after))
    return {name: (old[name], new[name]) for name in old if old[name] != new[name]}
