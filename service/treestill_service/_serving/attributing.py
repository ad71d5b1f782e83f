"""Lets small requests that are ready together share one pass through a proxy, which costs little more for many rows."""

import asyncio
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from treestill._base import Row
from treestill._explain import Attributed, Attributor


class _Waiting(NamedTuple):
    rows: Sequence[Row]
    outputs: Sequence[Sequence[float]] | None
    answer: "asyncio.Future[list[Attributed]]"


class SharedPasses:
    """Used from the event loop only. It is for rows that spend no calls."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[int, bool], list[_Waiting]] = {}

    async def attribute(
        self, attributor: Attributor, rows: Sequence[Row], outputs: Sequence[Sequence[float]] | None
    ) -> list[Attributed]:
        loop, key = asyncio.get_running_loop(), (id(attributor), outputs is None)
        if key not in self._waiting:
            loop.call_soon(self._run, attributor, key)
        waiting = _Waiting(rows, outputs, loop.create_future())
        self._waiting.setdefault(key, []).append(waiting)
        return await waiting.answer

    def _run(self, attributor: Attributor, key: tuple[int, bool]) -> None:
        group = [waiting for waiting in self._waiting.pop(key) if not waiting.answer.cancelled()]
        rows = [row for waiting in group for row in waiting.rows]
        outputs = [output for waiting in group for output in waiting.outputs or ()]
        try:
            attributed = iter([*attributor.attribute(rows, np.array(outputs) if outputs else None)])
        except Exception as error:
            for waiting in group:
                waiting.answer.set_exception(error)
            return
        for waiting in group:
            waiting.answer.set_result([*islice(attributed, len(waiting.rows))])
