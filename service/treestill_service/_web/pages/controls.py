"""A model's controls: its approvals, its aliases' policies, its holds and its retention period."""

import asyncio
import re

from fastapi import Request, Response

from treestill_service._actions.approve import decide
from treestill_service._base.governance import Decision
from treestill_service._base.principals import Warrant
from treestill_service._base.problems import Problem
from treestill_service._http.access import MayApprove, MayRead
from treestill_service._http.paging import Paging
from treestill_service._http.parameters import ModelName, Ref
from treestill_service._http.routing import page_router, runtime_of
from treestill_service._store import policies
from treestill_service._store.aliases import aliases_of, last_move
from treestill_service._store.approvals import standing_decision
from treestill_service._store.holds import list_holds
from treestill_service._store.journal.tree import last_checkpoint
from treestill_service._store.model_lists import list_versions
from treestill_service._store.paging import Window
from treestill_service._web.forms import read_fields
from treestill_service._web.layout import page, redirect

router = page_router()

_FORM_BYTES = 2**16
_MOST_HOLDS = 100
_DECISIONS: dict[str, Decision] = {"approved": "approved", "rejected": "rejected"}


@router.get("/models/{name}/controls")
def show_controls(request: Request, principal: MayRead, name: ModelName, paging: Paging) -> Response:
    with runtime_of(request).database.read() as connection:
        listed = paging.page(list_versions(connection, name, paging, newest_first=True))
        versions = [
            (
                one,
                policies.passed_last_gate(connection, name, one.version),
                standing_decision(connection, name, one.version),
            )
            for one in listed["items"]
            if not one.withdrawn
        ]
        rules = policies.alias_policies_of(connection, name)
        names = sorted({*rules, *aliases_of(connection, name)})
        aliases = [(alias, rules.get(alias), last_move(connection, name, alias)) for alias in names]
        holds = list_holds(connection, principal, Window(_MOST_HOLDS, None), active=True, model=name)
        retention = policies.retention_of(connection, name)
        checkpoint = last_checkpoint(connection, signed=True)
    journal = {"checkpoint": checkpoint, "is_signing": runtime_of(request).notary.key is not None}
    shown = {"versions": versions, "aliases": aliases, "holds": holds, "retention": retention}
    return page(request, "controls.html", name=name, older=listed["next"], **shown, **journal)


@router.post("/models/{name}/trees/{ref}/approvals")
async def record_decision(request: Request, principal: MayRead, _: MayApprove, name: ModelName, ref: Ref) -> Response:
    entries = await read_fields(request, _FORM_BYTES)
    decision, comment = _DECISIONS.get(entries.get("decision", "")), entries.get("comment", "").strip()
    if decision is None or not re.fullmatch(r"[^\x00]{0,2000}", comment):
        raise Problem(422, "invalid_request", "Choose to approve or reject. A comment has at most 2,000 characters.")
    warrant = Warrant(principal.name, comment or None)
    await asyncio.to_thread(decide, runtime_of(request).database, name, ref, decision, None, warrant)
    return redirect(f"/models/{name}/controls")
