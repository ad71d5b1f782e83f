"""The models, one model round its live version, its records and its forms, and a version's page."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import Query, Request, Response
from markupsafe import Markup
from pydantic import ValidationError

from treestill._render import has_tariff
from treestill_service._governance.promoting import decide, point_alias
from treestill_service._governance.queries import decisions as histories
from treestill_service._governance.queries import policies
from treestill_service._governance.queries.holds import list_holds
from treestill_service._governance.shapes import AliasPolicy, Decision
from treestill_service._journal.notary import Notary
from treestill_service._journal.queries.tombstones import tombstone_of
from treestill_service._journal.queries.tree import last_checkpoint
from treestill_service._platform.access.guards import MayApprove, MayDistill, MayRead
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.database.connections import Connection, Database
from treestill_service._platform.database.paging import Part, Window
from treestill_service._platform.http.parameters import ModelName, Paging, Ref, VersionNumber, parse_time
from treestill_service._platform.http.routing import page_router, service_of
from treestill_service._platform.ids import now
from treestill_service._platform.jobs.queries import is_submitter, open_jobs
from treestill_service._platform.names import NAME_PATTERN, NAME_RULE
from treestill_service._platform.problems import Problem
from treestill_service._platform.web.forms import read_fields, sent_once
from treestill_service._platform.web.layout import page, redirect
from treestill_service._versions.catalogue import Catalogue
from treestill_service._versions.drawing import drawn_report
from treestill_service._versions.live_view import LiveView, live_views, place_of, search_models
from treestill_service._versions.queries.lists import (
    find_model,
    list_descriptions,
    list_owners,
    list_versions,
    version_rows,
)
from treestill_service._versions.queries.standings import moves_in_force, standings
from treestill_service._versions.queries.versions import find_version, require_model
from treestill_service._versions.routes.versions import DescriptionRequest, Owner, Words, describe_model
from treestill_service._versions.shapes import ModelStanding
from treestill_service._versions.standing import LIVE_ALIASES, Standing

VERSIONS_PER_PAGE = 20
_RECENT, _HOLDS = Window(5, None), Window(100, None)
router = page_router()
Chosen = Annotated[VersionNumber | None, Query()]

_FORM_BYTES = 2**16
_DECISIONS: dict[str, Decision] = {"approved": "approved", "rejected": "rejected"}

_Act = Callable[[Database, Principal, str, int, dict[str, str]], None]


@dataclass(frozen=True)
class Refusal:
    """Why a form was not acted on, and what was typed in it."""

    heading: str
    problem: Problem
    entries: dict[str, str]


@dataclass(frozen=True)
class Target:
    """An alias that could move to the version under review. It is at `version` now."""

    alias: str
    version: int | None
    shortfalls: list[str]


def model_page(
    request: Request,
    principal: Principal,
    name: str,
    number: int | None = None,
    window: Window | None = None,
    refusal: Refusal | None = None,
) -> Response:
    """`number` is the version to review: by default the live one, or else the latest."""
    service = service_of(request)
    with service.database.snapshot() as connection:
        (view,) = live_views(connection, [find_model(connection, name)])
        versions = list_versions(connection, name, window or Window(VERSIONS_PER_PAGE, None), newest_first=True)
        rules, moves = policies.alias_policies_of(connection, name), moves_in_force(connection, [name])
        number = number or (view.shown and view.shown.version)
        numbers = {
            number or 0,
            view.model.latest_version or 0,
            *view.model.aliases.values(),
            *(item.version for item in versions.items),
        }
        known = {one.version: one for one in standings(connection, [(name, one) for one in numbers]).values()}
        if number and number not in known:
            raise Problem(404, "version_not_found", f"Model '{name}' has no version {number}.")
        aliases = sorted({*view.model.aliases, *filter(lambda alias: _asks_anything(rules[alias]), rules)})
        shown = {
            "versions": versions,
            "known": known,
            "aliases": [(alias, rules.get(alias), moves.get((name, alias))) for alias in aliases],
            "moves": histories.model_moves(connection, name, _RECENT),
            "descriptions": list_descriptions(connection, name, _RECENT),
            "review": number and _review(connection, principal, view, known[number], aliases),
            "holds": list_holds(connection, principal, _HOLDS, active=True, model=name),
            "retention": policies.retention_of(connection, name),
            "checkpoint": last_checkpoint(connection, signed=True),
            "moved": request.query_params.get("moved"),
            "is_signing": service[Notary].key is not None,
            "jobs": open_jobs(connection, principal, name),
        }
    status = refusal.problem.status if refusal else 200
    return page(request, "model.html", status, name=name, view=view, window=window, refusal=refusal, **shown)


def _review(
    connection: Connection, principal: Principal, view: LiveView, standing: Standing, aliases: list[str]
) -> dict[str, Any]:
    name, number, pointing = standing.model, standing.version, view.model.aliases
    offered = aliases if view.live or LIVE_ALIASES[0] in aliases else [LIVE_ALIASES[0], *aliases]
    targets = [
        Target(policy.alias, pointing.get(policy.alias), policies.shortfalls(connection, policy, number))
        for policy in (policies.alias_policy(connection, name, own) for own in offered if pointing.get(own) != number)
    ]
    kinds, version = histories.VERSION_RECORDS, version_rows(connection, [(name, number)])[name, number]
    return {
        "standing": standing,
        "version": version,
        "is_maker": is_submitter(connection, principal, version.job_id),
        "tombstone": tombstone_of(connection, "version", f"{name}/{number}"),
        "records": {kind: histories.version_records(connection, kind, name, number, _RECENT) for kind in kinds},
        "targets": targets,
        "broken": []
        if standing.withdrawn
        else find_version(connection, name, str(number)).fidelity.get("rules_broken"),
    }


def _asks_anything(policy: AliasPolicy) -> bool:
    return policy.require_gate or policy.require_approval


@router.get("/")
def show_models(
    request: Request,
    principal: MayRead,
    paging: Paging,
    search: Words = "",
    owner: Owner = "",
    standing: Literal[ModelStanding, ""] = "",
) -> Response:
    filters = {"search": search, "owner": owner, "standing": standing}
    with service_of(request).database.snapshot() as connection:
        listed = paging.page(search_models(connection, principal, paging, **filters))
        views, jobs = live_views(connection, listed["items"]), open_jobs(connection, principal)
        owners = [(one, one) for one in list_owners(connection, principal)]
    return page(request, "models.html", views=views, older=listed["next"], jobs=jobs, filters=filters, owners=owners)


@router.post("/models/{name}/description")
async def describe(request: Request, _reader: MayRead, _: MayDistill, name: ModelName) -> Response:
    try:
        body = DescriptionRequest.model_validate(await read_fields(request, _FORM_BYTES))
    except ValidationError:
        detail = "An owner is text of at most 256 characters, and a description of at most 2,000."
        raise _invalid(detail) from None
    await asyncio.to_thread(describe_model, request, _, name, body)
    return redirect(f"/models/{name}")


@router.get("/models/{name}")
def show_model(
    request: Request, principal: MayRead, name: ModelName, paging: Paging, version: Chosen = None
) -> Response:
    limit = paging.limit if "limit" in request.query_params else VERSIONS_PER_PAGE
    return model_page(request, principal, name, version, Window(limit, paging.cursor))


@router.get("/models/{name}/controls")
def show_controls(request: Request, principal: MayRead, name: ModelName) -> Response:
    """An address from when the controls had a page of their own. It answers as it did, without a redirect."""
    return model_page(request, principal, name)


@router.get("/models/{name}/history")
def show_history(
    request: Request,
    _: MayRead,
    name: ModelName,
    paging: Paging,
    of: Literal["moves", "gates", "decisions", "evaluations", "descriptions"] = "moves",
    version: Chosen = None,
) -> Response:
    with service_of(request).database.read() as connection:
        require_model(connection, name)
        part: Part[Any]
        if of in ("moves", "descriptions"):
            part, version = (
                (histories.model_moves if of == "moves" else list_descriptions)(connection, name, paging),
                None,
            )
        elif version and version_rows(connection, [(name, version)]):
            part = histories.version_records(connection, of, name, version, paging)
        else:
            raise Problem(404, "version_not_found", f"Choose one of the versions of '{name}' on its page.")
    return page(request, "history.html", name=name, kind=of, number=version, listed=paging.page(part))


@router.get("/models/{name}/trees/{ref}")
async def show_report(request: Request, _: MayRead, name: ModelName, ref: Ref, reused: bool = False) -> Response:
    service = service_of(request)
    served = await service[Catalogue].find(name, ref)
    place = await asyncio.to_thread(place_of, service.database, served.stored)
    report = Markup(await drawn_report(served, place["standing"], whole_file=False))
    shown = {"version": served.stored, "report": report, "has_tariff": has_tariff(served.tree)}
    return page(request, "version.html", reused=reused, **shown, **place)


@router.post("/models/{name}/trees/{ref}/approvals")
async def record_decision(request: Request, principal: MayRead, _: MayApprove, name: ModelName, ref: Ref) -> Response:
    return await _submit(request, principal, name, ref, _decide, "No decision was recorded")


@router.post("/models/{name}/trees/{ref}/promotions")
async def promote(request: Request, principal: MayRead, _: MayDistill, name: ModelName, ref: Ref) -> Response:
    return await _submit(request, principal, name, ref, _promote, "No alias was moved")


async def _submit(request: Request, principal: Principal, name: str, ref: str, act: _Act, otherwise: str) -> Response:
    service = service_of(request)
    entries = await read_fields(request, _FORM_BYTES)
    number = (await service[Catalogue].find(name, ref)).stored.version
    try:
        await asyncio.to_thread(act, service.database, principal, name, number, entries)
    except Problem as problem:
        refusal = Refusal(otherwise, problem, entries)
        return await asyncio.to_thread(model_page, request, principal, name, number, refusal=refusal)
    alias = entries.get("target", "").partition(" ")[0] or entries.get("alias", "").strip()
    return redirect(f"/models/{name}?{urlencode({'version': number} | ({'moved': alias} if alias else {}))}#review")


def _decide(database: Database, principal: Principal, name: str, number: int, entries: dict[str, str]) -> None:
    decision, comment = _DECISIONS.get(entries.get("decision", "")), _remark(entries, "comment")
    if decision is None:
        raise _invalid("Choose to approve or to reject.")
    until = entries.get("until", "")
    expires_at = _expiry(until, decision) if until else None
    key = sent_once(principal, entries, [name, number, decision, comment, until])
    decide(database, principal, name, str(number), decision, expires_at, comment, key, entries.get("seen"))


def _expiry(until: str, decision: Decision) -> datetime:
    if decision == "rejected":
        raise _invalid("A rejection does not expire. Leave the date empty.")
    try:
        expires_at = parse_time(until)
    except ValueError:
        raise _invalid("Give the date as 2031-03-01, or leave it empty.") from None
    if expires_at <= now():
        raise _invalid("An approval must expire after today. Choose a later date, or leave it empty.")
    return expires_at


def _promote(database: Database, principal: Principal, name: str, number: int, entries: dict[str, str]) -> None:
    """A choice carries where its alias pointed when the page was drawn, so a stale page moves nothing."""
    chosen, typed = entries.get("target", ""), entries.get("alias", "").strip()
    if not chosen and not typed:
        raise _invalid("Choose an alias, or name a new one.")
    alias, _, seen = chosen.partition(" ") if chosen else (typed, "", "")
    if not re.fullmatch(NAME_PATTERN, alias) or not re.fullmatch("[0-9]{0,9}", seen):
        raise _invalid(f"That cannot be an alias: {NAME_RULE}.")
    expected, reason, waiver = int(seen) if seen else None, _remark(entries, "reason"), _remark(entries, "waiver")
    try:
        point_alias(database, principal, name, alias, str(number), expected, reason, waiver)
    except Problem as problem:
        if problem.code != "alias_moved":
            raise
        if (current := problem.extra["current_version"]) == number:  # As after a double click.
            return
        state = f"points to version {current}" if current else "has been removed"
        cause = "changed after the page was loaded" if chosen else "exists already"
        detail = f"'{alias}' {cause}: it {state}. Choose it below if you still want to move it."
        raise Problem(409, problem.code, detail) from None


def _remark(entries: dict[str, str], field: str) -> str | None:
    text = entries.get(field, "").strip()
    if not re.fullmatch(r"[^\x00]{0,2000}", text):
        raise _invalid(f"A {field} is text of at most 2,000 characters.")
    return text or None


def _invalid(detail: str) -> Problem:
    return Problem(422, "invalid_request", detail)
