"""All that a model's page shows. No list on it grows with the number of versions or of records."""

from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response

from treestill_service._base.governance import AliasPolicy
from treestill_service._base.principals import Principal
from treestill_service._base.problems import Problem
from treestill_service._base.standing import LIVE_ALIASES, Standing
from treestill_service._http.routing import runtime_of
from treestill_service._store import histories, policies
from treestill_service._store.database import Connection
from treestill_service._store.holds import list_holds
from treestill_service._store.job_lists import open_jobs
from treestill_service._store.journal.tree import last_checkpoint
from treestill_service._store.model_lists import find_model, list_versions, version_rows
from treestill_service._store.paging import Window
from treestill_service._store.standings import standings
from treestill_service._store.tombstones import tombstone_of
from treestill_service._web.forms import new_token
from treestill_service._web.layout import page
from treestill_service._web.live_view import LiveView, live_views

VERSIONS_PER_PAGE = 20
_RECENT, _HOLDS = Window(5, None), Window(100, None)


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
    runtime = runtime_of(request)
    with runtime.database.snapshot() as connection:
        (view,) = live_views(connection, [find_model(connection, name)])
        versions = list_versions(connection, name, window or Window(VERSIONS_PER_PAGE, None), newest_first=True)
        rules, moves = policies.alias_policies_of(connection, name), histories.moves_in_force(connection, [name])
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
            "review": number and _review(connection, view, known[number], aliases, rules),
            "holds": list_holds(connection, principal, _HOLDS, active=True, model=name),
            "retention": policies.retention_of(connection, name),
            "checkpoint": last_checkpoint(connection, signed=True),
            "is_signing": runtime.notary.key is not None,
            "jobs": open_jobs(connection, principal, name),
        }
    status = refusal.problem.status if refusal else 200
    return page(request, "model.html", status, name=name, view=view, window=window, refusal=refusal, **shown)


def _review(
    connection: Connection, view: LiveView, standing: Standing, aliases: list[str], rules: dict[str, AliasPolicy]
) -> dict[str, Any]:
    name, number, pointing = standing.model, standing.version, view.model.aliases
    offered = aliases if view.live or LIVE_ALIASES[0] in aliases else [LIVE_ALIASES[0], *aliases]
    targets = [
        Target(
            alias, pointing.get(alias), policies.shortfalls(connection, rules[alias], number) if alias in rules else []
        )
        for alias in offered
        if pointing.get(alias) != number
    ]
    kinds = histories.VERSION_RECORDS
    return {
        "standing": standing,
        "version": version_rows(connection, [(name, number)])[name, number],
        "tombstone": tombstone_of(connection, "version", f"{name}/{number}"),
        "records": {kind: histories.version_records(connection, kind, name, number, _RECENT) for kind in kinds},
        "targets": targets,
        "token": new_token(),
    }


def _asks_anything(policy: AliasPolicy) -> bool:
    return policy.require_gate or policy.require_approval
