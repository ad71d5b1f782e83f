"""Lets concurrent requests share one trip to the database, or to a black box."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Grouper(Generic[Item, Result]):
    """Gives `work`, on a thread, all the items that arrived while it was busy with the last ones.

    A lone item does not wait, and an item never joins work that began before it came, so no answer is stale.
    `work` returns one result or one exception per item. If it raises, every item gets that error.
    """

    def __init__(
        self, work: Callable[[list[Item]], Sequence[Result | Exception]], thread: ThreadPoolExecutor | None = None
    ) -> None:
        self._work = work
        self._thread = thread or ThreadPoolExecutor(1, thread_name_prefix="grouper")
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._driver: asyncio.Task[None] | None = None

    async def submit(self, item: Item) -> Result:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._driver is None:
            self._driver = asyncio.create_task(self._drive())
        return await future

    async def _drive(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while group := self._take_waiting():
                try:
                    results = await loop.run_in_executor(self._thread, self._work, [item for item, _ in group])
                except Exception as error:
                    results = [error] * len(group)
                for (_, future), result in zip(group, results, strict=True):
                    if future.cancelled():
                        continue
                    if isinstance(result, Exception):
                        future.set_exception(result)
                    else:
                        future.set_result(result)
        finally:
            self._driver = None

    def _take_waiting(self) -> list[tuple[Item, asyncio.Future[Result]]]:
        waiting, self._waiting = self._waiting, []
        return [(item, future) for item, future in waiting if not future.cancelled()]
