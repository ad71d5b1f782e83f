"""Lets concurrent requests share one trip to the database, or to a black box."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from treestill_service._platform.callers import Caller, Callers, current_callers, stop_if_abandoned
from treestill_service._platform.database.connections import Database, DatabaseError
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.database.leases import Lease

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_AT_ONCE = 64
# A client that has timed out comes back within this.
_RETRY_SECONDS = 5
_ASK_SECONDS = 0.25


class Queues:
    """One queue for each key that is in use. Used from the event loop only."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, list[tuple[Any, asyncio.Future[Any]]]] = {}
        self._under_way: dict[Hashable, Callers] = {}

    async def alone(self, database: Database, key: IdempotencyKey | None, work: Callable[[], Result]) -> Result:
        """Run `work` on a thread. A retry, which has the same key, waits for it, and keeps it from being abandoned."""
        if key is None or (callers := current_callers.get()) is None:
            return await asyncio.to_thread(work)
        while first := self._under_way.get(key):
            if callers.waiting[0] not in first.waiting:
                first.waiting.append(callers.waiting[0])
            await asyncio.sleep(0.05)
            stop_if_abandoned()
        self._under_way[key], callers.grace = callers, _RETRY_SECONDS
        try:
            if database.is_postgres:
                return await _on_one_server(Lease(database, key.fingerprint), callers, work)
            return await asyncio.to_thread(work)
        finally:
            del self._under_way[key]

    async def submit(
        self, key: Hashable, item: Item, work: Callable[[list[Item]], Sequence[Result | Exception]]
    ) -> Result:
        """Give `work`, on a thread, the items with this key that arrived while it was busy with the last ones.

        A lone item does not wait, and an item never joins work that began before it came, so no answer is stale.
        `work` returns one result or one exception per item. If it raises, every item gets that error.
        """
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        is_idle = key not in self._waiting
        self._waiting.setdefault(key, []).append((item, future))
        if is_idle:
            self._take_turn(key, work)
        return await future

    def _take_turn(self, key: Hashable, work: Callable[[list[Any]], Sequence[Any]]) -> None:
        waiting = [(item, future) for item, future in self._waiting.pop(key) if not future.cancelled()]
        if not waiting:
            return
        group, self._waiting[key] = waiting[:_MOST_AT_ONCE], waiting[_MOST_AT_ONCE:]

        def hand_out(turn: "asyncio.Future[Sequence[Any]]") -> None:
            results: Sequence[Any] = [turn.exception()] * len(group) if turn.exception() else turn.result()
            for (_, future), result in zip(group, results, strict=True):
                if not future.cancelled():
                    (future.set_exception if isinstance(result, Exception) else future.set_result)(result)
            self._take_turn(key, work)

        asyncio.get_running_loop().run_in_executor(None, work, [item for item, _ in group]).add_done_callback(hand_out)


async def _on_one_server(lease: Lease, callers: Callers, work: Callable[[], Result]) -> Result:
    """A retry on another server waits for the lease, and by asking for it counts as a caller here.

    The lease only saves work, since the key is claimed at the commit. So the work goes on without it.
    """
    with contextlib.suppress(DatabaseError):
        while not await asyncio.to_thread(lease.hold):
            await asyncio.sleep(_ASK_SECONDS)
            stop_if_abandoned()
    callers.waiting.append(elsewhere := Caller(left_at=-math.inf))
    working = asyncio.ensure_future(asyncio.to_thread(work))
    with contextlib.suppress(DatabaseError):
        while not (await asyncio.wait([working], timeout=_ASK_SECONDS))[0]:
            asked = lease.asked
            if await asyncio.to_thread(lease.hold) and lease.asked > asked:
                elsewhere.left_at = time.monotonic()
        await asyncio.to_thread(lease.release)
    return await working
