"""A version in other forms: rules, a picture, a report and an ONNX model."""

import asyncio
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from typing_extensions import TypedDict

from treestill._render import REPORT_POLICY, Stamp, draw_tree, has_tariff, rules, rules_csv, rules_text, tariff_csv
from treestill._render import Rule as BareRule
from treestill_service._explanations.queries.stored import read_explanation
from treestill_service._platform.access.guards import MayRead
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import VERSION_PATH, ModelName, Ref, ShortText
from treestill_service._platform.http.routing import answers_with, api_router, json_response, saved_as, service_of
from treestill_service._platform.problems import Problem
from treestill_service._platform.shapes import Model, Number
from treestill_service._versions.catalogue import Catalogue, ServedVersion
from treestill_service._versions.drawing import draw, drawn_report, onnx_file
from treestill_service._versions.queries.standings import standing_of

router = api_router("exports")

_RuleFormat = Literal["json", "text", "csv"]
_RULE_FORMATS: dict[str, _RuleFormat] = {"application/json": "json", "text/plain": "text", "text/csv": "csv"}


class Rule(BareRule):
    """One leaf. `rule` puts `conditions` into words, and `formulas` put `intercept` and `terms`, one per score.

    A missing number is replaced from `fill`, then clamped to `bounds`. `link` turns the scores into outputs.
    A `weak` leaf imitates the black box badly, and `weak_reason` says how.
    """

    weak: bool
    weak_reason: str | None


class Page_Rule_(TypedDict):  # Generated clients have a type of this name.
    """All of a version's rules, as a list of one page."""

    items: list[Rule]
    next: str | None
    model: Model
    version: Number
    tree_sha256: str


def _answers_with(*media_types: str) -> dict[int | str, dict[str, Any]]:
    return answers_with(*media_types) | problems(404, 410)


@router.get(f"{VERSION_PATH}/rules", response_model=Page_Rule_, responses=_answers_with("text/plain", "text/csv"))
async def get_rules(
    request: Request,
    _: MayRead,
    name: ModelName,
    ref: Ref,
    form: Annotated[
        _RuleFormat | None,
        Query(alias="format", description="By default, the first of these that `Accept` lists, or else JSON."),
    ] = None,
) -> Response:
    """One rule per leaf, with its merged conditions and its formulas. They all come on one page."""
    served = await service_of(request)[Catalogue].find(name, ref)
    accepted = (entry.partition(";")[0].strip().lower() for entry in request.headers.get("accept", "").split(","))
    chosen = form or next((_RULE_FORMATS[kind] for kind in accepted if kind in _RULE_FORMATS), "json")
    headers, stamp = {"Vary": "Accept"}, _stamp(served)
    if chosen == "json":
        items = [{**rule, **stamp.weakness(rule["leaf"])} for rule in await asyncio.to_thread(rules, served.tree)]
        return json_response({"items": items, "next": None, **stamp.fields()}, headers=headers)
    if chosen == "text":
        text = await asyncio.to_thread(rules_text, served.tree, stamp)
        return Response(text, headers=headers | _saved_as(served, "rules.txt", "inline"), media_type="text/plain")
    return _csv(await asyncio.to_thread(rules_csv, served.tree, stamp), served, "rules.csv", headers)


def _csv(table: str, served: ServedVersion, suffix: str, headers: dict[str, str]) -> Response:
    # Excel needs a byte order mark to read UTF-8. Plain ASCII goes without, as some programs trip over one.
    content = table.encode("ascii" if table.isascii() else "utf-8-sig")
    return Response(content, headers=headers | _saved_as(served, suffix, "attachment"), media_type="text/csv")


@router.get(f"{VERSION_PATH}/tariff.csv", response_class=Response, responses=_answers_with("text/csv"))
async def get_tariff(request: Request, _: MayRead, name: ModelName, ref: Ref) -> Response:
    """A tree with the link `log`, as a base rate and relativities. Any other tree has none."""
    served = await service_of(request)[Catalogue].find(name, ref)
    if not has_tariff(served.tree):
        raise Problem(404, "not_a_tariff", "Only a tree of straight pieces with the link 'log' is a tariff.")
    return _csv(await asyncio.to_thread(tariff_csv, served.tree, _stamp(served)), served, "tariff.csv", {})


@router.get(f"{VERSION_PATH}/tree.svg", response_class=Response, responses=_answers_with("image/svg+xml"))
async def get_tree_picture(
    request: Request,
    principal: MayRead,
    name: ModelName,
    ref: Ref,
    leaf: Annotated[int | None, Query(ge=0, description="Highlight the path to this leaf.")] = None,
    explanation: Annotated[
        ShortText | None, Query(description="Highlight the path of the row in this stored explanation, by its id.")
    ] = None,
) -> Response:
    """The tree as a picture, with one row's path highlighted if you ask."""
    service = service_of(request)
    served = await service[Catalogue].find(name, ref)
    if explanation is not None:
        if leaf is not None:
            raise Problem(422, "invalid_request", "One path can be highlighted: give 'leaf' or 'explanation'.")
        stored = await asyncio.to_thread(read_explanation, service.database, explanation, principal.may_see)
        model, version, leaf = stored["model"], stored["version"], stored["leaf"]
        if (model, version) != (served.stored.model, served.stored.version):
            detail = f"That explanation is of version {version} of '{model}'. Ask for that version's picture."
            raise Problem(422, "invalid_request", detail)
    picture = await asyncio.to_thread(draw_tree, served.tree, leaf, served.report, _stamp(served))
    headers = {"Content-Security-Policy": "default-src 'none'"} | _saved_as(served, "tree.svg", "inline")
    return Response(picture, headers=headers, media_type="image/svg+xml")


@router.get(f"{VERSION_PATH}/report.html", response_class=Response, responses=_answers_with("text/html"))
async def get_report(request: Request, _: MayRead, name: ModelName, ref: Ref) -> Response:
    """The version's fidelity report, as one printable file that loads nothing."""
    served = await service_of(request)[Catalogue].find(name, ref)
    standing = await asyncio.to_thread(standing_of, service_of(request).database, served.stored)
    policy = {"Content-Security-Policy": f"{REPORT_POLICY}; frame-ancestors 'none'"}
    page = await drawn_report(served, standing, whole_file=True)
    return Response(page, headers=policy | _saved_as(served, "report.html", "inline"), media_type="text/html")


@router.get(
    f"{VERSION_PATH}/surrogate.onnx", response_class=Response, responses=_answers_with("application/octet-stream")
)
async def get_surrogate(request: Request, _: MayRead, name: ModelName, ref: Ref) -> Response:
    """The tree as an ONNX model: one `[N, 1]` input per feature, giving the outputs and the leaf's id."""
    served = await service_of(request)[Catalogue].find(name, ref)
    headers = _saved_as(served, "surrogate.onnx", "attachment")
    model = await draw(onnx_file, served.tree, _stamp(served))
    return Response(model, headers=headers, media_type="application/octet-stream")


def _stamp(served: ServedVersion) -> Stamp:
    return Stamp.of(served.stored.model, served.stored.version, served.stored.sha256, served.report)


def _saved_as(served: ServedVersion, suffix: str, disposition: str) -> dict[str, str]:
    return saved_as(f"{served.stored.model}-{served.stored.version}-{suffix}", disposition)
