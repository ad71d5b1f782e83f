"""Lets one server at a time do a piece of work. One that dies or stalls loses it within seconds."""

import secrets
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from treestill_service._platform.database.connections import Database, upsert
from treestill_service._platform.database.tables import leases
from treestill_service._platform.ids import now

_TERM = timedelta(seconds=10)


class Lease:
    """`asked` counts the tries of others to take it, as of the last `hold`."""

    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name, self._holder, self.asked = database, name, secrets.token_hex(8), 0

    def hold(self) -> bool:
        """Take or renew it."""
        row, ours = leases.c, {"holder": self._holder, "held_until": self._now + _TERM}
        is_free = sa.or_(row.holder == self._holder, row.held_until < self._now)
        with self._database.one_statement() as connection:
            first = upsert(connection, leases).values(name=self._name, asked=0, **ours)
            taken = {name: sa.case((is_free, first.excluded[name]), else_=row[name]) for name in ours}
            taken["asked"] = sa.case((is_free, row.asked), else_=row.asked + 1)
            change = first.on_conflict_do_update(index_elements=["name"], set_=taken)
            [(holder, self.asked)] = connection.execute(change.returning(row.holder, row.asked))
        return bool(holder == self._holder)

    @property
    def is_held(self) -> sa.Exists:
        return sa.exists().where(leases.c.holder == self._holder, leases.c.held_until >= self._now)

    def release(self) -> None:
        """Those that dead servers left go too."""
        with self._database.one_statement() as connection:
            connection.execute(
                leases.delete().where((leases.c.holder == self._holder) | (leases.c.held_until < self._now))
            )

    @property
    def _now(self) -> Any:
        """Postgres has one clock for all its servers, and SQLite's share a machine."""
        return sa.func.now() if self._database.is_postgres else now()
