"""Trying other values on a stored decision's row, and asking for counterfactuals. Nothing here is stored."""

import asyncio
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response

from treestill._attribute import CounterfactualRequest, changed_row
from treestill._base import TreestillError
from treestill._explain import counterfactual_words, was_searched
from treestill._tables import Doubt, read_number
from treestill._tree import FrozenTree, clean_row
from treestill_service._explanations.explaining import what_if
from treestill_service._explanations.pages.row_form import RowForm, as_posted, entries_of, posted_entries, row_form
from treestill_service._explanations.pages.stored import answer_words, answers_of
from treestill_service._explanations.queries.stored import read_explanation
from treestill_service._platform.access.guards import MayExplain, MayRead
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.http.parameters import RecordId
from treestill_service._platform.http.routing import page_router, service_of
from treestill_service._platform.problems import Problem, problem_of
from treestill_service._platform.web.forms import ROW_FORM_BYTES, parse_fields, read_fields
from treestill_service._platform.web.layout import for_people, page
from treestill_service._versions.catalogue import Catalogue, Explaining, ServedVersion

router = page_router()
_PATH = "/explanations/{id}/what-if"


class SearchForm:
    """What to look for. `target` is a position among the classes or outputs, and `side` says what a `bound` is."""

    def __init__(self, tree: FrozenTree, posted: Mapping[str, str]) -> None:
        self.tree, self.target = tree, posted.get("target", "0")
        self.side, self.bound = posted.get("side", "min"), posted.get("bound", "")
        self.targets = {str(index): name for index, name in enumerate(tree.classes or tree.document["outputs"])}
        self.features = {f"free-{at}": one["name"] for at, one in enumerate(tree.features) if not one.get("opaque")}
        self.mutable = [name for key, name in self.features.items() if key in posted]

    def request(self) -> CounterfactualRequest:
        if self.target not in self.targets or self.side not in ("min", "max"):
            raise Problem(422, "invalid_request", "Choose the answer to look for.")
        if not self.mutable:
            raise Problem(422, "invalid_request", "Tick at least one feature that may change.")
        target: Any = self.targets[self.target]
        if not self.tree.classes:
            if isinstance(bound := read_number(self.bound), Doubt):
                raise Problem(422, "invalid_request", f"The output to look for: {bound.words}")
            target = {"output": target, self.side: bound}
        return CounterfactualRequest.parse({"target": target, "mutable": {name: {} for name in self.mutable}})


def _first_search(tree: FrozenTree, answer: Mapping[str, Any], fixed: Collection[str]) -> SearchForm:
    """Aim at the likeliest other class, and let all change that is not `fixed`."""
    others = [index for index, label in enumerate(tree.classes or ()) if label != answer["label"]]
    search = SearchForm(tree, {"target": str(max(others, key=lambda index: answer["output"][index], default=0))})
    search.mutable = [name for name in search.features.values() if name not in fixed]
    return search


@router.get(_PATH)
async def show_what_if(request: Request, principal: MayRead, _: MayExplain, explanation_id: RecordId) -> Response:
    decision, explaining = await _decision(request, principal, explanation_id)
    served, codes = explaining.version, explaining.table
    fixed = [*(served.stored.config.get("prohibited") or ()), *(codes.hidden if codes else ())]
    search = _first_search(served.tree, decision["black_box"] or decision["surrogate"], fixed)
    form = row_form(served, entries_of(served, decision["instance"]))
    return _page(request, decision, explaining, form, search, offered=decision)


@router.post(_PATH)
async def try_values(request: Request, principal: MayRead, _: MayExplain, explanation_id: RecordId) -> Response:
    """The button that was pressed says what to do: try the fields, take an `offer`, or `search` for some."""
    decision, explaining = await _decision(request, principal, explanation_id)
    served, posted = explaining.version, await read_fields(request, ROW_FORM_BYTES)
    entries = posted_entries(served, parse_fields(request, posted.get("offer", "")) or posted)
    form, search = await asyncio.to_thread(row_form, served, entries, to_store=False), SearchForm(served.tree, posted)
    show = partial(_page, request, decision, explaining, form, search)
    if form.instance is None:
        return show(status=422)
    try:
        sought = search.request() if "search" in posted else None
        tried = await what_if(service_of(request), served, decision["instance"], form.instance, sought)
        offered = tried if sought else decision
        if not sought and (searched := parse_fields(request, posted.get("searched", ""))):  # Nothing keeps the offers.
            row = row_form(served, posted_entries(served, searched), to_store=False).instance
            again = SearchForm(served.tree, searched).request()
            offered = await what_if(service_of(request), served, decision["instance"], row, again)
    except TreestillError as error:
        problem = problem_of(error)
        return show(status=problem.status, error=for_people(problem))
    searched_for = posted.get("searched", "")
    if sought:
        chosen = {key: value for key, value in posted.items() if key in ("target", "side", "bound", *search.features)}
        searched_for = f"{as_posted(served, form.instance)}&{urlencode(chosen)}"
    return show(tried=tried, offered=offered, searched=searched_for)


async def _decision(request: Request, principal: Principal, id_: str) -> tuple[dict[str, Any], Explaining]:
    service = service_of(request)
    decision = await asyncio.to_thread(read_explanation, service.database, id_, principal.may_see)
    return decision, await service[Catalogue].find_explaining(decision["model"], str(decision["version"]))


def _page(
    request: Request,
    decision: Mapping[str, Any],
    explaining: Explaining,
    form: RowForm,
    search: SearchForm,
    *,
    tried: Mapping[str, Any] | None = None,
    offered: Mapping[str, Any] | None = None,
    searched: str = "",
    status: int = 200,
    error: str | None = None,
) -> Response:
    served, attributor, offers = explaining.version, explaining.explainer.attributor, None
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
        answers=answers_of(served.tree, decision),
        tried_answers=tried and answers_of(served.tree, tried),
        tried=tried,
        offers=offers,
        searched=searched,
        search=search if attributor and served.stored.model_sha256 else None,
        error=error,
    )


def _changes(served: ServedVersion, before: Any, after: Any) -> dict[str, tuple[Any, Any]]:
    """Return both values of each feature that differs, as the model reads them."""
    old, new = (clean_row(served.tree.features, served.reader.read([row]).rows[0]) for row in (before, after))
    return {name: (old[name], new[name]) for name in old if old[name] != new[name]}
