"""Who still waits for the work in hand, so that it can stop when nobody does."""

import math
import time
from contextvars import ContextVar
from dataclasses import dataclass

from treestill_service._platform.problems import Problem


@dataclass(eq=False)
class Caller:
    left_at: float = math.inf


@dataclass
class Callers:
    """A request's own client comes first. Its work goes on for `grace` seconds after the last has left."""

    waiting: list[Caller]
    grace: float = 0


current_callers: ContextVar[Callers | None] = ContextVar("callers", default=None)


def stop_if_abandoned() -> None:
    """Work that requests share, and a job's, has no callers and never stops."""
    callers = current_callers.get()
    if callers and max(caller.left_at for caller in callers.waiting) + callers.grace < time.monotonic():
        raise Problem(400, "request_abandoned", "The client left before the answer, so nothing was stored.")
