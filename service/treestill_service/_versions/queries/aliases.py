"""Aliases and their history. A move needs the model's lock, so one model's moves have ascending ids and times."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from treestill_service._platform.database.paging import Part, Window
from treestill_service._platform.database.tables import alias_moves, aliases
from treestill_service._platform.ids import timestamp
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.versions import LATEST, newest_version, require_model
from treestill_service._versions.shapes import AliasMove


def aliases_of(connection: sa.Connection, model: str) -> dict[str, int]:
    query = sa.select(aliases.c.alias, aliases.c.version).where(aliases.c.model == model).order_by(aliases.c.alias)
    return dict(connection.execute(query).all())


def _select_moves(model: str, alias: str) -> sa.Select[Any]:
    return sa.select(alias_moves).where(alias_moves.c.model == model, alias_moves.c.alias == alias)


def list_aliases(connection: sa.Connection, model: str, window: Window) -> Part[AliasMove]:
    require_model(connection, model)
    in_force = alias_moves.c.id.in_(sa.select(aliases.c.move_id).where(aliases.c.model == model))
    return window.fetch(
        connection, sa.select(alias_moves).where(in_force), alias_moves.c.alias, AliasMove.model_validate
    )


def list_moves(connection: sa.Connection, model: str, alias: str, window: Window) -> Part[AliasMove]:
    if last_move(connection, model, alias) is None:
        raise no_such_alias(connection, model, alias)
    return window.fetch(connection, _select_moves(model, alias), alias_moves.c.id, AliasMove.model_validate)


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
        raise Problem(404, "alias_not_found", f"'{alias}' pointed to no version at {timestamp(as_of)}.", cure=cure)
    return AliasMove.model_validate(move)


def no_such_alias(connection: sa.Connection, model: str, alias: str) -> Problem:
    require_model(connection, model)
    cure = f"GET /v1/models/{model}/aliases lists them."
    return Problem(404, "alias_not_found", f"Model '{model}' has no alias '{alias}'.", cure=cure)


def version_as_of(connection: sa.Connection, model: str, ref: str, as_of: datetime) -> int:
    """Return the number of the version that an alias, or `latest`, named at a past time."""
    if ref.isdigit():
        cure = f"Put the alias in the path in place of {ref}, or leave as_of out."
        raise Problem(422, "invalid_request", "as_of picks the version that an alias pointed to then.", cure=cure)
    if ref != LATEST:
        return find_alias(connection, model, ref, as_of).version or 0
    number = newest_version(connection, model, as_of)
    if number is None:
        require_model(connection, model)
        cure = f"GET /v1/models/{model}/trees says when each was made."
        raise Problem(404, "version_not_found", f"Model '{model}' had no version at {timestamp(as_of)}.", cure=cure)
    return number
