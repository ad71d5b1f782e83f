"""What an alias asks of a version, and how long explanations are kept. Each change is a row, and the last holds."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import sqlalchemy as sa

from treestill._blackbox import Signature
from treestill._gate import CheckResult, Gate
from treestill_service._governance.shapes import AliasPolicy, Retention
from treestill_service._journal.queries.entries import append, place_of
from treestill_service._platform.database.evidence_tables import alias_policies, retention_policies
from treestill_service._platform.database.tables import alias_moves, aliases, gate_runs, version_bodies, versions
from treestill_service._platform.ids import now, timestamp
from treestill_service._versions.queries.standings import standing_decision
from treestill_service._versions.queries.versions import lock_model, require_model

_AUTHORSHIP = {"created_at", "created_by"}
_RUN_PLACE = place_of("gate_run", gate_runs.c.id)
# These judge new rows, or how a model is fed, so no later gate is held to them.
_NOT_OF_A_VERSION = ("drift.", "evaluation.", "inputs_confirmed")


def alias_policies_of(connection: sa.Connection, model: str) -> dict[str, AliasPolicy]:
    last = sa.select(sa.func.max(alias_policies.c.id)).filter_by(model=model).group_by(alias_policies.c.alias)
    rows = connection.execute(sa.select(alias_policies).where(alias_policies.c.id.in_(last)).order_by("alias"))
    return {row.alias: AliasPolicy.model_validate(row) for row in rows}


def alias_policy(connection: sa.Connection, model: str, alias: str) -> AliasPolicy:
    require_model(connection, model)
    return alias_policies_of(connection, model).get(alias) or AliasPolicy(model=model, alias=alias)


def set_alias_policy(connection: sa.Connection, policy: AliasPolicy) -> AliasPolicy:
    lock_model(connection, policy.model)
    if _differ(alias_policy(connection, policy.model, policy.alias), policy):
        append(connection, "alias_policy", **policy.model_dump(exclude={"created_at"}))
    return alias_policy(connection, policy.model, policy.alias)


def retentions(connection: sa.Connection) -> dict[str, Retention]:
    last = sa.select(sa.func.max(retention_policies.c.id)).group_by(retention_policies.c.model)
    rows = connection.execute(sa.select(retention_policies).where(retention_policies.c.id.in_(last)))
    return {row.model: Retention.model_validate(row) for row in rows}


def retention_of(connection: sa.Connection, model: str) -> Retention:
    require_model(connection, model)
    return retentions(connection).get(model) or Retention(model=model)


def set_retention(connection: sa.Connection, retention: Retention) -> Retention:
    lock_model(connection, retention.model)
    if _differ(retention_of(connection, retention.model), retention):
        append(connection, "retention_policy", **retention.model_dump(exclude={"created_at"}))
    return retention_of(connection, retention.model)


def passed_last_gate(connection: sa.Connection, model: str, version: int) -> bool | None:
    """None means that there has been no run."""
    return next((run.passed for run in _runs_newest_first(connection, model, version)), None)


def _runs_newest_first(connection: sa.Connection, model: str, version: int) -> Sequence[sa.Row[Any]]:
    runs: sa.Select[Any] = sa.select(*gate_runs.c["gate", "passed", "baseline_version", "result"], _RUN_PLACE)
    own = runs.join_from(gate_runs, versions).where(versions.c.model == model, versions.c.version == version)
    return connection.execute(own.order_by(_RUN_PLACE.desc())).all()


def _gate_shortfall(connection: sa.Connection, policy: AliasPolicy, version: int) -> str | None:
    """A pass that rests on a comparison counts only if that was with the version that the alias would leave."""
    current = connection.scalar(sa.select(aliases.c.version).filter_by(model=policy.model, alias=policy.alias))
    runs = [run for run in _runs_newest_first(connection, policy.model, version) if policy.gate in (None, run.gate)]
    if not runs:
        return "it has not been judged by " + ("a gate" if policy.gate is None else "the policy's gate")
    if not runs[0].passed:
        return "it failed its last gate"
    owed = _checks_owed(connection, policy, runs) if policy.gate is None else []
    passes = [run for run in takewhile(lambda run: run.passed, runs) if _binding_checks(run) or not owed]
    if lacking := ", ".join(_left_out((passes or runs)[0], owed)):
        cure = "pass a gate that has these or, to lower the bar, have an admin waive them or name the policy's gate"
        return f"its gate lacks what it has failed before, or what the alias's last version passed: {lacking} ({cure})"
    for run in (run for run in passes if not _left_out(run, owed)):
        if current in (None, version, run.baseline_version) or not Gate.parse(run.gate).rests_on_a_baseline:
            return None
    return f"it has not passed its gate with version {current}, which it would replace, as the baseline"


def _checks_owed(connection: sa.Connection, policy: AliasPolicy, runs: Sequence[sa.Row[Any]]) -> list[CheckResult]:
    """With no gate named: what the version has failed, and the last gate that let a version into the alias."""
    owed = [check for run in runs for check in _binding_checks(run) if check["status"] == "failed"]
    moves = alias_moves.c
    moved_to = sa.and_(moves.model == versions.c.model, moves.version == versions.c.version)
    passes = sa.select(gate_runs.c.result).join_from(gate_runs, versions).join(alias_moves, moved_to)
    passes = passes.where(moves.model == policy.model, moves.alias == policy.alias, gate_runs.c.passed)
    earlier = passes.where(place_of("alias_move", sa.cast(moves.id, sa.Text)) > _RUN_PLACE)
    found = connection.execute(earlier.order_by(moves.id.desc(), _RUN_PLACE.desc())).all()
    return owed + next(filter(None, map(_binding_checks, found)), [])


def _binding_checks(run: sa.Row[Any]) -> list[CheckResult]:
    checks = run.result["checks"]
    return [one for one in checks if one["level"] == "fail" and not one["metric"].startswith(_NOT_OF_A_VERSION)]


def _left_out(run: sa.Row[Any], owed: list[CheckResult]) -> list[str]:
    """Name the checks of which the run has none that is at least as strict."""

    def is_met(check: CheckResult) -> bool:
        sign, kind = 1 if check["bound"] == "min" else -1, (check["metric"], check["bound"])
        alike = (own for own in _binding_checks(run) if (own["metric"], own["bound"]) == kind)
        return any(sign * own["limit"] >= sign * check["limit"] for own in alike)

    return sorted({f"{check['metric']} {check['bound']} {check['limit']:g}" for check in owed if not is_met(check)})


def shortfalls(connection: sa.Connection, policy: AliasPolicy, version: int) -> list[str]:
    """Say all that a version lacks, as clauses, since a waiver passes over all of it."""
    lacking = []
    if policy.require_gate and (shortfall := _gate_shortfall(connection, policy, version)):
        lacking.append(shortfall)
    if policy.require_approval:
        standing = standing_decision(connection, policy.model, version)
        if standing is None:
            lacking.append("it has not been approved")
        elif standing.decision == "rejected":
            lacking.append("it has been rejected")
        elif standing.expires_at is not None and standing.expires_at <= now():
            lacking.append(f"its approval expired at {timestamp(standing.expires_at)}")
    body = sa.select(version_bodies.c.signature, version_bodies.c.warnings).join(versions)
    stored = connection.execute(body.filter_by(model=policy.model, version=version)).first()
    if stored and (unconfirmed := Signature.of_version(*stored).unconfirmed):
        lacking.append(unconfirmed)
    return lacking


def _differ(current: AliasPolicy | Retention, wanted: AliasPolicy | Retention) -> bool:
    return current.model_dump(exclude=_AUTHORSHIP) != wanted.model_dump(exclude=_AUTHORSHIP)
