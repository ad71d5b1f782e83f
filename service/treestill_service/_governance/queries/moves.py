"""Moves an alias. That needs the model's lock, so one model's moves have one order."""

import sqlalchemy as sa

from treestill._blackbox import Signature
from treestill_service._governance.queries.policies import alias_policy, passed_last_gate, shortfalls
from treestill_service._journal.queries.entries import enter
from treestill_service._platform.database.connections import upsert
from treestill_service._platform.database.tables import alias_moves, aliases, version_bodies, versions
from treestill_service._platform.ids import now
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.aliases import (
    PolicyNotMet,
    last_move,
    move_document,
)
from treestill_service._versions.queries.versions import LATEST
from treestill_service._versions.shapes import AliasMove


def refuse_reserved(alias: str) -> None:
    if alias == LATEST:
        raise Problem(422, "invalid_request", f"'{LATEST}' always names the newest version. Choose another alias.")


def move_alias(
    connection: sa.Connection,
    model: str,
    alias: str,
    version: int | None,
    *,
    created_by: str | None,
    reason: str | None = None,
    job_id: str | None = None,
    waiver: str | None = None,
    by_admin: bool = False,
) -> AliasMove:
    """Point an alias at a version, or with None remove it. Pointing it where it is already is no move.

    Every move comes through here, and raises `PolicyNotMet` if it falls short and has no `waiver`.
    """
    last = last_move(connection, model, alias)
    if last is not None and last.version == version:
        return move_document(last)
    objection = _objection(connection, model, alias, version, by_admin)
    if objection and waiver is None:
        raise PolicyNotMet(objection, can_be_waived=version is not None)
    insertion = alias_moves.insert().values(
        model=model,
        alias=alias,
        version=version,
        previous_version=last and last.version,
        reason=reason,
        waiver=waiver if objection else None,
        gate_passed=None if version is None else passed_last_gate(connection, model, version),
        job_id=job_id,
        created_at=max(now(), last.created_at) if last else now(),  # Another machine's clock may be ahead.
        created_by=created_by,
    )
    move = connection.execute(insertion.returning(alias_moves)).one()
    enter(connection, "alias_move", move.id)
    if version is None:
        connection.execute(aliases.delete().where(aliases.c.model == model, aliases.c.alias == alias))
    else:
        target = {"version": version, "move_id": move.id}
        first = upsert(connection, aliases).values(model=model, alias=alias, **target)
        connection.execute(first.on_conflict_do_update(index_elements=["model", "alias"], set_=target))
    return move_document(move)


def _objection(connection: sa.Connection, model: str, alias: str, version: int | None, by_admin: bool) -> str | None:
    policy = alias_policy(connection, model, alias)
    if version is None:
        is_protected = policy.require_gate or policy.require_approval
        return f"'{alias}' has a policy, so only an admin may remove it" if is_protected and not by_admin else None
    body = sa.select(version_bodies.c.signature, version_bodies.c.warnings).join(versions)
    stored = connection.execute(body.filter_by(model=model, version=version)).first()
    if stored and (unconfirmed := Signature.of_version(*stored).unconfirmed):
        return f"in version {version} {unconfirmed}"
    lacking = " and ".join(shortfalls(connection, policy, version))
    return f"version {version} does not meet the policy of '{alias}': {lacking}" if lacking else None
