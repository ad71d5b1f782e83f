"""Finding stored explanations, and the permanent page of each, in words and pictures."""

import asyncio
from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Query, Request, Response
from markupsafe import Markup

from treestill._evidence import standing_words
from treestill._explain import attribution_figures, counterfactual_words, review_words, was_searched
from treestill._render import (
    leading_score,
    link_words,
    output_parts,
    rounded,
    scale_words,
    tree_figure,
    value_words,
    waterfall_chart,
)
from treestill._tree import ALL_NUMBERS, FrozenTree, exact_number, level_set
from treestill_service._explanations.packing import Dossier
from treestill_service._explanations.queries.lookup import newest_records
from treestill_service._explanations.queries.stored import read_explanation, replacements
from treestill_service._platform.access.guards import MayRead
from treestill_service._platform.http.parameters import Paging, RecordId
from treestill_service._platform.http.routing import page_router, service_of
from treestill_service._platform.names import NAME_PATTERN
from treestill_service._platform.web.layout import page, redirect
from treestill_service._versions.catalogue import ServedVersion
from treestill_service._versions.drawing import draw

router = page_router()
_MOST_WATERFALLS = 6
_MOST_BARS = 12
_OPERATORS = {"<=": "≤", ">": ">", "in": "in", "not in": "not in"}


@router.get("/explanations")
def look_up(
    request: Request,
    principal: MayRead,
    paging: Paging,
    prediction_id: Annotated[str, Query(pattern=r"^[^\x00]*$")] = "",
    model: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None,
) -> Response:
    """List the newest explanations, or those with an id: a prediction's or their own. A lone match opens at once."""
    if model is not None:
        principal.require("read", model)
    wanted = prediction_id.strip()
    with service_of(request).database.read() as connection:
        part = newest_records(connection, principal, paging, model, prediction_id)
        if elsewhere := bool(wanted and model and not part.items):
            part = newest_records(connection, principal, paging, None, prediction_id)
        replaced = replacements(connection, [record["id"] for record in part.items])
    found = paging.page(part)
    if wanted and not elsewhere and paging.cursor is None and len(part.items) == 1 and not found["next"]:
        return redirect(f"/explanations/{part.items[0]['id']}")
    shown = {"found": part.items, "older": found["next"], "elsewhere": elsewhere, "replaced": replaced}
    return page(request, "look_up.html", wanted=wanted, model=model, **shown)


@router.get("/explanations/{id}")
async def show_explanation(request: Request, principal: MayRead, explanation_id: RecordId) -> Response:
    service = service_of(request)
    explanation = await asyncio.to_thread(read_explanation, service.database, explanation_id, principal.may_see)
    dossier = Dossier(service)
    served = await asyncio.to_thread(dossier.served, explanation["model"], explanation["version"])
    view = await draw(_view, explanation, served)
    view["replaced_by"] = await asyncio.to_thread(dossier.replacement, explanation)
    view["standing"] = await asyncio.to_thread(dossier.standing_if_known, explanation)
    return page(request, "explanation.html", e=explanation, standing_words=standing_words, **view)


def answer_words(tree: FrozenTree | None, answer: Mapping[str, Any] | None) -> dict[str, str] | None:
    if answer is None:
        return None
    parts = output_words(tree, answer["output"])
    if (label := answer["label"]) is not None:
        return {"figure": f"Class {label}" if str(label).isdigit() else str(label), "detail": parts}
    if len(answer["output"]) == 1:
        return {"figure": rounded(answer["output"][0], 6), "detail": ""}
    return {"figure": f"{len(answer['output'])} outputs", "detail": parts}


def answers_of(tree: FrozenTree | None, explanation: Mapping[str, Any]) -> dict[str, dict[str, str] | None]:
    return {who: answer_words(tree, explanation[who]) for who in ("black_box", "production", "surrogate")}


def output_words(tree: FrozenTree | None, output: list[float]) -> str:
    if tree is None or tree.task == "regression":
        return ", ".join(map(rounded, output))
    parts = [f"{name} =\N{NO-BREAK SPACE}{figure}" for name, figure in output_parts(tree, output)]
    return ", ".join(parts[:3]) + (", …" if parts[3:] else "")


def _view(explanation: Mapping[str, Any], served: ServedVersion | None) -> dict[str, Any]:
    """Figures come from the record alone. A withdrawn version has no pictures, and no names for its outputs."""
    tree = served.tree if served else None
    scores = range(len(explanation["score"]))
    view: dict[str, Any] = {
        "answers": answers_of(tree, explanation),
        "outputs": tree.document["outputs"] if tree else None,
        "path": [_test_row(tree, step, step["mean_output"]) for step in explanation["path"]],
        "stumps": [_test_row(tree, stump, stump["output"]) for stump in explanation.get("stumps", ())],
        "scales": [scale_words(tree, score) if tree else f"score {score + 1}" for score in scores],
        "row": _row(explanation, served),
        "figures": _bars(explanation, tree) if explanation.get("attributions") else None,
        "offers": [
            (counterfactual_words(offer), answer_words(tree, offer["black_box"]))
            for offer in explanation.get("counterfactuals") or ()
        ],
        "was_searched": was_searched(explanation),
        "review": review_words(explanation),
        "pictures": None,
    }
    if served is not None:
        if served.signature.reading == "labels" and explanation["black_box"]:
            view["answers"]["black_box"]["detail"] = "It gives a class and no probability, which counts as 100%."
        view["pictures"] = {
            "tree": Markup(tree_figure(served.tree, explanation["leaf"], served.report)),
            "waterfalls": _waterfalls(served.tree, explanation),
            "link_words": link_words(served.tree),
            "mirrored": len(scores) == 1 and explanation["reasons_for"] in (served.tree.classes or [])[:1],
            "has_rivals": served.tree.document["link"] == "softmax",
            "tolerance": served.report["tolerance"],
        }
    return view


def _bars(explanation: Mapping[str, Any], tree: FrozenTree | None) -> list[dict[str, Any]]:
    """Return each column of figures, with the span that its bars and their margins need."""
    bars = []
    for column in attribution_figures(explanation, tree, _MOST_BARS)[:_MOST_WATERFALLS]:
        low = min(0.0, *(figure.effect - figure.margin for figure in column.effects))
        high = max(0.0, *(figure.effect + figure.margin for figure in column.effects))
        bars.append({**column._asdict(), "low": low, "span": high - low or 1.0})
    return bars


def _test_row(tree: FrozenTree | None, test: Mapping[str, Any], output: list[float]) -> dict[str, Any]:
    if test["op"] == "is missing":
        condition = "is missing"
    elif test.get("threshold") == ALL_NUMBERS:
        condition = "is not missing"
    else:
        against = exact_number(test["threshold"]) if "threshold" in test else level_set(test["levels"])
        condition = f"{_OPERATORS[test['op']]} {against}"
    return {**test, "condition": condition, "mean": output_words(tree, output)}


def _row(explanation: Mapping[str, Any], served: ServedVersion | None) -> list[tuple[str, str]]:
    """Return the instance as it was sent, which may be a list in the order of the model's columns."""
    instance = explanation["instance"]
    if not isinstance(instance, Mapping):
        names = [column.name for column in served.signature.columns] if served else range(1, len(instance) + 1)
        instance = dict(zip(names, instance, strict=True))
    plain = (type(None), bool, float)
    return [
        (str(name), value_words(value) if isinstance(value, plain) else str(value)) for name, value in instance.items()
    ]


def _waterfalls(tree: FrozenTree, explanation: Mapping[str, Any]) -> list[tuple[str, Markup, Markup]]:
    """Draw the score that the reasons are about, or each output of a regressor that has several."""
    scores = [leading_score(tree, (explanation["black_box"] or explanation["surrogate"])["output"])]
    if tree.task == "multi_output":
        scores = list(range(len(explanation["score"])))[:_MOST_WATERFALLS]
    elif tree.classes and len(explanation["score"]) > 1 and explanation["reasons_for"] in tree.classes:
        scores = [tree.classes.index(explanation["reasons_for"])]

    def chart(score: int, narrow: bool) -> Markup:
        return Markup(waterfall_chart(tree, explanation, score, narrow=narrow))

    return [(scale_words(tree, score), chart(score, False), chart(score, True)) for score in scores]
