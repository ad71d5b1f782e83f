"""API keys and the sessions of browsers and commands. Only a hash of either secret is stored."""

import hashlib
import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from treestill._base import ConfigError
from treestill_service._platform.database.connections import Database, upsert
from treestill_service._platform.database.tables import api_keys, sessions
from treestill_service._platform.ids import now

SESSION_LIFETIME = timedelta(hours=12)

# Lets a secret scanner recognise a key that has leaked.
_KEY_PREFIX = "treestill_"
SESSION_PREFIX = f"{_KEY_PREFIX}session_"


def hash_secret(secret: str) -> str:
    """A secret is 256 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def create_key(
    database: Database,
    name: str,
    scopes: Iterable[str],
    models: Iterable[str],
    expires_at: datetime | None = None,
    selves: Iterable[str] = (),
) -> str:
    """Store a new key and return its secret. With no `models` it may see them all."""
    secret = _KEY_PREFIX + secrets.token_hex(32)
    row: dict[str, Any] = {"sha256": hash_secret(secret), "scopes": sorted(set(scopes)), "expires_at": expires_at}
    row |= {"models": sorted(set(models)) or None, "selves": sorted(selves) or None}
    with database.write() as connection:
        insert = upsert(connection, api_keys).values(name=name, created_at=now(), **row).on_conflict_do_nothing()
        if connection.scalar(insert.returning(api_keys.c.name)) is None:
            raise ConfigError(f"The name '{name}' is taken. Records name their key, so no name is used twice.")
    return secret


def revoke_key(database: Database, name: str) -> None:
    """Revoking a key twice keeps the first time."""
    first_time = sa.func.coalesce(api_keys.c.revoked_at, sa.literal(now(), api_keys.c.revoked_at.type))
    with database.write() as connection:
        if not connection.execute(api_keys.update().filter_by(name=name).values(revoked_at=first_time)).rowcount:
            raise ConfigError(f"There is no key named '{name}'. `treestill keys list` shows their names.")
        connection.execute(sessions.delete().filter_by(key_name=name))


def all_keys(database: Database) -> list[sa.Row[Any]]:
    with database.read() as connection:
        return list(connection.execute(sa.select(api_keys).order_by(api_keys.c.name)))


def open_session(database: Database, key_name: str | None, claims: dict[str, Any] | None = None) -> str:
    """Return the secret of a new session: a key's, or that of the person with these claims."""
    secret, moment = SESSION_PREFIX + secrets.token_hex(32), now()
    with database.write() as connection:
        connection.execute(sessions.delete().where(sessions.c.expires_at <= moment))
        times = {"created_at": moment, "expires_at": moment + SESSION_LIFETIME}
        connection.execute(
            sessions.insert().values(sha256=hash_secret(secret), key_name=key_name, claims=claims, **times)
        )
    return secret


def find_session(database: Database, secret: str) -> sa.Row[Any] | None:
    query = sa.select(sessions).filter_by(sha256=hash_secret(secret)).where(sessions.c.expires_at > now())
    with database.read() as connection:
        return connection.execute(query).first()


def close_session(database: Database, secret: str) -> None:
    with database.write() as connection:
        connection.execute(sessions.delete().filter_by(sha256=hash_secret(secret)))
