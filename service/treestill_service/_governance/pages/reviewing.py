"""The two forms on a model's page: deciding on a version, and moving an alias to it."""

import asyncio
import re
from collections.abc import Callable
from datetime import datetime
from urllib.parse import urlencode

from fastapi import Request, Response

from treestill_service._governance.pages.models import Refusal, model_page
from treestill_service._governance.promoting import decide, point_alias
from treestill_service._governance.shapes import Decision
from treestill_service._platform.access.guards import MayApprove, MayDistill, MayRead
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.database.connections import Database
from treestill_service._platform.http.parameters import ModelName, Ref, parse_time
from treestill_service._platform.http.routing import page_router, service_of
from treestill_service._platform.ids import now
from treestill_service._platform.names import NAME_PATTERN, NAME_RULE
from treestill_service._platform.problems import Problem
from treestill_service._platform.web.forms import read_fields, sent_once
from treestill_service._platform.web.layout import redirect
from treestill_service._versions.catalogue import Catalogue

router = page_router()

_FORM_BYTES = 2**16
_DECISIONS: dict[str, Decision] = {"approved": "approved", "rejected": "rejected"}

_Act = Callable[[Database, Principal, str, int, dict[str, str]], None]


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
