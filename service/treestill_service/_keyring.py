"""What each key may do, held in memory so that checking one costs no query."""

import math
import time
from dataclasses import dataclass
from typing import Any, Literal, get_args

import sqlalchemy as sa

from treestill_service._problems import Problem
from treestill_service._serving.grouping import Grouper
from treestill_service._storage.database import Database
from treestill_service._storage.keys import all_keys

Scope = Literal["read", "explain", "distill", "admin"]

# A server trusts its copy this long. `treestill keys` waits as long, so its change holds everywhere once it returns.
FRESH_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class Principal:
    """`name` goes into the records that a request makes. Null `models` means every model."""

    name: str | None
    scopes: frozenset[Scope]
    models: frozenset[str] | None = None

    def may(self, scope: Scope) -> bool:
        return scope in self.scopes or "admin" in self.scopes

    def may_see(self, model: str) -> bool:
        return self.models is None or model in self.models

    def visible(self, model_column: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
        """Return the condition that keeps a list to this principal's models."""
        return sa.true() if self.models is None else model_column.in_(self.models)

    def require(self, scope: Scope, model: str | None = None) -> None:
        if not self.may(scope):
            raise Problem(403, "forbidden", f"This needs a key with the scope '{scope}'.")
        if model is not None and not self.may_see(model):
            raise Problem(403, "forbidden", f"This key is limited to other models than '{model:.80}'.")


LOCAL_USER = Principal(name=None, scopes=frozenset(get_args(Scope)))


class Keyring:
    """`by_hash` and `by_name` hold the keys that are not revoked.

    `required` turns true with the first key and stays so: revoking the last one must not open the server.
    """

    def __init__(self, database: Database) -> None:
        self.required = False
        self.by_hash: dict[str, Principal] = {}
        self.by_name: dict[str, Principal] = {}
        self._database = database
        self._fresh_until = -math.inf
        self._reloader: Grouper[None, None] = Grouper(self._reload_for)
        self.reload()

    async def refresh(self) -> None:
        if time.monotonic() > self._fresh_until:
            await self._reloader.submit(None)

    def reload(self) -> None:
        started = time.monotonic()
        rows = all_keys(self._database)
        live = [row for row in rows if row.revoked_at is None]
        self.by_name = {
            row.name: Principal(
                name=row.name, scopes=frozenset(row.scopes), models=row.models and frozenset(row.models)
            )
            for row in live
        }
        self.by_hash = {row.sha256: self.by_name[row.name] for row in live}
        self.required = self.required or bool(rows)
        self._fresh_until = started + FRESH_SECONDS

    def _reload_for(self, waiting: list[None]) -> list[None]:
        if time.monotonic() > self._fresh_until:
            self.reload()
        return waiting
