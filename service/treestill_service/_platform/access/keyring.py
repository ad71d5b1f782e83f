"""What each key may do, held in memory so that checking one costs no query."""

import math
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from treestill_service._platform.access.issuers import Issuer
from treestill_service._platform.access.principals import Grant, Principal
from treestill_service._platform.access.queries import all_keys
from treestill_service._platform.database.connections import Database
from treestill_service._platform.grouping import Queues
from treestill_service._platform.ids import now

# A server trusts its copy this long. `treestill keys` waits as long, so its change holds everywhere once it returns.
FRESH_SECONDS = 0.5
FIRST_KEY = "Make one with `treestill keys create NAME --scope admin`, on the same database."


class Keyring:
    """`by_hash` and `by_name` hold the keys that are neither revoked nor expired.

    `required` is true with an issuer, or turns true with the first key and stays so, lest revoking open it.
    """

    def __init__(self, database: Database, issuers: Sequence[Issuer] = ()) -> None:
        self.issuers = issuers
        self.required = bool(issuers)
        self.by_hash: dict[str, Principal] = {}
        self.by_name: dict[str, Principal] = {}
        self._database = database
        self._fresh_until = -math.inf
        self._reloads = Queues()
        self.reload()

    def issuer(self, url: Any) -> Issuer | None:
        return next((issuer for issuer in self.issuers if issuer.trust.is_for(url)), None)

    async def refresh(self) -> None:
        if time.monotonic() > self._fresh_until:
            await self._reloads.submit(None, None, self._reload_for)

    def reload(self) -> None:
        started = time.monotonic()
        rows = all_keys(self._database)
        until = now() + timedelta(seconds=FRESH_SECONDS)
        live = [row for row in rows if row.revoked_at is None and (row.expires_at is None or row.expires_at > until)]
        self.by_name = {row.name: _principal(row) for row in live}
        self.by_hash = {row.sha256: self.by_name[row.name] for row in live}
        self.required = self.required or bool(rows)
        self._fresh_until = started + FRESH_SECONDS

    def _reload_for(self, waiting: list[None]) -> list[None]:
        if time.monotonic() > self._fresh_until:
            self.reload()
        return waiting


def _principal(key: Any) -> Principal:
    grant = Grant(frozenset(key.scopes), key.models and frozenset(key.models))
    return Principal(name=key.name, grants=(grant,), holder=frozenset(key.selves or ()))
