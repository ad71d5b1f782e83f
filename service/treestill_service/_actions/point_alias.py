"""Moves or removes an alias, on request."""

from treestill_service._base.documents import AliasMove
from treestill_service._base.principals import Principal
from treestill_service._base.problems import Problem
from treestill_service._store.aliases import aliases_of, find_alias, move_alias, refuse_reserved
from treestill_service._store.database import Connection, Database
from treestill_service._store.versions import find_version, lock_model

ANYWHERE = -1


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
