"""The form that explains one row, and stores it as a decision."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import orjson
from fastapi import Query, Request, Response

from treestill._base import TreestillError
from treestill._tables import Doubt, read_number
from treestill_service._explanations.explaining import Question, explain
from treestill_service._explanations.pages.row_form import RowForm, entries_of, pasted_entries, posted_entries, row_form
from treestill_service._explanations.queries.stored import last_decisions, read_explanation
from treestill_service._explanations.recording import cells_of
from treestill_service._platform.access.guards import MayExplain, MayRead
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.database.connections import Database
from treestill_service._platform.http.parameters import ModelName, Ref, ShortText
from treestill_service._platform.http.routing import page_router, service_of
from treestill_service._platform.problems import problem_of
from treestill_service._platform.web.forms import ROW_FORM_BYTES, read_fields, sent_once
from treestill_service._platform.web.layout import for_people, page, redirect
from treestill_service._versions.catalogue import Catalogue, ServedVersion
from treestill_service._versions.live_view import place_of

router = page_router()
_PATH = "/models/{name}/trees/{ref}/explain"


@dataclass(frozen=True)
class DecisionId:
    """`earlier` is the explanation that the `question` is about, if it is about one."""

    text: str = ""
    question: str | None = None
    earlier: str | None = None
    supersedes: str | None = None


def decision_id(database: Database, served: ServedVersion, instance: Any, posted: Mapping[str, str]) -> DecisionId:
    """`instance` is None while the row cannot be read."""
    text = posted.get("prediction_id", "").strip()
    if len(text) > 256 or "\x00" in text:
        return DecisionId(text, "A prediction id has at most 256 characters, and no NUL.")
    if not text or instance is None:
        return DecisionId(text)
    with database.read() as connection:
        earlier = last_decisions(connection, served.stored.model, [text]).get(text)
    if earlier is None or cells_of(served, earlier["instance"]) == cells_of(served, instance):
        return DecisionId(text)
    if posted.get("reuse") == f"replace {earlier['id']}":
        return DecisionId(text, supersedes=earlier["id"])
    if posted.get("reuse") == f"beside {earlier['id']}":
        return DecisionId(text)
    return DecisionId(text, "This id already has a decision, on other values. What is this row?", earlier["id"])


@dataclass(frozen=True)
class ScoreField:
    """`score` is None if the fields are all empty, or while this one has a question."""

    key: str
    label: str
    text: str
    question: str | None
    score: float | None


def score_fields(served: ServedVersion, posted: Mapping[str, str]) -> Iterator[ScoreField]:
    labels = {f"score-{index}": label for index, label in enumerate(_labels(served))}
    texts = {key: posted.get(key, "").strip() for key in labels}
    for key, label in labels.items():
        read = read_number(texts[key]) if any(texts.values()) else None
        question, score = (read.words, None) if isinstance(read, Doubt) else (None, read)
        yield ScoreField(key, label, texts[key], question, score)


def _labels(served: ServedVersion) -> list[str]:
    tree = served.tree
    if served.stored.model_sha256:
        return []
    if tree.classes:
        return [f"Probability of “{label}”" for label in tree.classes[tree.task == "binary" :]]
    return [f"Output “{name}”" for name in tree.document["outputs"]]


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
    served = await service_of(request)[Catalogue].find(name, ref)
    if earlier is not None:
        stored = await asyncio.to_thread(read_explanation, service_of(request).database, earlier, principal.may_see)
        return redirect(f"/explanations/{stored['id']}/what-if")
    if corrected := await _corrected(request, principal):
        form = row_form(served, entries_of(served, corrected["instance"]))
        return await _form(request, served, form, DecisionId(corrected["prediction_id"] or ""))
    if paste:
        return page(request, "paste.html", version=served.stored, pasted="", error=None)
    return await _form(request, served, row_form(served), DecisionId(), origin="typical")


@router.post(_PATH)
async def explain_row(request: Request, principal: MayRead, _: MayExplain, name: ModelName, ref: Ref) -> Response:
    service = service_of(request)
    served = await service[Catalogue].find(name, ref)
    posted = await read_fields(request, ROW_FORM_BYTES)
    if "row" in posted:
        return await _filled_in(request, served, posted["row"])
    form = await asyncio.to_thread(row_form, served, posted_entries(served, posted))
    corrected = await _corrected(request, principal)
    named = await asyncio.to_thread(decision_id, service.database, served, None if corrected else form.instance, posted)
    named = replace(named, supersedes=corrected["id"]) if corrected else named
    given = [*score_fields(served, posted)]
    scores = [field.score for field in given if field.score is not None] or None
    if form.instance is None or named.question or any(field.question for field in given):
        return await _form(request, served, form, named, 422, given=given)
    question = Question(
        instances=[form.instance],
        asked_by=principal.name,
        prediction_ids=[named.text or None],
        production_scores=[scores] if scores else None,
        supersedes=[named.supersedes] if named.supersedes else None,
        key=sent_once(principal, posted, [name, served.stored.version, form.instance, named.text, scores]),
    )
    try:
        (stored,) = (await explain(service, name, str(served.stored.version), question)).texts
    except TreestillError as error:
        problem = problem_of(error)
        return await _form(request, served, form, named, problem.status, error=for_people(problem), given=given)
    return redirect(f"/explanations/{orjson.loads(stored)['id']}")


async def _corrected(request: Request, principal: Principal) -> dict[str, Any] | None:
    """Return the record that the form is to supersede. Its id is in the address, so a reload keeps it."""
    if not (wanted := request.query_params.get("correct", "").replace("\x00", "")):
        return None
    return await asyncio.to_thread(read_explanation, service_of(request).database, wanted, principal.may_see)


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
    blank = {"error": None, "origin": None, "left_out": [], "given": [*score_fields(served, {})]}
    place = await asyncio.to_thread(place_of, service_of(request).database, served.stored)
    shown = blank | shown | place | {"correct": request.query_params.get("correct")}
    return page(request, "explain.html", status, version=served.stored, fields=form.fields, named=named, **shown)
