"""Connections to Postgres that never wait for ever.

The deadline is kept on this side, since a network that swallows packets swallows the server's timeouts too.
"""

import contextlib
import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

Result = TypeVar("Result")

_QUIET_SECONDS = 3
# For queries that are always short.
_BRIEF_SECONDS = 10
_SESSION = "FROM pg_stat_activity WHERE pid = %s AND backend_start = %s::timestamptz"
_IS_AT_WORK = f"""
SELECT state = 'active' AND wait_event_type IS DISTINCT FROM 'Client' OR state = 'disabled'
    OR state_change > clock_timestamp() - interval '1 second' {_SESSION}
"""


def _watched(pgconn: Any, exchange: PQGen[Result], is_lost: Callable[[float], bool]) -> PQGen[Result]:
    """Pass on one of the driver's exchanges. While nothing is heard, `is_lost` is given the seconds of silence."""
    heard = asked = time.monotonic()
    try:
        wanted = next(exchange)
        while True:
            ready, moment = (yield wanted), time.monotonic()
            if ready:
                heard = asked = moment
            elif moment - asked > _QUIET_SECONDS:
                if is_lost(moment - heard):
                    pgconn.finish()
                    raise psycopg.OperationalError("Postgres did not answer in time.")
                asked = time.monotonic()
            wanted = exchange.send(ready)
    except StopIteration as end:
        return end.value


class BriefConnection(psycopg.Connection[Any]):
    def wait(self, gen: PQGen[Result], *arguments: Any, **options: Any) -> Result:
        return super().wait(_watched(self.pgconn, gen, self.is_lost), *arguments, **options)

    def is_lost(self, silence: float) -> bool:
        return silence > _BRIEF_SECONDS


class BriefAsyncConnection(psycopg.AsyncConnection[Any]):
    async def wait(self, gen: PQGen[Result], *arguments: Any, **options: Any) -> Result:
        watched = _watched(self.pgconn, gen, lambda silence: silence > _BRIEF_SECONDS)
        return await super().wait(watched, *arguments, **options)


class Doubt:
    """Whether a query has long been silent, and nobody can say why."""

    until = 0.0

    def __bool__(self) -> bool:
        return time.monotonic() < self.until


class WatchedConnection(BriefConnection):
    """Tells a slow query from a lost one by asking Postgres, over a new connection, what its session is doing.

    Behind a pooler it has no `session`, and can only wait for the deadline.
    """

    deadline: float = _BRIEF_SECONDS
    options: dict[str, Any]
    session: tuple[int, str] | None = None
    doubt = Doubt()

    def is_lost(self, silence: float) -> bool:
        is_late = silence > self.deadline
        if self.session is None:
            if silence > _BRIEF_SECONDS:
                self.doubt.until = time.monotonic() + _QUIET_SECONDS + 1
            return is_late
        place: dict[str, Any] = {"host": self.info.host, "hostaddr": self.info.hostaddr, "port": self.info.port}
        with contextlib.suppress(psycopg.Error), BriefConnection.connect(**self.options | place) as other:
            if not is_late and other.execute(_IS_AT_WORK, self.session).fetchone() == (True,):
                return False
            other.execute(f"SELECT pg_terminate_backend(pid) {_SESSION}", self.session)  # It may hold locks.
            return True
        return math.isfinite(self.deadline)
