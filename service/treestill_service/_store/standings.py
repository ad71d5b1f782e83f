"""The standing of many versions at once, in two queries however many they are."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from treestill_service._base.ids import now
from treestill_service._base.standing import DriftFinding, Standing
from treestill_service._store.approvals import standing_decisions
from treestill_service._store.database import Database
from treestill_service._store.drift_tables import drift_cursors
from treestill_service._store.journal.order import place_of
from treestill_service._store.tables import evaluations, explanations, gate_runs, version_bodies, versions
from treestill_service._store.versions import Version

Numbered = tuple[str, int]


def _last(column: sa.Column[Any], order: sa.ColumnElement[Any]) -> sa.ScalarSelect[Any]:
    own = sa.select(column).where(column.table.c.version_id == versions.c.id)
    return own.order_by(order.desc()).limit(1).scalar_subquery()


# Matched in the stored text, so that years of evaluations need not be parsed. A quote inside a string is escaped.
_IS_POOR = sa.type_coerce(evaluations.c.result, sa.Text).contains('"grade":"poor"')
_OWN_EXPLANATIONS = explanations.c.model == versions.c.model, explanations.c.version == versions.c.version
_FACTS = sa.select(
    versions.c.id,
    versions.c.model,
    versions.c.version,
    versions.c.summary,
    (~sa.exists().where(version_bodies.c.version_id == versions.c.id)).label("withdrawn"),
    _last(gate_runs.c.passed, place_of("gate_run", gate_runs.c.id)).label("passed_last_gate"),
    sa.exists().where(gate_runs.c.version_id == versions.c.id, ~gate_runs.c.passed).label("ever_failed_gate"),
    _last(evaluations.c.result, evaluations.c.position).label("evaluation"),
    sa.exists().where(evaluations.c.version_id == versions.c.id, _IS_POOR).label("ever_scored_poor"),
    sa.exists().where(*_OWN_EXPLANATIONS).label("has_explanations"),
    drift_cursors.c.finding.label("drift"),
    drift_cursors.c.found_at.label("drift_found_at"),
).outerjoin_from(versions, drift_cursors)


def standings(connection: sa.Connection, wanted: Collection[Numbered]) -> dict[Numbered, Standing]:
    """`wanted` are models' names with versions' numbers. Those that do not exist are left out."""
    rows = connection.execute(_FACTS.where(sa.tuple_(versions.c.model, versions.c.version).in_(list(wanted)))).all()
    decisions = standing_decisions(connection, [row.id for row in rows])
    found = {}
    for row in rows:
        facts = row._asdict()
        evaluation = facts.pop("evaluation") or {}
        found[row.model, row.version] = Standing(
            grade=facts.pop("summary")["grade"],
            decision=decisions.get(facts.pop("id")),
            last_evaluation_grade=evaluation.get("verdict", {}).get("grade"),
            last_evaluation_drifted=bool((evaluation.get("drift") or {}).get("drifted")),
            **facts,
        )
    return found


def standing_of(database: Database, version: Version) -> Standing:
    with database.read() as connection:
        (standing,) = standings(connection, [(version.model, version.version)]).values()
    return standing


def keep_drift_finding(database: Database, version: Version, finding: DriftFinding | None) -> None:
    """Measuring drift takes a child process, so lists show what was last found."""
    with database.write() as connection:
        connection.execute(
            drift_cursors.update().filter_by(version_id=version.id).values(finding=finding, found_at=now())
        )
