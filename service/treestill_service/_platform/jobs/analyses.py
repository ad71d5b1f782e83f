"""Runs a request's heavy work, such as an evaluation or a report, away from the API's process."""

import asyncio
import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, TypeVar

from treestill_service._platform.callers import stop_if_abandoned
from treestill_service._platform.jobs.children import Child, ChildDied, Workshop
from treestill_service._platform.problems import Problem
from treestill_service._platform.settings import Settings

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_WAITING_PER_SLOT = 16


class Analyses:
    """A fixed number of slots, with a bounded line in front of them."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._slots = ThreadPoolExecutor(settings.analyses, thread_name_prefix="analysis")
        self._pending: set[threading.Event] = set()

    async def run(
        self,
        work: Callable[Concatenate[Workshop, Arguments], Result],
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> Result:
        """Return `work(workshop, *arguments)`, computed in a child. Its errors arrive as a `Problem`."""
        if len(self._pending) >= self._settings.analyses * _WAITING_PER_SLOT:
            raise Problem(429, "too_many_analyses", "Too many analyses are waiting. Try again in a few seconds.")
        abandoned = threading.Event()
        self._pending.add(abandoned)
        try:
            context = contextvars.copy_context()
            return await asyncio.wrap_future(self._slots.submit(context.run, self._watch, abandoned, work, arguments))
        finally:
            abandoned.set()
            self._pending.discard(abandoned)

    def close(self) -> None:
        for abandoned in list(self._pending):
            abandoned.set()
        self._slots.shutdown(cancel_futures=True)

    def _watch(self, abandoned: threading.Event, work: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
        seconds = self._settings.analysis_seconds
        deadline = time.monotonic() + seconds
        stop_if_abandoned()
        try:
            with Child(self._settings, work, *arguments) as child:
                while not child.poll(0.2):
                    stop_if_abandoned()
                    if abandoned.is_set():
                        raise Problem(503, "shutting_down", "The server is shutting down. Send the request again.")
                    if time.monotonic() > deadline:
                        cure = "Send fewer rows, or raise TREESTILL_ANALYSIS_SECONDS."
                        raise Problem(422, "time_limit", f"The work was stopped after {seconds:g} seconds. {cure}")
                return child.result
        except ChildDied as death:
            cure = "The usual cause is too little memory: send fewer rows."
            cure = cure if death.suggests_memory else "The server's standard error says why."
            raise Problem(422, "analysis_crashed", f"The process that did the work died. {cure}") from None
