"""Aliases and their history. A move needs the model's lock, so one model's moves have ascending ids and times."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from treestill._inputs import Signature
from treestill_service._base.documents import AliasMove
from treestill_service._base.ids import now, timestamp
from treestill_service._base.problems import Problem
from treestill_service._store.database import upsert
from treestill_service._store.default_ref import newest_version
from treestill_service._store.journal.entries import enter
from treestill_service._store.paging import Part, Window
from treestill_service._store.policies import alias_policy, passed_last_gate, shortfalls
from treestill_service._store.tables import alias_moves, aliases, version_bodies, versions
from treestill_service._store.versions import LATEST, require_model


class PolicyNotMet(Problem):
    def __init__(self, objection: str, *, can_be_waived: bool) -> None:
        cure = " An admin can give a waiver." if can_be_waived else ""
        super().__init__(409, "policy_not_met", f"The alias was left alone, because {objection}.{cure}")
        self.objection = objection


def refuse_reserved(alias: str) -> None:
    if alias == LATEST:
        raise Problem(422, "invalid_request", f"'{LATEST}' always names the newest version. Choose another alias.")


def aliases_of(connection: sa.Connection, model: str) -> dict[str, int]:
    query = sa.select(aliases.c.alias, aliases.c.version).where(aliases.c.model == model).order_by(aliases.c.alias)
    return dict(connection.execute(query).all())


def _select_moves(model: str, alias: str) -> sa.Select[Any]:
    return sa.select(alias_moves).where(alias_moves.c.model == model, alias_moves.c.alias == alias)


def list_aliases(connection: sa.Connection, model: str, window: Window) -> Part[AliasMove]:
    require_model(connection, model)
    in_force = alias_moves.c.id.in_(sa.select(aliases.c.move_id).where(aliases.c.model == model))
    return window.fetch(connection, sa.select(alias_moves).where(in_force), alias_moves.c.alias, move_document)


def list_moves(connection: sa.Connection, model: str, alias: str, window: Window) -> Part[AliasMove]:
    if last_move(connection, model, alias) is None:
        raise no_such_alias(connection, model, alias)
    return window.fetch(connection, _select_moves(model, alias), alias_moves.c.id, move_document)


def last_move(connection: sa.Connection, model: str, alias: str, as_of: datetime | None = None) -> sa.Row[Any] | None:
    query = _select_moves(model, alias).where(sa.true() if as_of is None else alias_moves.c.created_at <= as_of)
    return connection.execute(query.order_by(alias_moves.c.id.desc()).limit(1)).first()


def last_move_id(connection: sa.Connection, model: str) -> int:
    """Return a mark that every later move of the model's aliases is above."""
    return connection.scalar(sa.select(sa.func.max(alias_moves.c.id)).where(alias_moves.c.model == model)) or 0


def find_alias(connection: sa.Connection, model: str, alias: str, as_of: datetime | None = None) -> AliasMove:
    """Return the move that is in force now, or was at `as_of`. Raises 404 if the alias pointed nowhere."""
    move = last_move(connection, model, alias, as_of)
    if move is None or move.version is None:
        if as_of is None or last_move(connection, model, alias) is None:
            raise no_such_alias(connection, model, alias)
        cure = f"GET /v1/models/{model}/aliases/{alias}/history says when it did."
        raise Problem(404, "alias_not_found", f"'{alias}' pointed to no version at {timestamp(as_of)}. {cure}")
    return move_document(move)


def no_such_alias(connection: sa.Connection, model: str, alias: str) -> Problem:
    require_model(connection, model)
    cure = f"GET /v1/models/{model}/aliases lists them."
    return Problem(404, "alias_not_found", f"Model '{model}' has no alias '{alias}'. {cure}")


def version_as_of(connection: sa.Connection, model: str, ref: str, as_of: datetime) -> int:
    """Return the number of the version that an alias, or `latest`, named at a past time."""
    if ref.isdigit():
        cure = f"Put the alias in the path in place of {ref}, or leave as_of out."
        raise Problem(422, "invalid_request", f"as_of picks the version that an alias pointed to then. {cure}")
    if ref != LATEST:
        return find_alias(connection, model, ref, as_of).version or 0
    number = newest_version(connection, model, as_of)
    if number is None:
        require_model(connection, model)
        cure = f"GET /v1/models/{model}/trees says when each was made."
        raise Problem(404, "version_not_found", f"Model '{model}' had no version at {timestamp(as_of)}. {cure}")
    return number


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
    signature = sa.select(version_bodies.c.signature).join(versions).filter_by(model=model, version=version)
    if (stored := connection.scalar(signature)) and (unconfirmed := Signature.model_validate(stored).unconfirmed):
        return f"in version {version} {unconfirmed}"
    lacking = " and ".join(shortfalls(connection, policy, version))
    return f"version {version} does not meet the policy of '{alias}': {lacking}" if lacking else None


def move_document(row: sa.Row[Any]) -> AliasMove:
    return AliasMove.model_validate(row._asdict())
