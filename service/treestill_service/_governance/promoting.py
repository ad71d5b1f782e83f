"""Deciding on a version, and moving an alias to it: on request, or at the end of its job."""

from datetime import datetime

from treestill_service._governance.queries.decisions import PolicyNotMet, insert_approval, move_alias, refuse_reserved
from treestill_service._governance.shapes import Approval, Decision, GateRun, Promotion
from treestill_service._platform.access.principals import Principal, Warrant
from treestill_service._platform.database.connections import Connection, Database
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.ids import now
from treestill_service._platform.jobs.queries import Run, is_submitter, later_outcomes
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.aliases import aliases_of, find_alias, last_move
from treestill_service._versions.queries.standings import standing_decision
from treestill_service._versions.queries.versions import find_version, lock_model
from treestill_service._versions.shapes import AliasMove

ANYWHERE = -1


def decide(
    database: Database,
    principal: Principal,
    model: str,
    ref: str,
    decision: Decision,
    expires_at: datetime | None,
    comment: str | None,
    key: IdempotencyKey | None = None,
    seen: str | None = None,
) -> Approval:
    """`seen` is the id of the decision that stood when a page was drawn, or empty if none did."""
    if expires_at is not None and (decision == "rejected" or expires_at <= now()):
        raise Problem(422, "invalid_request", "Only an approval can expire, and 'expires_at' must be in the future.")
    with database.write() as connection:
        lock_model(connection, model)
        version = find_version(connection, model, ref)
        if decision == "approved" and is_submitter(connection, principal, version.job_id):
            detail = f"'{principal.name}' made version {version.version}, under this name or another."
            raise Problem(403, "self_approval", f"{detail} Someone else must approve it.")
        last = standing_decision(connection, model, version.version)
        if last and seen not in (None, last.id) and not (key and key.recall(connection)):
            who = last.created_by or "Someone"
            detail = f"{who} {last.decision} this version after the page was loaded. Read that below, and decide again."
            raise Problem(409, "decision_changed", detail)
        return insert_approval(connection, version.id, decision, expires_at, Warrant(principal.name, comment), key)


def point_alias(
    database: Database,
    principal: Principal,
    model: str,
    alias: str,
    ref: str | None,
    expected: int | None,
    reason: str | None,
    waiver: str | None = None,
) -> AliasMove:
    """Without a `ref`, remove it. `expected` is where it must point now: a version, None for unset, or `ANYWHERE`."""
    if ref is not None:
        refuse_reserved(alias)
    is_admin = principal.may("admin")
    if waiver is not None and not is_admin:
        raise Problem(403, "forbidden", "A waiver needs a key with the scope 'admin'.")
    with database.write() as connection:
        lock_model(connection, model)
        if ref is None:
            find_alias(connection, model, alias)
        version = None if ref is None else find_version(connection, model, ref).version
        if expected != ANYWHERE:
            _require_at(connection, model, alias, expected)
        return move_alias(
            connection,
            model,
            alias,
            version,
            created_by=principal.name,
            reason=reason,
            waiver=waiver,
            by_admin=is_admin,
        )


def _require_at(connection: Connection, model: str, alias: str, expected: int | None) -> None:
    current = aliases_of(connection, model).get(alias)
    if current != expected:
        found = "is not set" if current is None else f"points to version {current}"
        detail = f"'{alias}' {found}, which is not what expected_version says, so it was left alone. Read it again."
        raise Problem(409, "alias_moved", detail, {"current_version": current})


def promote(
    connection: Connection, run: Run, alias: str, version: int, gate: GateRun | None, last_move_seen: int
) -> Promotion:
    """Needs the model's lock. Moves are compared, not versions, so a move away and back counts too."""
    last = last_move(connection, run.model, alias)
    current = last.version if last else None
    where = "is not set" if current is None else f"stays at version {current}"
    if gate is not None and not gate.passed:
        status, detail = "blocked", f"'{alias}' {where}, because the gate failed."
    elif current == version:
        status, detail = "unchanged", f"'{alias}' already points to version {version}."
    elif (decision := standing_decision(connection, run.model, version)) and decision.decision == "rejected":
        status, detail = "blocked", f"'{alias}' {where}, because version {version} has been rejected."
    elif (last is not None and last.id > last_move_seen) or _confirmed_by_a_later_job(connection, run, alias):
        cure = f"If version {version} should replace it, run this again."
        status, detail = "superseded", f"'{alias}' {where}, because it was set after this job was submitted. {cure}"
    else:
        reason = "Promoted without a gate." if gate is None else gate.summary
        origin = "" if current is None else f", in place of version {current}"
        try:
            move_alias(
                connection, run.model, alias, version, created_by=run.created_by, reason=reason, job_id=run.job_id
            )
            status, detail = "promoted", f"'{alias}' now points to version {version}{origin}."
        except PolicyNotMet as refusal:
            status, detail = "blocked", f"'{alias}' {where}, because {refusal.objection}."
    return Promotion.model_validate({"alias": alias, "status": status, "previous_version": current, "detail": detail})


def _confirmed_by_a_later_job(connection: Connection, run: Run, alias: str) -> bool:
    """A newer pipeline that went back to the live version made no move, but must not be undone either."""
    promotions = (outcome.get("promotion") or {} for outcome in later_outcomes(connection, run))
    return any((promotion.get("alias"), promotion.get("status")) == (alias, "unchanged") for promotion in promotions)
