"""The standing of many versions at once, in a few queries however many they are."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from treestill._evidence import VersionStanding
from treestill_service._governance.shapes import Approval
from treestill_service._journal.queries.entries import place_of
from treestill_service._platform.database.connections import Database
from treestill_service._platform.database.drift_tables import drift_cursors
from treestill_service._platform.database.evidence_tables import approvals
from treestill_service._platform.database.tables import (
    alias_moves,
    aliases,
    evaluations,
    explanations,
    gate_runs,
    version_bodies,
    versions,
)
from treestill_service._versions.queries.versions import Version
from treestill_service._versions.standing import Standing

APPROVALS = sa.select(approvals, versions.c.model, versions.c.version).join(versions)
Numbered = tuple[str, int]
# Matched in the stored text, so that years of evaluations need not be parsed. A quote inside a string is escaped.
_IS_POOR = sa.type_coerce(evaluations.c.result, sa.Text).contains('"grade":"poor"')
_BREAKS_RULES = sa.type_coerce(version_bodies.c.fidelity, sa.Text).contains('"rules_broken":[{', autoescape=True)
_OWN_EXPLANATIONS = explanations.c.model == versions.c.model, explanations.c.version == versions.c.version


def standing_decision(connection: sa.Connection, model: str, version: int) -> Approval | None:
    query = APPROVALS.where(versions.c.model == model, versions.c.version == version)
    row = connection.execute(query.order_by(approvals.c.position.desc()).limit(1)).first()
    return None if row is None else Approval.model_validate(row)


def moves_in_force(connection: sa.Connection, models: list[str]) -> dict[tuple[str, str], sa.Row[Any]]:
    """Return the last move of each alias that is set, by model and alias."""
    query = sa.select(alias_moves).join(aliases).where(aliases.c.model.in_(models)).order_by(aliases.c.alias)
    return {(row.model, row.alias): row for row in connection.execute(query)}


def _last(column: sa.Column[Any], order: sa.ColumnElement[Any]) -> sa.ScalarSelect[Any]:
    own = sa.select(column).where(column.table.c.version_id == versions.c.id)
    return own.order_by(order.desc()).limit(1).scalar_subquery()


_FACTS = sa.select(
    versions.c.model,
    versions.c.version,
    versions.c.summary,
    (~sa.exists().where(version_bodies.c.version_id == versions.c.id)).label("withdrawn"),
    sa.exists().where(version_bodies.c.version_id == versions.c.id, _BREAKS_RULES).label("breaks_rules"),
    _last(gate_runs.c.passed, place_of("gate_run", gate_runs.c.id)).label("passed_last_gate"),
    sa.exists().where(gate_runs.c.version_id == versions.c.id, ~gate_runs.c.passed).label("ever_failed_gate"),
    _last(approvals.c.id, approvals.c.position).label("approval_id"),
    _last(evaluations.c.result, evaluations.c.position).label("evaluation"),
    sa.exists().where(evaluations.c.version_id == versions.c.id, _IS_POOR).label("ever_scored_poor"),
    sa.exists().where(*_OWN_EXPLANATIONS).label("has_explanations"),
    drift_cursors.c.finding.label("drift"),
    drift_cursors.c.found_at.label("drift_found_at"),
).outerjoin_from(versions, drift_cursors)


def standings(connection: sa.Connection, wanted: Collection[Numbered]) -> dict[Numbered, Standing]:
    """`wanted` are models' names with versions' numbers. Those that do not exist are left out."""
    rows = connection.execute(_FACTS.where(sa.tuple_(versions.c.model, versions.c.version).in_(list(wanted)))).all()
    decided = APPROVALS.where(approvals.c.id.in_([row.approval_id for row in rows if row.approval_id]))
    decisions = {row.id: Approval.model_validate(row) for row in connection.execute(decided)}
    found = {}
    for row in rows:
        facts = row._asdict()
        evaluation = facts.pop("evaluation") or {}
        found[row.model, row.version] = Standing(
            grade=facts.pop("summary")["grade"],
            decision=decisions.get(facts.pop("approval_id")),
            last_evaluation_grade=evaluation.get("verdict", {}).get("grade"),
            last_evaluation_drifted=bool((evaluation.get("drift") or {}).get("drifted")),
            **facts,
        )
    return found


def standing_now(
    connection: sa.Connection, version_id: int, alias: str | None
) -> tuple[VersionStanding, datetime | None]:
    """Return what an explanation that came through `alias` says of its version, and when that approval expires."""
    gate = _last(gate_runs.c.passed, place_of("gate_run", gate_runs.c.id))
    model, version, passed = connection.execute(
        sa.select(versions.c.model, versions.c.version, gate).where(versions.c.id == version_id)
    ).one()
    decision, moves = standing_decision(connection, model, version), moves_in_force(connection, [model]).values()
    waivers = {move.alias: move.waiver is not None for move in moves if move.version == version}
    standing: VersionStanding = {
        "approval": decision.decision if decision else None,
        "gate": None if passed is None else "passed" if passed else "failed",
        "waived": waivers.get(alias, any(waivers.values())),
    }
    return standing, decision.expires_at if decision else None


def standing_of(database: Database, version: Version) -> Standing:
    with database.read() as connection:
        (standing,) = standings(connection, [(version.model, version.version)]).values()
    return standing
