"""Trying other values on a stored decision's row, and asking for counterfactuals. Nothing here is stored."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response

from treestill._attribute import CounterfactualRequest, changed_row
from treestill._base import TreestillError
from treestill._explain import counterfactual_words
from treestill._tables import Doubt, read_number
from treestill._tree import FrozenTree, clean_row
from treestill_service._explanations.explaining import what_if
from treestill_service._explanations.pages.row_form import RowForm, as_posted, entries_of, posted_entries, row_form
from treestill_service._explanations.pages.view import answer_words, before_and_after, was_searched
from treestill_service._explanations.queries.stored import read_explanation
from treestill_service._platform.access.guards import MayExplain, MayRead
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.http.parameters import RecordId
from treestill_service._platform.http.routing import page_router, service_of
from treestill_service._platform.problems import Problem, problem_of
from treestill_service._platform.web.forms import ROW_FORM_BYTES, parse_fields, read_fields
from treestill_service._platform.web.layout import page
from treestill_service._versions.catalogue import Catalogue, ServedVersion

router = page_router()
_PATH = "/explanations/{id}/what-if"


@dataclass(frozen=True, kw_only=True)
class Wish:
    """`target` is a position among the classes or outputs. A regressor's has a `bound`, which is its `side`."""

    tree: FrozenTree
    target: str
    side: str = "min"
    bound: str = ""
    mutable: Collection[str]

    @property
    def targets(self) -> dict[str, Any]:
        return {str(index): name for index, name in enumerate(self.tree.classes or self.tree.document["outputs"])}

    @property
    def levers(self) -> dict[str, str]:
        return _levers(self.tree)

    def request(self) -> CounterfactualRequest:
        if self.target not in self.targets or self.side not in ("min", "max"):
            raise Problem(422, "invalid_request", "Choose the answer to look for.")
        if not self.mutable:
            raise Problem(422, "invalid_request", "Tick at least one feature that may change.")
        target = self.targets[self.target]
        if not self.tree.classes:
            if isinstance(bound := read_number(self.bound), Doubt):
                raise Problem(422, "invalid_request", f"The output to look for: {bound.words}")
            target = {"output": target, self.side: bound}
        return CounterfactualRequest.parse({"target": target, "mutable": {name: {} for name in self.mutable}})


def first_wish(tree: FrozenTree, answer: Mapping[str, Any], fixed: Collection[str]) -> Wish:
    """Aim at the likeliest other class, and let all change that is not `fixed`."""
    others = [index for index, label in enumerate(tree.classes or ()) if label != answer["label"]]
    target = max(others, key=lambda index: answer["output"][index], default=0)
    return Wish(tree=tree, target=str(target), mutable=[name for name in _levers(tree).values() if name not in fixed])


def posted_wish(tree: FrozenTree, posted: Mapping[str, str]) -> Wish:
    return Wish(
        tree=tree,
        target=posted.get("target", "0"),
        side=posted.get("side", "min"),
        bound=posted.get("bound", ""),
        mutable=[name for key, name in _levers(tree).items() if key in posted],
    )


def _levers(tree: FrozenTree) -> dict[str, str]:
    return {f"free-{index}": one["name"] for index, one in enumerate(tree.features) if not one.get("opaque")}


@router.get(_PATH)
async def show_what_if(request: Request, principal: MayRead, _: MayExplain, explanation_id: RecordId) -> Response:
    decision, served = await _decision(request, principal, explanation_id)
    codes = (await service_of(request)[Catalogue].find_explaining(decision["model"], str(decision["version"]))).table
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
    form, wish = await asyncio.to_thread(row_form, served, entries, to_store=False), posted_wish(served.tree, posted)
    if form.instance is None:
        return await _page(request, decision, served, form, wish, status=422)
    try:
        sought = wish.request() if "search" in posted else None
        tried = await what_if(service_of(request), served, decision["instance"], form.instance, sought)
        offered = tried if sought else decision
        if not sought and (searched := parse_fields(request, posted.get("searched", ""))):  # Nothing keeps the offers.
            row = row_form(served, posted_entries(served, searched), to_store=False).instance
            again = posted_wish(served.tree, searched).request()
            offered = await what_if(service_of(request), served, decision["instance"], row, again)
    except TreestillError as error:
        problem = problem_of(error)
        detail = problem.detail.removeprefix("instances[0]: ")
        return await _page(request, decision, served, form, wish, status=problem.status, error=detail)
    searched_for = posted.get("searched", "")
    if sought:
        wished = {key: value for key, value in posted.items() if key in ("target", "side", "bound", *wish.levers)}
        searched_for = f"{as_posted(served, form.instance)}&{urlencode(wished)}"
    return await _page(request, decision, served, form, wish, tried=tried, offered=offered, searched=searched_for)


async def _decision(request: Request, principal: Principal, id_: str) -> tuple[dict[str, Any], ServedVersion]:
    service = service_of(request)
    decision = await asyncio.to_thread(read_explanation, service.database, id_, principal.may_see)
    return decision, await service[Catalogue].find(decision["model"], str(decision["version"]))


async def _page(
    request: Request,
    decision: Mapping[str, Any],
    served: ServedVersion,
    form: RowForm,
    wish: Wish,
    *,
    tried: Mapping[str, Any] | None = None,
    offered: Mapping[str, Any] | None = None,
    searched: str = "",
    status: int = 200,
    error: str | None = None,
) -> Response:
    explaining = await service_of(request)[Catalogue].find_explaining(served.stored.model, str(served.stored.version))
    attributor = explaining.explainer.attributor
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
        searched=searched,
        wish=wish if attributor and served.stored.model_sha256 else None,
        error=error,
    )


def _changes(served: ServedVersion, before: Any, after: Any) -> dict[str, tuple[Any, Any]]:
    """Return both values of each feature that differs, as the model reads them."""
    old, new = (clean_row(served.tree.features, served.reader.read([row]).rows[0]) for row in (before, after))
    return {name: (old[name], new[name]) for name in old if old[name] != new[name]}
