"""Moves an alias to a job's version, unless its gate failed, its policy is not met, or it has been set meanwhile."""

from treestill_service._base.documents import GateRun, Promotion
from treestill_service._store.aliases import PolicyNotMet, last_move, move_alias
from treestill_service._store.approvals import standing_decision
from treestill_service._store.database import Connection
from treestill_service._store.job_lists import later_outcomes
from treestill_service._store.jobs import Run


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
